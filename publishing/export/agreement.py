"""How far two models' predictions agree, from 0 to 1, for each task."""

from collections.abc import Callable, Sequence

import numpy as np

from ...tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TAGGING
from ...tasks.tagging import Span
from ...tasks.task import Prediction


def _same_answers(before: Sequence[Prediction], after: Sequence[Prediction]) -> float:
    return sum(one == other for one, other in zip(before, after, strict=True)) / len(before)


def _variance_explained(before: Sequence[float], after: Sequence[float]) -> float:
    return float(1 - np.square(np.subtract(before, after)).mean() / (np.var(before) or 1))


def _same_spans(before: Sequence[list[Span]], after: Sequence[list[Span]]) -> float:
    """The F1 of either against the other."""
    theirs, ours = (
        {(row, *span.values()) for row, spans in enumerate(side) for span in spans} for side in (before, after)
    )
    return 2 * len(theirs & ours) / (len(theirs) + len(ours)) if theirs or ours else 1.0


AGREEMENTS: dict[str, Callable[[Sequence[Prediction], Sequence[Prediction]], float]] = {
    SINGLE_LABEL: _same_answers,
    MULTI_LABEL: _same_answers,
    REGRESSION: _variance_explained,
    TAGGING: _same_spans,
}
