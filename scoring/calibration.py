"""Probability calibration: temperature scaling, the reliability diagram, and accuracy estimates without labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

INVERSE_TEMPERATURES = np.geomspace(0.01, 100, 463)  # Each is 2% above the one before.
MAX_PRIOR_WEIGHT = 1.0  # This much undoes balanced class weights in full.
BINS = 10


def fit_inverse_temperature(logits: NDArray, targets: NDArray) -> float:
    """Return the factor that calibrates the logits (temperature scaling, Guo et al., 2017)."""
    # This searches a grid, because the floor in the loss makes it non-convex.
    smoothed = _smoothed_targets(logits, targets)
    losses = [_log_loss(scale * logits, smoothed) for scale in INVERSE_TEMPERATURES]
    return round(float(INVERSE_TEMPERATURES[np.argmin(losses)]), 4)


def fit_calibration(logits: NDArray, targets: NDArray) -> tuple[NDArray, float]:
    """Return the bias and the scale for which `(logits + bias) * scale` is best calibrated.

    Class weights make a model predict as if every class were equally common. The bias is the multiple of the log
    class prior that best undoes that. A class without rows gets no bias.
    """
    counts = np.bincount(targets, minlength=logits.shape[1])
    log_prior, smoothed = np.zeros(len(counts)), _smoothed_targets(logits, targets)
    log_prior[counts > 0] = np.log(counts[counts > 0]) - np.log(counts[counts > 0]).mean()
    log_scale, prior_weight = minimize(
        lambda point: _log_loss(np.exp(point[0]) * logits + point[1] * log_prior, smoothed),
        [np.log(fit_inverse_temperature(logits, targets)), 0.5],
        bounds=[np.log(INVERSE_TEMPERATURES[[0, -1]]), (0, MAX_PRIOR_WEIGHT)],
    ).x
    scale = round(float(np.exp(log_scale)), 4)
    return prior_weight * log_prior / scale, scale


def _smoothed_targets(logits: NDArray, targets: NDArray) -> NDArray:
    """Smooth the labels as Platt scaling does, so that a few rows without a mistake do not prove certainty."""
    rows, classes = logits.shape
    smoothing = 1 / (rows + 2)
    return np.eye(classes)[targets] * (1 - smoothing) + smoothing / classes


def _log_loss(logits: NDArray, soft_targets: NDArray) -> float:
    # The floor is for a class that the model could not learn, which has no probability at any temperature.
    return -(soft_targets * np.log(softmax(logits, axis=1) + 1e-9)).sum()


def reliability_diagram(probabilities: NDArray, targets: NDArray) -> dict[str, Any]:
    """Return the accuracy in each bin of confidence, and the expected calibration error, from 0 to 1."""
    confidence, correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == targets
    bin_ids = np.minimum((confidence * BINS).astype(int), BINS - 1)
    bins = [bin_ids == bin_id for bin_id in np.unique(bin_ids)]
    return {
        "error": round(float(sum(abs((confidence - correct)[rows].sum()) for rows in bins) / len(targets)), 4),
        "bins": [
            {
                "rows": int(rows.sum()),
                "confidence": round(100 * float(confidence[rows].mean()), 2),
                "accuracy": round(100 * float(correct[rows].mean()), 2),
            }
            for rows in bins
        ],
    }


def expected_accuracy(targets: NDArray, held_out: NDArray, unlabelled: NDArray, shift: float) -> tuple[float, float]:
    """Estimate the accuracy on unlabelled texts and its margin, from logits (after Elsahar and Gallé, 2019).

    At best it is the held-out accuracy minus the drop in calibrated confidence. At worst the model is at chance on the
    share `shift` of the texts, which are out of its domain.
    """
    scale = fit_inverse_temperature(held_out, targets)
    before, after = (softmax(scale * logits, axis=1).max(axis=1).mean() for logits in (held_out, unlabelled))
    best = float(np.clip((held_out.argmax(axis=1) == targets).mean() + after - before, 0, 1))
    margin = shift * max(0, best - 1 / held_out.shape[1]) / 2
    return 100 * (best - margin), 100 * margin
