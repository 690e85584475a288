"""Prevalence estimation for a file and its groups: refuse a biased sample, estimate, and say what that assumes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError, listed
from ..corpus.readers.record import Record
from ..corpus.settings import WHOLE_SPLIT
from ..scoring.metrics import round_significant
from .groups import numbered_groups
from .quantifiers import FEW_GROUP_LABELS, OUTSIDE, estimate
from .selection_bias import selection_bias
from .shares import MEAN, Share, Shares
from .surveys import REMEDY, LabelledFile

MAX_USEFUL_WIDTH = 60


def estimate_prevalence(
    records: list[Record], file: LabelledFile, names: list[str | None] | None, labeller: str, cache: Path | None
) -> Shares:
    """Return the shares of all the records, and then of each group in `names`. `labeller` is who answered."""
    survey, (titles, groups) = file.survey, numbered_groups(names or [])
    if bias := selection_bias(survey, records, file.labelled, groups if titles else None, cache):
        raise UserError(
            f"The {len(file.labelled):,} labelled rows are no random sample of these texts: {bias}. "
            f"Every share would be biased by that. {REMEDY}"
        )
    rows = list(_rows(file, [WHOLE_SPLIT], np.zeros(len(records), np.int64)))
    if titles:
        rows += _rows(file, [f"'{name}'" if name == WHOLE_SPLIT else name for name in titles], groups)
    return Shares(rows, _notes(file, rows, labeller), are_ratings=not survey.are_shares)


def _rows(file: LabelledFile, titles: list[str], groups: NDArray) -> Iterator[Share]:
    survey = file.survey
    estimates, differences = estimate(survey, groups)
    sampled = np.bincount(groups[survey.rows[survey.rows != OUTSIDE]], minlength=len(titles))

    def shown(value: float) -> float:
        return round(100 * float(value), 2) if survey.are_shares else round_significant(float(value), 4)

    for group, title in enumerate(titles):
        answers = file.answers[groups == group]
        sizes = len(answers), len(survey.rows) if title == WHOLE_SPLIT else int(sampled[group])
        for column, label in enumerate(file.task.labels if survey.are_shares else [MEAN]):
            given = answers[~np.isnan(answers[:, column]), column]
            share, low, high = (shown(each[group, column]) for each in estimates)
            row = Share(title, label, share, low, high, *sizes, shown(given.mean()) if len(given) else None)
            if (other := differences.other[group, column]) != OUTSIDE:
                gap, low, high = (shown(each[group, column]) for each in differences[1:])
                row = replace(row, versus=titles[other], difference=gap, difference_low=low, difference_high=high)
                row = replace(row, differs=low > 0 or high < 0)
            yield row


def _notes(file: LabelledFile, rows: list[Share], labeller: str) -> Iterator[str]:
    outside = int((file.survey.rows == OUTSIDE).sum())
    if len(file.labelled) - outside == len(file.answers):
        yield "Every text has its label, so these are exact for this file. If it is a sample, give all the texts."
        return
    yield (
        f"The estimates correct the answers of {labeller} by {len(file.labelled):,} labelled rows, and assume that "
        "those are a random sample of such texts." + (f" {outside:,} of them are not in the file." if outside else "")
    )
    yield "The intervals are 95% intervals. 'counted' is the plain count of the answers, with no correction."
    groups = {row.group: row.labelled < min(FEW_GROUP_LABELS, row.texts) for row in rows if row.group != WHOLE_SPLIT}
    if few := sum(groups.values()):
        yield (
            f"{few:,} of the {len(groups):,} groups have fewer than {FEW_GROUP_LABELS} labelled rows, so their "
            "estimates rest mostly on the mistakes that were found in the others."
        )
    vague = dict.fromkeys(row.group for row in rows if row.high - row.low > MAX_USEFUL_WIDTH)
    if vague and file.survey.are_shares:
        yield f"The intervals of {listed(vague)} are so wide that they say next to nothing. Label a larger sample."
