"""Prevalence estimation for a file and its groups: test the labelled rows for selection bias, and pick an estimator."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest, mannwhitneyu, norm

from ..core.errors import UserError, listed
from ..core.progress import say, warn
from ..corpus.readers.record import Record, texts_of
from ..corpus.settings import WHOLE_SPLIT
from ..scoring.domain_shift import FOLDS, domain_margins, sample_texts
from .groups import NO_GROUP
from .quantifiers import LabelledSample, Prevalence, adjusted_count, prediction_powered
from .validation import ValidationSet, keys_of

MIN_LABELS = 10
MIN_GROUP_LABELS, ENOUGH_GROUP_LABELS = 8, 20  # with which a group may, and must, use its own labels alone
MAX_USEFUL_WIDTH = 0.6
MAX_COMPARED_TEXTS = 2000
SIGNIFICANCE = 0.0005  # of each test for selection bias
MIN_PROBABILITY_GAP = 0.03  # a smaller gap in the means may lie between the folds' models and the final one
MIN_AUC = 0.65  # of a classifier that tells the labelled texts from the rest

_REMEDY = "about 150 rows of your file, picked at random, and give them with --labelled FILE."


@dataclass(frozen=True)
class GroupEstimate:
    """The prevalence in one group, with its numbers of texts and of labelled rows."""

    name: str
    texts: int
    labelled: int
    prevalence: Prevalence


def usable_labels(labelled: ValidationSet, source: str) -> ValidationSet:
    """Return the rows that may be a random sample, and refuse too few. `source` names their file or model."""
    usable = labelled.without_suggested()
    if suggested := len(labelled) - len(usable):
        say(f"The {suggested:,} labelled rows that suggest chose are left out, because they are no random sample.")
    if len(usable) < MIN_LABELS:
        raise UserError(
            f"Correcting for the model's mistakes takes at least {MIN_LABELS} labelled rows, and "
            f"{source} has {len(usable)} that can be used. Label {_REMEDY}"
        )
    return usable


def estimate_prevalence(
    records: list[Record], probabilities: NDArray, labelled: ValidationSet, groups: list[str | None] | None = None
) -> list[GroupEstimate]:
    """Return the estimate for all the records and then one for each group, and say what they assume."""
    rows = _locate(labelled.records, records)
    sample = LabelledSample(labelled.probabilities, labelled.targets, rows >= 0)
    names = np.array([name or NO_GROUP for name in groups or []], object)
    bias = None
    if unlabelled := [records[row] for row in np.setdiff1d(np.arange(len(records)), rows)]:
        bias = (
            _bias_in_groups(names, rows)
            or _bias_in_classes(sample, probabilities)
            or _bias_in_wording(labelled.records, unlabelled)
        )
    else:  # every text has its label, so the labels of other texts add nothing
        sample, rows = sample[rows >= 0], rows[rows >= 0]
    _report_assumption(sample, bias)
    overall = adjusted_count(sample, probabilities) if bias else prediction_powered(sample, probabilities)
    estimates, borrowing = [GroupEstimate(WHOLE_SPLIT, len(records), len(sample), overall)], 0
    for name in sorted(set(names), key=_sort_key):
        members, own = probabilities[names == name], sample[sample.in_population & (names[rows] == name)]
        if bias:
            prevalence = adjusted_count(sample, members)
        else:
            prevalence, borrows = _estimate_group(members, own, sample, probabilities.mean(axis=0))
            borrowing += borrows
        estimates.append(
            GroupEstimate(f"'{name}'" if name == WHOLE_SPLIT else name, len(members), len(own), prevalence)
        )
    if borrowing:
        say(
            f"{borrowing:,} of the {len(estimates) - 1:,} groups have few labelled rows, so their shares also assume "
            "that the model makes the same mistakes in them as in the whole file. That often fails between countries "
            f"or topics. With {ENOUGH_GROUP_LABELS} random labelled rows of its own, a group needs no such assumption."
        )
    if vague := [group.name for group in estimates if group.prevalence.width > MAX_USEFUL_WIDTH]:
        warn(f"the intervals of {listed(vague)} are so wide that their shares say next to nothing. Label more rows.")
    return estimates


def _estimate_group(
    probabilities: NDArray, own: LabelledSample, sample: LabelledSample, overall_mean: NDArray
) -> tuple[Prevalence, bool]:
    """Return a group's prevalence, and whether it borrows the error rates of the whole `sample` for lack of its own."""
    if len(own) >= min(ENOUGH_GROUP_LABELS, len(probabilities)):
        return prediction_powered(own, probabilities), False
    borrowed = adjusted_count(sample, probabilities, overall_mean)
    if len(own) >= MIN_GROUP_LABELS and (direct := prediction_powered(own, probabilities)).width < borrowed.width:
        return direct, False
    return borrowed, True


