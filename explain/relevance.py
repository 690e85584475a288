"""How much each word of one text matters to its prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..core.errors import UserError
from ..inference.classifier import Classifier
from ..scoring.labels import most_probable
from ..tokenizer.words import Word, words_of
from .heads import Head, has_heads
from .reading import Reading, Text, read, texts_for

PAIRS = 5
OMITTED_WORDS = 512  # each costs a pass over the whole text


@dataclass(frozen=True)
class Explanation:
    text: str
    scores: dict[str, float]
    words: list[Word]
    relevance: dict[str, NDArray]  # by method, each word's share of the text's total
    pairs: list[tuple[int, int, float]]  # two words, and the attention between them

    @property
    def label(self) -> str:
        return most_probable(self.scores)

    def to_json(self) -> dict[str, Any]:
        words = [
            {"word": word.text, "start": word.start, "end": word.end}
            | {method: round(float(shares[index]), 6) for method, shares in self.relevance.items()}
            for index, word in enumerate(self.words)
        ]
        pairs = [{"words": [first, second], "attention": round(weight, 6)} for first, second, weight in self.pairs]
        return {"text": self.text, "label": self.label, "scores": self.scores, "words": words, "pairs": pairs}


def explain_text(classifier: Classifier, raw: str, context: str | None = None) -> Explanation:
    classifier.require_contexts([context])
    if not has_heads(classifier):
        return _by_omission(classifier, raw, context)
    [text] = texts_for(classifier, [raw], [context])
    if not text.words:
        raise UserError("The model reads no word in this text.")
    [(_, reading)] = read(classifier.network, [text])
    return explanation(text, reading, classifier.labels)


def explanation(
    text: Text, reading: Reading, labels: Sequence[str], class_heads: Sequence[Sequence[Head]] | None = None
) -> Explanation:
    """`class_heads` has the heads that carry each label. Where those give the words nothing, all heads stand in."""
    carriers = class_heads[int(reading.probabilities.argmax())] if class_heads else []
    relevance = {"attention": reading.received.sum(axis=(0, 1))}
    if class_heads:
        relevance["class_attention"] = _mean_over(carriers, reading.received)
    relevance["gradient"] = reading.gradient
    return Explanation(
        text.raw,
        dict(zip(labels, reading.probabilities.tolist(), strict=True)),
        text.words,
        {method: _shares(values) for method, values in relevance.items()},
        _strongest_pairs(_mean_over(carriers, reading.between)),
    )


def _mean_over(heads: Sequence[Head], by_head: NDArray) -> NDArray:
    chosen = np.array([by_head[head] for head in heads])
    return chosen.mean(axis=0) if chosen.any() else by_head.mean(axis=(0, 1))


def _strongest_pairs(between: NDArray) -> list[tuple[int, int, float]]:
    firsts, seconds = np.triu_indices(len(between), k=1)
    weights = (between[firsts, seconds] + between[seconds, firsts]) / 2
    strongest = np.argsort(-weights, kind="stable")[:PAIRS]
    return [(int(firsts[pair]), int(seconds[pair]), float(weights[pair])) for pair in strongest if weights[pair] > 0]


def _by_omission(classifier: Classifier, raw: str, context: str | None) -> Explanation:
    """What the predicted class's probability loses without each word. A word that speaks against it is below zero."""
    words = words_of(raw)
    if len(words) > OMITTED_WORDS:
        raise UserError(f"This model is explained a word at a time, up to {OMITTED_WORDS}; the text has {len(words)}.")
    shortened = [f"{raw[: word.start]} {raw[word.end :]}".strip() for word in words]
    probabilities = softmax(classifier.logits([raw, *shortened], [context] * (1 + len(words))), axis=1)
    whole, predicted = probabilities[0], probabilities[0].argmax()
    scores = dict(zip(classifier.labels, whole.tolist(), strict=True))
    return Explanation(raw, scores, words, {"omission": _shares(whole[predicted] - probabilities[1:, predicted])}, [])


def _shares(values: NDArray) -> NDArray:
    return values / (np.abs(values).sum() or 1)
