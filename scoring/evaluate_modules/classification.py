"""The script that `evaluate.load` loads for `metric_path("classification")`."""

from tuitbert.scoring.evaluate_modules.metrics import ClassificationMetric

__all__ = ["ClassificationMetric"]
