"""The script that `evaluate.load` loads for `metric_path("multi-label")`."""

from tuitbert.scoring.evaluate_modules.metrics import MultiLabelMetric  # pyright: ignore[reportMissingImports]

__all__ = ["MultiLabelMetric"]
