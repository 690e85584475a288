"""Tests of whether labelled rows are a random sample of a file. A biased sample may pass them, but a plain one not."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, bdtrc, ndtri

from .. import __version__
from ..core.errors import UserError
from ..core.files import json_digest
from ..corpus.dates import record_dates
from ..corpus.readers.record import Record, texts_of
from ..inference.vector_cache import VectorCache
from .quantifiers import OUTSIDE, Survey

SIGNIFICANCE = 0.0005  # of each test
BINS = 5  # Neighbouring groups are merged into at most this many, so that each test has enough rows.
# A smaller gap in the mean predictions, as a share of the labels' range, may lie between the folds' models and the
# final one. It is far larger where each has thresholds of its own.
MIN_GAP, MIN_UNCALIBRATED_GAP = 0.03, 0.25
MIN_AUC = 0.65  # of a classifier that tells the labelled texts from the rest
MAX_COMPARED_TEXTS = 2000


def selection_bias(
    survey: Survey, records: list[Record], labelled: list[Record], groups: NDArray | None, cache: Path | None
) -> str | None:
    """Return a sign that the labelled rows were not drawn at random from the records, or None if there is none."""
    if not len(unlabelled := np.setdiff1d(np.arange(len(records)), survey.rows)):
        return None
    inside = survey.rows[survey.rows != OUTSIDE]
    if groups is not None and _is_uneven(groups, inside):
        return "they come mostly from some of the groups"
    with suppress(UserError):  # Dates matter only to someone who groups by them, and is then told what is wrong.
        if _is_uneven(np.array([day.toordinal() if day else 0 for day in record_dates(records)]), inside):
            return "they come mostly from some of the dates"
    counts = survey.targets.sum(axis=0)
    if survey.are_exclusive and np.count_nonzero(counts) > 2 and not np.ptp(counts[counts > 0]):  # Two tie too often.
        return "each label has exactly as many rows"
    if _has_other_predictions(survey):
        return "the predictions for them differ from those for the rest"
    sides = texts_of(labelled), texts_of(records[row] for row in unlabelled)

    def test_wording(*_: object) -> NDArray:
        return np.array([[_is_worded_differently(*sides)]])

    # This one takes seconds, so its answer is kept.
    kept = VectorCache(cache, f"wording {__version__}") if cache else None
    differs = kept.vectors([json_digest(sides)], None, test_wording) if kept else test_wording()
    return "they are worded differently from the rest" if differs.item() else None


def _is_uneven(values: NDArray, rows: NDArray) -> bool:
    """Test whether these rows are spread over the sorted values as all are, by two-sided binomial tests."""
    bins = np.searchsorted(np.sort(values), values) * BINS // len(values)
    observed, expected = np.bincount(bins[rows], minlength=BINS), np.bincount(bins, minlength=BINS) / len(values)
    tails = np.minimum(bdtr(observed, len(rows), expected), bdtrc(observed - 1, len(rows), expected))
    return bool(len(rows)) and bool(tails.min() < SIGNIFICANCE / 2)


def _has_other_predictions(survey: Survey) -> bool:
    """Test whether the sample's mean predictions differ from the file's, by z-tests."""
    sample, everywhere = survey.sample_predictions, survey.predictions
    errors = np.maximum(sample.std(axis=0), everywhere.std(axis=0)) * np.sqrt(1 / len(sample) + 1 / len(everywhere))
    least = MIN_UNCALIBRATED_GAP if survey.may_be_offset else MIN_GAP
    least *= 1 if survey.are_shares else np.ptp(survey.targets)
    gaps = np.abs(sample.mean(axis=0) - everywhere.mean(axis=0))
    return bool((gaps > np.maximum(least, -ndtri(SIGNIFICANCE / 2) * errors)).any())


def _is_worded_differently(labelled: Sequence[str], unlabelled: Sequence[str]) -> bool:
    """Test whether a classifier can tell the labelled texts from the rest, by a Mann-Whitney test of its scores."""
    from scipy.stats import mannwhitneyu

    from ..scoring.domain_shift import FOLDS, domain_margins, sample_texts

    if len(unlabelled) < FOLDS:
        return False
    source, target = domain_margins(*(sample_texts(each, MAX_COMPARED_TEXTS) for each in (labelled, unlabelled)))
    statistic, p_value = mannwhitneyu(target, source, alternative="greater")
    return bool(p_value < SIGNIFICANCE and statistic / (len(source) * len(target)) > MIN_AUC)
