"""Telling whether a text is like those that a model learnt from, by its spelling and by its vector."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.privacy import FEWEST_TEXTS, common_terms

OUTSIDE = 0.02  # the share of the model's own kind of text that each of the two tests gives up
_NO_WORDS = re.compile(r"https?://\S*|@\w+|[\W\d_]")


def letter_triples(text: str) -> list[str]:
    words = (f" {word} " for word in _NO_WORDS.sub(" ", text.lower()).split())
    return [word[start : start + 3] for word in words for start in range(len(word) - 2)]


def unit(vectors: NDArray) -> NDArray:
    """What a layer norm does to each row, but to a length of one."""
    centred = vectors - vectors.mean(axis=-1, keepdims=True)
    return centred / np.maximum(1e-12, np.linalg.norm(centred, axis=-1, keepdims=True))


@dataclass(frozen=True)
class Domain:
    triples: list[str]
    least_known: float  # the share of a text's triples that must be among them
    centres: list[list[float]]  # of each class, if the model has vectors
    least_cosine: float  # to the nearest of them
    screened: bool = False  # whether each triple is of several different texts, and so spells out no name

    @classmethod
    def of(cls, texts: Sequence[str], vectors: NDArray | None, classes: NDArray) -> Self:
        """The bounds come from judging each text by the others alone, as a new one would be."""
        spelt, common = list(filter(None, map(letter_triples, texts))), common_terms(texts, letter_triples)
        spread = Counter(triple for triples in spelt for triple in set(triples))
        spare = {triple for triple in common if spread[triple] > FEWEST_TEXTS}
        least_known = _bound([np.mean([triple in spare for triple in triples]) for triples in spelt] or [0])
        if vectors is None:
            return cls(sorted(common), least_known, [], -1, screened=True)
        vectors, members = unit(vectors), classes == np.unique(classes)[:, None]
        sums = members @ vectors
        cosines = [
            (unit(total - vectors * own[:, None]) * vectors).sum(axis=1)
            for total, own in zip(sums, members, strict=True)
        ]
        centres = unit(sums).round(6).tolist()
        return cls(sorted(common), least_known, centres, _bound(np.max(cosines, axis=0)), screened=True)

    def readable(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        """False without any word, and for gibberish and most text in other languages."""
        known = set(self.triples)
        shares = (np.mean([triple in known for triple in each]) if each else -1 for each in map(letter_triples, texts))
        return np.fromiter(shares, float) >= self.least_known

    def holds(self, texts: Sequence[str], vectors: NDArray | None) -> NDArray[np.bool_]:
        if vectors is None or not self.centres:
            return self.readable(texts)
        return self.readable(texts) & ((unit(vectors) @ np.array(self.centres).T).max(axis=1) >= self.least_cosine)


def _bound(values: ArrayLike) -> float:
    return float(np.quantile(np.asarray(values), OUTSIDE, method="lower"))
