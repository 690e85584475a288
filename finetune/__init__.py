"""Fine-tuning stages and the loop they share."""
