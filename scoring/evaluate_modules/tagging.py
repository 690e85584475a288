"""The script that `evaluate.load` loads for `metric_path("tagging")`."""

from tuitbert.scoring.evaluate_modules.metrics import TaggingMetric  # pyright: ignore[reportMissingImports]

__all__ = ["TaggingMetric"]
