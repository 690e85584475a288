"""Publishing a model on a hub: its files, a check with stock transformers, its model card, and the upload."""
