"""From raw Spanish tweets to pretrained and fine-tuned BERT models."""

__version__ = "0.1.0"
