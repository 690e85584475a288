"""The script that `evaluate.load` loads for `metric_path("classification")`."""

from tuitbert.scoring.evaluate_modules.metrics import ClassificationMetric  # pyright: ignore[reportMissingImports]

__all__ = ["ClassificationMetric"]