def _report_assumption(sample: LabelledSample, bias: str | None) -> None:
    """Say what the estimates assume of the labelled rows, or refuse a biased sample of the file itself."""
    if not bias:
        message = f"The intervals assume that the {len(sample):,} labelled rows are a random sample of such texts."
        outside = (~sample.in_population).sum()
        say(f"{message} {outside:,} of them are not in the file." if outside else message)
        return
    problem = f"{len(sample):,} labelled rows are no random sample of this file: {bias}"
    if sample.in_population.mean() > 0.5:
        raise UserError(f"The {problem}. Whatever made someone pick them would bias every share. Label {_REMEDY}")
    warn(
        f"the {problem}. The shares therefore assume that the model makes the same mistakes on both, which may be "
        f"false. For figures that you can defend, label {_REMEDY}"
    )


def _sort_key(name: str) -> tuple[bool, str]:
    """Order numbers by value, and put the rows without a group last."""
    return name == NO_GROUP, name.zfill(20) if name.isdecimal() else name


def _locate(labelled: list[Record], records: list[Record]) -> NDArray:
    """Return the row of each labelled text among `records`, or -1. Among copies of a text, the id decides."""
    rows: dict[object, int] = {}
    for row, (record, key) in enumerate(zip(records, keys_of(records), strict=True)):
        rows.setdefault(key, row)
        rows.setdefault((key, record.id), row)
    pairs = zip(labelled, keys_of(labelled), strict=True)
    return np.array([rows.get((key, record.id), rows.get(key, -1)) for record, key in pairs])


def _bias_in_groups(names: NDArray, rows: NDArray) -> str | None:
    """Test whether the labelled rows are spread over the groups as the file's are, by binomial tests."""
    if not len(names) or (rows >= 0).sum() < MIN_LABELS:
        return None
    # Neighbouring groups are merged into five bins at most, so that each test has enough rows.
    bins = np.unique(np.searchsorted(np.sort(names), names) * 5 // len(names), return_inverse=True)[1]
    observed, expected = bins[rows[rows >= 0]], np.bincount(bins) / len(names)
    tests = (binomtest(int((observed == index).sum()), len(observed), share) for index, share in enumerate(expected))
    return "they come mostly from some of the groups" if min(test.pvalue for test in tests) < SIGNIFICANCE else None


def _bias_in_classes(sample: LabelledSample, probabilities: NDArray) -> str | None:
    """Test whether the sample was balanced by hand, or has other mean probabilities than the file, by z-tests."""
    counts = Counter(sample.targets.tolist())
    if len(counts) > 2 and len(set(counts.values())) == 1:  # two labels tie too often by chance
        return "each label has exactly as many rows"
    gaps = np.abs(sample.probabilities.mean(axis=0) - probabilities.mean(axis=0))
    standard_errors = sample.probabilities.std(axis=0) * np.sqrt(1 / len(sample) + 1 / len(probabilities))
    significant = gaps > np.maximum(MIN_PROBABILITY_GAP, norm.isf(SIGNIFICANCE / 2) * standard_errors)
    return "the model finds another mix of labels in them" if significant.any() else None


def _bias_in_wording(labelled: list[Record], unlabelled: list[Record]) -> str | None:
    """Test whether a classifier can tell the labelled texts from the rest, by a Mann-Whitney test of its scores."""
    if len(unlabelled) < FOLDS:
        return None
    sides = (sample_texts(texts_of(each), MAX_COMPARED_TEXTS) for each in (labelled, unlabelled))
    source, target = domain_margins(*sides)
    statistic, p_value = mannwhitneyu(target, source, alternative="greater")
    auc = statistic / (len(source) * len(target))
    return "they are worded differently from the rest" if p_value < SIGNIFICANCE and auc > MIN_AUC else None
