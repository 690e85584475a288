"""The estimators of the classification methods. The table that names them is in `classify.settings`."""
