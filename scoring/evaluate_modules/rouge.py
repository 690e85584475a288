"""The script that `evaluate.load` loads for `metric_path("rouge")`."""

from tuitbert.scoring.evaluate_modules.metrics import RougeMetric

__all__ = ["RougeMetric"]
