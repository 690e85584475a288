"""Formats that hold objects with named fields: JSON in all its forms, and Parquet."""
