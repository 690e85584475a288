"""A pretraining's scores in words, and whether they are clearly worse than at its start. It needs no torch."""

from collections.abc import Iterator
from typing import NamedTuple

from ..core.stage import Metrics
from ..scoring.metrics import LOWER_IS_BETTER, format_score

LOSS = "heldout_masked_loss"
# A score is clearly worse if its whole interval shows more harm than this: in nats, in points, or for an error as a
# share of itself. Any training moves the scores a little, and with enough rows even that would be significant.
LOSS_MARGIN, SCORE_MARGIN, ERROR_MARGIN = 0.1, 1.0, 0.02


class Score(NamedTuple):
    words: str
    is_worse: bool


def probe_score(scores: Metrics) -> tuple[str, float]:
    """Return the name and the value of a probe's metric."""
    return next(iter(scores.items()))


def describe(metrics: Metrics) -> list[str]:
    """Return the held-out loss and each probe, with any change since the start and its 95% interval."""
    return [score.words for score in _scores(metrics)]


def regressions(metrics: Metrics) -> list[str]:
    """Return those of them that are clearly worse than at the start."""
    return [score.words for score in _scores(metrics) if score.is_worse]


def _scores(metrics: Metrics) -> Iterator[Score]:
    changes = metrics.get("change", {})
    if (loss := metrics.get(LOSS)) is not None:
        change = changes.get(LOSS)
        yield Score(f"held-out masked loss {loss:.3f}{_since(change, 3)}", _exceeds(change, 1, LOSS_MARGIN))
    for name, scores in metrics.get("probes", {}).items():
        (metric, value), change = probe_score(scores), changes.get("probes", {}).get(name)
        shown = format_score(value, metric)
        harm = (1, ERROR_MARGIN * value) if metric in LOWER_IS_BETTER else (-1, SCORE_MARGIN)
        yield Score(f"{name} {shown}{_since(change, len(shown.partition('.')[2]))}", _exceeds(change, *harm))


def _since(change: Metrics | None, decimals: int) -> str:
    if not change:
        return ""
    value, low, high = (f"{each:+.{decimals}f}" for each in (change["value"], *change["interval"]))
    return f" ({value} since the start; 95%: {low} to {high})"


def _exceeds(change: Metrics | None, direction: int, margin: float) -> bool:
    return bool(change) and min(direction * bound for bound in change["interval"]) > margin
