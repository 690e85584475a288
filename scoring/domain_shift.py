"""Domain shift, measured by how well a classifier tells two sets of texts apart (adversarial validation)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from ..core.stateless_random import random_bits

FOLDS = 5  # each side needs at least this many texts


def char_ngram_vectors(texts: Sequence[str]) -> Any:
    """Return a sparse, unit-length TF-IDF vector of character n-grams for each text."""
    counter = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=2**16, alternate_sign=False)
    return TfidfTransformer().fit_transform(counter.transform(texts))


def domain_margins(source: Sequence[str], target: Sequence[str]) -> tuple[NDArray, NDArray]:
    """Return a domain classifier's out-of-fold margins for each side. A text with a high one resembles the target."""
    sides = np.repeat([0, 1], [len(source), len(target)])
    margins = cross_val_predict(
        LogisticRegression(class_weight="balanced", solver="liblinear", random_state=0),
        char_ngram_vectors([*source, *target]),
        sides,
        cv=StratifiedKFold(FOLDS, shuffle=True, random_state=0),
        method="decision_function",
    )
    return np.asarray(margins)[sides == 0], np.asarray(margins)[sides == 1]


def domain_shift(source: Sequence[str], target: Sequence[str]) -> float:
    """Return 0 if the two sets cannot be told apart, or are too small to try, and up to 1 if they always can."""
    if min(len(source), len(target)) < FOLDS:
        return 0.0
    of_source, of_target = domain_margins(sample_texts(source), sample_texts(target))
    return max(0.0, float((of_target > 0).mean() - (of_source > 0).mean()))


def sample_texts(texts: Sequence[str], size: int = 1000, seed: int = 0) -> list[str]:
    """Return a reproducible random sample of at most `size` texts."""
    return [texts[int(row)] for row in np.argsort(random_bits(seed, np.arange(len(texts))))[:size]]
