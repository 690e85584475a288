"""Artifacts and unfinished work on disk: versions, manifests, integrity, lineage and garbage collection."""
