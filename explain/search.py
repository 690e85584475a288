"""The heads that carry a class: those most often in a set whose loss lowers its F1 (after González et al.)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from .ablation import Ablation
from .heads import Head

EXHAUSTIVE_HEADS = 8

HeadSet = tuple[Head, ...]


@dataclass(frozen=True)
class Search:
    """For one class."""

    candidates: list[Head]
    drops: dict[HeadSet, float]  # the F1 that each set of them takes with it

    @property
    def harmful(self) -> list[HeadSet]:
        return [heads for heads, drop in self.drops.items() if drop > 0]

    @property
    def counts(self) -> dict[Head, int]:
        """How many harmful sets each candidate is in, from most to fewest. The harm done breaks ties."""
        harmful = self.harmful
        drops = {head: [self.drops[heads] for heads in harmful if head in heads] for head in self.candidates}
        ranked = sorted(drops, key=lambda head: (-len(drops[head]), -sum(drops[head])))
        return {head: len(drops[head]) for head in ranked}

    @property
    def carriers(self) -> list[Head]:
        counts = self.counts
        return [head for head, count in counts.items() if count and count >= fmean(counts.values())]


def most_sets(heads: int, budget: int) -> int:
    """The most sets, single heads included, that `search` switches off."""
    return max(heads, 2**heads - 2) if heads <= EXHAUSTIVE_HEADS else heads + budget


def search(ablation: Ablation, heads: Sequence[Head], budget: int) -> list[Search]:
    """For each class, every set of its candidates, which in a small model are all the heads."""
    classes = range(len(ablation.labels))
    candidates = [list(heads)] * len(classes) if len(heads) <= EXHAUSTIVE_HEADS else _screened(ablation, heads, budget)

    def drop(chosen: HeadSet, index: int) -> float:
        return float(ablation.intact.f1[index] - ablation.without_heads(chosen).f1[index])

    return [
        Search(own, {chosen: drop(chosen, index) for chosen in _sets_of(own) if len(chosen) < len(heads)})
        for index, own in enumerate(candidates)
    ]


def _screened(ablation: Ablation, heads: Sequence[Head], budget: int) -> list[list[Head]]:
    """For each class, the heads that it misses most when off alone; as many as the budget can combine."""
    alone = {head: ablation.without_heads([head]) for head in heads}
    rankings = [
        sorted(heads, key=lambda head: (alone[head].f1[index], alone[head].soft_f1[index]))
        for index in range(len(ablation.labels))
    ]

    def cost(size: int) -> int:
        return len({chosen for ranking in rankings for chosen in _sets_of(ranking[:size]) if len(chosen) > 1})

    size = 1
    while size < len(heads) and cost(size + 1) <= budget:
        size += 1
    return [sorted(ranking[:size]) for ranking in rankings]


def _sets_of(heads: Sequence[Head]) -> list[HeadSet]:
    return [chosen for size in range(1, len(heads) + 1) for chosen in combinations(sorted(heads), size)]
