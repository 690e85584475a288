"""Metrics, bootstrap intervals, paired tests and calibration. They take labels or arrays and return numbers."""
