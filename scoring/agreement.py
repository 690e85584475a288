"""How far annotators agree."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any


def agreement(votes: Iterable[Sequence[str]]) -> dict[str, Any] | None:
    """From 0 to 100, over the texts with several votes. `alpha` is Krippendorff's, for which 0 is chance."""
    texts = [Counter(each) for each in votes if len(each) > 1]
    if not texts:
        return None
    totals = sum(texts, Counter())
    observed = sum(_agreeing_pairs(each) / (each.total() - 1) for each in texts) / totals.total()
    by_chance = _agreeing_pairs(totals) / (totals.total() * (totals.total() - 1))
    return {
        "texts": len(texts),
        "unanimous": round(100 * sum(len(each) == 1 for each in texts) / len(texts), 4),
        "pairwise": round(100 * observed, 4),
        "alpha": round(100 * (observed - by_chance) / (1 - by_chance), 4) if len(totals) > 1 else 100.0,
    }


def _agreeing_pairs(counts: Counter[str]) -> int:
    return sum(count * (count - 1) for count in counts.values())
