"""The script that `evaluate.load` loads for `metric_path("regression")`."""

from tuitbert.scoring.evaluate_modules.metrics import RegressionMetric

__all__ = ["RegressionMetric"]
