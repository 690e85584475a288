"""Choosing a run's size and length: a ladder of pilots, and the scaling law that is fitted to them."""
