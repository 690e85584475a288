"""Putting a model on a hub: its files, a check with stock transformers, its card, and the upload."""
