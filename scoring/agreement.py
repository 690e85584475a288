"""Inter-annotator agreement."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import pvariance
from typing import Any


def annotator_agreement(votes_by_text: Iterable[Sequence[Any]]) -> dict[str, Any] | None:
    """Return the agreement, up to 100, on the texts that have several votes, or None if there are no such texts.

    A vote is a class, a list of labels or a number. `alpha` is Krippendorff's alpha, which is 0 by chance. It uses the
    interval metric for numbers, whereas `unanimous` and `pairwise` count only equal votes.
    """
    texts = [[tuple(vote) if isinstance(vote, list) else vote for vote in votes] for votes in votes_by_text]
    if not (texts := [votes for votes in texts if len(votes) > 1]):
        return None
    all_votes = [vote for votes in texts for vote in votes]

    def observed(disagreement: Callable[[Sequence[Any]], float]) -> float:
        return sum(len(votes) * disagreement(votes) for votes in texts) / len(all_votes)

    disagreement = _interval_disagreement if isinstance(all_votes[0], float) else _nominal_disagreement
    expected = disagreement(all_votes)
    return {
        "texts": len(texts),
        "unanimous": round(100 * sum(len(set(votes)) == 1 for votes in texts) / len(texts), 4),
        "pairwise": round(100 - 100 * observed(_nominal_disagreement), 4),
        "alpha": round(100 * (1 - observed(disagreement) / expected), 4) if expected else 100.0,
    }


def _nominal_disagreement(votes: Sequence[Any]) -> float:
    """Return the share of all pairs of votes that differ."""
    return 1 - sum(count * (count - 1) for count in Counter(votes).values()) / (len(votes) * (len(votes) - 1))


def _interval_disagreement(votes: Sequence[Any]) -> float:
    """Return the mean squared difference over all pairs of votes."""
    return 2 * pvariance(votes) * len(votes) / (len(votes) - 1)
