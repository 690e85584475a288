"""The store as one HTML page. It needs no model, no script and no network."""
