"""The metrics of regression."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from .metrics import REGRESSION_METRICS
from .scorer import Scorer


class RegressionScorer(Scorer):
    """Scores a number for each row by RMSE, MAE and Pearson's correlation."""

    main_metrics = REGRESSION_METRICS

    def row_statistics(self, predictions: Sequence[float], references: Sequence[float]) -> NDArray:
        # The values are centred, because the sums of squares of large values would lose their differences.
        x, y = np.array([predictions, references], np.float64) - fmean(references)
        return np.column_stack([(x - y) ** 2, np.abs(x - y), x, y, x * x, y * y, x * y, np.ones(len(x))])

    def metrics(self, sums: NDArray) -> dict[str, NDArray]:
        squared_error, absolute_error, x, y, xx, yy, xy, _ = np.moveaxis(sums / sums[..., -1:], -1, 0)
        x_variance, y_variance = xx - x * x, yy - y * y
        # A constant has a correlation of 0 with anything.
        both_vary = (x_variance > 1e-9 * xx) & (y_variance > 1e-9 * yy)
        pearson = 100 * (xy - x * y) / np.sqrt(np.where(both_vary, x_variance * y_variance, np.inf))
        # Adding 0 turns -0.0 into 0.0.
        return {"rmse": np.sqrt(np.maximum(0, squared_error)), "mae": absolute_error, "pearson": pearson + 0}
