"""Training under DeepSpeed ZeRO, with optimizers that can see whole tensors."""
