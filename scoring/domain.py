"""Out-of-distribution detection: whether a text is like a model's training texts, in spelling and in embedding."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.privacy import MIN_DOCUMENT_FREQUENCY, common_terms

FALSE_REJECTION_RATE = 0.02  # the share of in-domain texts that each of the two tests rejects
_NOT_WORDS = re.compile(r"https?://\S*|@\w+|[\W\d_]")


def char_trigrams(text: str) -> list[str]:
    """Return the character trigrams of the text's words, leaving out links, mentions and digits."""
    words = (f" {word} " for word in _NOT_WORDS.sub(" ", text.lower()).split())
    return [word[start : start + 3] for word in words for start in range(len(word) - 2)]


def centre_and_normalise(vectors: NDArray) -> NDArray:
    """Return each row less its mean and scaled to unit length, which is a layer norm up to a constant."""
    centred = vectors - vectors.mean(axis=-1, keepdims=True)
    return centred / np.maximum(1e-12, np.linalg.norm(centred, axis=-1, keepdims=True))


@dataclass(frozen=True)
class Domain:
    """The region of a model's training texts. The fields are the keys of its domain.json."""

    triples: list[str]  # the known character trigrams
    least_known: float  # the least share of a text's trigrams that must be known
    centres: list[list[float]]  # the centroid of each class, if the model has embeddings
    least_cosine: float  # the least cosine similarity to the nearest centroid
    screened: bool = False  # whether each trigram occurs in several different texts, so that they spell no name

    @classmethod
    def fit(cls, texts: Sequence[str], vectors: NDArray | None, classes: NDArray) -> Self:
        """Fit the domain. Its thresholds come from leave-one-out scores, so each text is judged as a new one is."""
        by_text, common = list(filter(None, map(char_trigrams, texts))), common_terms(texts, char_trigrams)
        frequency = Counter(trigram for trigrams in by_text for trigram in set(trigrams))
        # These would still be common without any one of their texts.
        stable = {trigram for trigram in common if frequency[trigram] > MIN_DOCUMENT_FREQUENCY}
        least_known = _threshold([np.mean([trigram in stable for trigram in trigrams]) for trigrams in by_text] or [0])
        if vectors is None:
            return cls(sorted(common), least_known, [], -1, screened=True)
        vectors, members = centre_and_normalise(vectors), classes == np.unique(classes)[:, None]
        sums = members @ vectors
        cosines = [
            (centre_and_normalise(total - vectors * own[:, None]) * vectors).sum(axis=1)
            for total, own in zip(sums, members, strict=True)
        ]
        centres = centre_and_normalise(sums).round(6).tolist()
        return cls(sorted(common), least_known, centres, _threshold(np.max(cosines, axis=0)), screened=True)

    def has_known_spelling(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        """Return a mask that is false for texts without words, for gibberish and for most other languages."""
        known = set(self.triples)
        shares = (np.mean([trigram in known for trigram in each]) if each else -1 for each in map(char_trigrams, texts))
        return np.fromiter(shares, float) >= self.least_known

    def contains(self, texts: Sequence[str], vectors: NDArray | None) -> NDArray[np.bool_]:
        """Return whether each text is in the domain. Without embeddings, its spelling alone decides."""
        if vectors is None or not self.centres:
            return self.has_known_spelling(texts)
        cosines = centre_and_normalise(vectors) @ np.array(self.centres).T
        return self.has_known_spelling(texts) & (cosines.max(axis=1) >= self.least_cosine)


def _threshold(values: ArrayLike) -> float:
    return float(np.quantile(np.asarray(values), FALSE_REJECTION_RATE, method="lower"))
