"""Active learning: uncertainty sampling of the texts to label next, and a search for labels that look wrong."""

import warnings
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from ..corpus.readers.record import Record, texts_of
from ..inference.classifier import Classifier
from ..scoring.domain import centre_and_normalise, char_trigrams
from ..scoring.domain_shift import char_ngram_vectors
from ..tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from .validation import ValidationSet, keys_of, predict_proba

CANDIDATES_PER_QUERY = 5
LABEL_ISSUE_ODDS = 4  # how many times likelier than the given label another must be


def unlabelled_pool(records: list[Record], validation: ValidationSet) -> list[Record]:
    """Return the first copy of each text that is labelled neither in the file nor in the model's dataset.

    If every row of the file has a label, those labels are ignored: the user is looking for texts to check.
    """
    keys = keys_of(records)
    labelled = {*validation.training_keys, *keys_of(validation.records)}
    if not all(has_label := [record.label is not None for record in records]):
        labelled.update(compress(keys, has_label))
    pool = {}
    for key, record in zip(keys, records, strict=True):
        if key not in labelled:
            pool.setdefault(key, record)
    return list(pool.values())


def query(classifier: Classifier, pool: list[Record], count: int) -> list[Record]:
    """Return up to `count` texts to label. The most uncertain texts are clustered, and each cluster gives one."""
    # A text without words, or gibberish, would be the most uncertain of all and teach nothing.
    pool = [record for record in pool if char_trigrams(record.text or "")]
    if classifier.domain and (readable := classifier.domain.has_known_spelling(texts_of(pool))).sum() >= count:
        pool = list(compress(pool, readable))
    ranking = RANKINGS[classifier.task.name](predict_proba(classifier, pool))
    candidates = [pool[row] for row in ranking[: CANDIDATES_PER_QUERY * count]]
    if len(candidates) <= count:
        return candidates
    texts = texts_of(candidates)
    _, embeddings = classifier.read(texts, [record.context for record in candidates])
    vectors = char_ngram_vectors(texts) if embeddings is None else centre_and_normalise(embeddings)
    return [candidates[row] for row in diverse_subset(vectors, count)]


def next_round(validation: ValidationSet) -> int:
    """Return the number of the round after the last one that the model was trained on."""
    rounds = (int(record.round) for record in validation.records if record.round and record.round.isdecimal())
    return 1 + max(rounds, default=0)


def rank_by_margin(probabilities: NDArray) -> NDArray:
    """Return the rows from the most uncertain to the least, by the margin between their two likeliest classes."""
    second, first = np.sort(probabilities, axis=1)[:, -2:].T
    return np.argsort(first - second, kind="stable")


# From the most uncertain text to the least. A rating shows no uncertainty, so only the clustering chooses among those.
RANKINGS: dict[str, Callable[[NDArray], NDArray]] = {
    SINGLE_LABEL: rank_by_margin,
    MULTI_LABEL: lambda probabilities: np.argsort(np.abs(probabilities - 0.5).min(axis=1), kind="stable"),
    REGRESSION: lambda values: np.random.default_rng(0).permutation(len(values)),
}


def diverse_subset(vectors: Any, count: int) -> list[int]:
    """Return the first row of each of `count` k-means clusters, and further first rows if some clusters are empty."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(count, random_state=0).fit_predict(vectors)
    firsts = sorted(np.unique(clusters, return_index=True)[1].tolist())
    return list(dict.fromkeys([*firsts, *range(count)]))[:count]


def find_label_issues(probabilities: NDArray, targets: NDArray) -> list[int]:
    """Return the rows whose label the out-of-sample probabilities contradict, the worst first."""
    given, best = probabilities[np.arange(len(targets)), targets], probabilities.max(axis=1)
    return [
        row for row in np.argsort(given - best, kind="stable").tolist() if best[row] > LABEL_ISSUE_ODDS * given[row]
    ]
