"""Interpretability: word attributions, attention head ablation, and audits of a trained classifier."""
