"""The script that `evaluate.load` loads for `metric_path("regression")`."""

from tuitbert.scoring.evaluate_modules.metrics import RegressionMetric  # pyright: ignore[reportMissingImports]

__all__ = ["RegressionMetric"]
