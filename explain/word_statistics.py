"""Attention and relevance averaged over all the occurrences of each word, and over the groups of a lexicon."""

import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.stage import Metrics
from ..corpus.lexicon import GROUPS, POLAR, Lexicon
from ..tokenizer.words import Word
from .ablation import Head
from .attribution import Explanation

OTHER = "other"
# A head's threshold for the polarity ratio is this quantile of the attention that words receive in it.
THRESHOLD_QUANTILE = 0.9
# A mean over fewer occurrences than this is too noisy to rank.
MIN_OCCURRENCES = 3
TOP_WORDS = 10


class WordMeans:
    """A running mean of a number or an array for each word."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.sums: dict[str, NDArray] = {}

    def add(self, form: str, value: NDArray) -> None:
        self.counts[form] += 1
        self.sums[form] = self.sums.get(form, 0.0) + value

    @property
    def forms(self) -> list[str]:
        """The words, from the commonest to the rarest."""
        return sorted(self.counts, key=lambda form: (-self.counts[form], form))

    def mean(self, form: str) -> NDArray:
        return self.sums[form] / self.counts[form]

    def table(self) -> NDArray:
        return np.array([self.mean(form) for form in self.forms])

    def highest(self, index: tuple[int, ...] = ()) -> list[str]:
        frequent = [form for form in self.forms if self.counts[form] >= MIN_OCCURRENCES]
        return sorted(frequent, key=lambda form: -self.sums[form][index] / self.counts[form])[:TOP_WORDS]


class AttentionStatistics:
    """The attention that each word receives in each head.

    Words are compared by attention per piece, or a head that attends evenly would seem to favour long words.
    """

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon, self.words, self.per_piece = lexicon, WordMeans(), WordMeans()
        self.groups: defaultdict[str, WordMeans] = defaultdict(WordMeans)

    def add(self, words: Sequence[Word], received: NDArray) -> None:
        forms = [word.form for word in words]
        for index, (form, groups) in enumerate(zip(forms, self.lexicon.groups(forms), strict=True)):
            whole = received[..., index].astype(np.float64)
            self.words.add(form, whole)
            for means in (self.per_piece, *(self.groups[group] for group in groups or [OTHER])):
                means.add(form, whole / len(words[index].pieces))

    def by_group(self) -> dict[str, NDArray]:
        """Return, for each group that occurs, the [layers, heads] mean over its distinct words."""
        return {group: self.groups[group].table().mean(axis=0) for group in (*GROUPS, OTHER) if group in self.groups}

    def coverage(self) -> Metrics:
        found = {group: self.groups.get(group, WordMeans()).counts for group in GROUPS if self.lexicon.size(group)}
        return {
            group: {"terms": self.lexicon.size(group), "words": len(counts), "occurrences": counts.total()}
            for group, counts in found.items()
        }

    def polar(self) -> NDArray[np.bool_]:
        """Return, for each word, whether it is a positive or negative term by itself."""
        return np.array([bool(self.lexicon.groups([form])[0] & POLAR) for form in self.words.forms])

    def polarity_ratio(self) -> NDArray:
        """Return the [layers, heads] percentage of polar words among those above each head's threshold."""
        table = self.per_piece.table()
        passing = table > np.quantile(table, THRESHOLD_QUANTILE, axis=0)
        return 100 * passing[self.polar()].sum(axis=0) / np.maximum(1, passing.sum(axis=0))

    def write(self, path: Path, heads: Sequence[Head]) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file, delimiter="\t", lineterminator="\n")
            table.writerow(["word", "occurrences", *map(str, heads)])
            for form in self.words.forms:
                means = (f"{mean:.5f}" for mean in self.words.mean(form).ravel())
                table.writerow([form, self.words.counts[form], *means])


def cue_words(explanations: Sequence[Explanation], label: str) -> dict[str, list[str]]:
    """Return, for each method, the most relevant words in the texts that were predicted to have this label."""
    by_method: defaultdict[str, WordMeans] = defaultdict(WordMeans)
    for each in (each for each in explanations if each.label == label):
        for method, shares in each.relevance.items():
            # Shares are scaled by the text's length, or the words of short texts would always win.
            for word, share in zip(each.words, shares * len(shares), strict=True):
                by_method[method].add(word.form, share)
    return {method: means.highest() for method, means in by_method.items()}
