"""Whether answers given with 70% are right 70% of the time, and the two numbers that bring them closest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

SCALES = np.geomspace(0.01, 100, 463)  # each 2% above the last
MOST_PRIOR = 1.0  # undoing the weights in full
BINS = 10


def fitted_scale(logits: NDArray, truth: NDArray) -> float:
    """What to multiply the logits by (Guo et al., 2017). It changes no answer."""
    # A class that the model could not learn has no probability at any scale, hence the loss's floor and the grid.
    return round(float(SCALES[np.argmin([_log_loss(scale * logits, truth) for scale in SCALES])]), 4)


def fitted_calibration(logits: NDArray, truth: NDArray) -> tuple[NDArray, float]:
    """A bias to add to the logits, and then a scale.

    Class weights make a model answer as if every class were equally common. The bias is the multiple of the classes'
    log frequencies that best undoes that. A class without rows gets none.
    """
    counts = np.bincount(truth, minlength=logits.shape[1])
    prior = np.zeros(len(counts))
    prior[counts > 0] = np.log(counts[counts > 0]) - np.log(counts[counts > 0]).mean()
    best = minimize(
        lambda point: _log_loss(np.exp(point[0]) * logits + point[1] * prior, truth),
        [np.log(fitted_scale(logits, truth)), 0.5],
        bounds=[np.log(SCALES[[0, -1]]), (0, MOST_PRIOR)],
    )
    scale = round(float(np.exp(best.x[0])), 4)
    return best.x[1] * prior / scale, scale


def _log_loss(logits: NDArray, truth: NDArray) -> float:
    rows, classes = logits.shape
    # As in Platt's scaling, so that a few rows without a mistake do not prove certainty.
    doubt = 1 / (rows + 2)
    targets = np.eye(classes)[truth] * (1 - doubt) + doubt / classes
    return -(targets * np.log(softmax(logits, axis=1) + 1e-9)).sum()


def reliability(probabilities: NDArray, truth: NDArray) -> dict[str, Any]:
    """The answers in bins of confidence, and the mean gap between their confidence and accuracy, from 0 to 1."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    places = np.minimum((confidence * BINS).astype(int), BINS - 1)
    bins = [places == place for place in np.unique(places)]
    return {
        "error": round(float(sum(abs((confidence - right)[rows].sum()) for rows in bins) / len(truth)), 4),
        "bins": [
            {
                "rows": int(rows.sum()),
                "confidence": round(100 * float(confidence[rows].mean()), 2),
                "accuracy": round(100 * float(right[rows].mean()), 2),
            }
            for rows in bins
        ],
    }


def expected_accuracy(truth: NDArray, held_out: NDArray, unlabelled: NDArray, strange: float) -> tuple[float, float]:
    """From logits, the accuracy to expect and its leeway either way (after Elsahar and Gallé, 2019).

    At best it is the held-out accuracy, less the fall in calibrated confidence. At worst the model is only guessing on
    the `strange` share of the texts, which are unlike any that it has learnt.
    """
    scale = fitted_scale(held_out, truth)
    before, after = (softmax(scale * each, axis=1).max(axis=1).mean() for each in (held_out, unlabelled))
    best = float(np.clip((held_out.argmax(axis=1) == truth).mean() + after - before, 0, 1))
    leeway = strange * max(0, best - 1 / held_out.shape[1]) / 2
    return 100 * (best - leeway), 100 * leeway
