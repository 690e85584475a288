"""Writes spreadsheets, above all a copy of a user's own with a model's predictions added."""
