"""Encoded examples on disk, and the data loader that makes batches of them."""
