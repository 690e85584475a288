"""Trained summarizers: extractive ones that rank sentences, and sequence-to-sequence ones that generate text."""
