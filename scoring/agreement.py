"""How far annotators agree."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import pvariance
from typing import Any


def agreement(votes: Iterable[Sequence[Any]]) -> dict[str, Any] | None:
    """From 0 to 100, over the texts with several votes. A vote is a class, a list of labels or a number.

    `alpha` is Krippendorff's, for which 0 is chance. Only there do two numbers agree the more, the nearer they are.
    """
    texts = [[tuple(vote) if isinstance(vote, list) else vote for vote in each] for each in votes if len(each) > 1]
    if not texts:
        return None
    every = [vote for each in texts for vote in each]
    discord = _squared_gap if isinstance(every[0], float) else _share_differing
    observed, by_chance = sum(len(each) * discord(each) for each in texts) / len(every), discord(every)
    return {
        "texts": len(texts),
        "unanimous": round(100 * sum(len(set(each)) == 1 for each in texts) / len(texts), 4),
        "pairwise": round(100 - 100 * sum(len(each) * _share_differing(each) for each in texts) / len(every), 4),
        "alpha": round(100 * (1 - observed / by_chance), 4) if by_chance else 100.0,
    }


def _share_differing(votes: Sequence[Any]) -> float:
    """Of all pairs."""
    return 1 - sum(count * (count - 1) for count in Counter(votes).values()) / (len(votes) * (len(votes) - 1))


def _squared_gap(votes: Sequence[Any]) -> float:
    """The mean over all pairs."""
    return 2 * pvariance(votes) * len(votes) / (len(votes) - 1)
