"""The fine-tuning stages, and the training loop and evaluation that they share."""
