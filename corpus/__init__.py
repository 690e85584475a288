"""File readers, and the corpus and dataset stages."""
