"""The script that `evaluate.load` loads for `metric_path("rouge")`."""

from tuitbert.scoring.evaluate_modules.metrics import RougeMetric  # pyright: ignore[reportMissingImports]

__all__ = ["RougeMetric"]
