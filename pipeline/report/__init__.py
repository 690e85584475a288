"""Renders the store as one HTML page, which needs no model to write and no script or network to read."""
