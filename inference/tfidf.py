"""A linear classifier on word and character n-grams, stored without pickle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from ..core.files import read_json, write_json
from ..tasks import task_of
from ..tasks.task import Task
from ..tokenizer.normalise import LINK_TO_NEXT_SPACE, normaliser, word_splitter
from .classifier import Classifier, Contexts, Floats
from .formats import CONFIG, TFIDF, WEIGHTS, config_of

VOCABULARIES = "ngrams.json"
CLASSES_AT_ONCE = 64  # the libraries copy the weights that they work on, at twice the size
LONGEST_TEXT = 20_000  # characters; bounds the n-grams of one text


@dataclass(frozen=True)
class Text:
    raw: str
    words: list[str]
    context: list[str]


def _characters(analyzer: Any, shortest: int) -> Any:
    return CountVectorizer(analyzer=analyzer, ngram_range=(shortest, 5), lowercase=False).build_analyzer()


_WITHIN_WORDS, _AS_TYPED = _characters("char_wb", 2), _characters("char", 1)
# Each view of a text: its weight, and its features.
VIEWS: dict[str, tuple[float, Callable[[Text], list[str]]]] = {
    "words": (1.0, lambda text: text.words + list(map(" ".join, pairwise(text.words)))),
    "within_words": (1.0, lambda text: _WITHIN_WORDS(" ".join(text.words))),
    # Capitals, stretched letters and hashtags, which normalisation hides.
    "as_typed": (1.0, lambda text: _AS_TYPED(text.raw)),
    "context": (0.5, lambda text: text.context),
    # What is ironic to say depends on the topic.
    "words_in_context": (0.7, lambda text: [f"{word} {' '.join(text.context)}" for word in text.words if text.context]),
}


def read(texts: Sequence[str], contexts: Contexts) -> list[Text]:
    # No tokenizer is stored, so these steps cannot change. What follows a link is in the view `as_typed`.
    clean, splitter = normaliser(lowercase=True, link=LINK_TO_NEXT_SPACE), word_splitter()

    def words(text: str | None) -> list[str]:
        return [word for word, _ in splitter.pre_tokenize_str(clean.normalize_str((text or "")[:LONGEST_TEXT]))]

    pairs = zip(texts, contexts or [None] * len(texts), strict=True)
    return [Text(text[:LONGEST_TEXT], words(text), words(context)) for text, context in pairs]


def weighted(counts: dict[str, Any], idf: dict[str, Any]) -> Any:
    """Sublinear TF-IDF, with each view scaled to its weight."""
    views = []
    for view, matrix in counts.items():
        matrix = matrix.astype(np.float64)
        matrix.data = (1 + np.log(matrix.data)) * idf[view][matrix.indices]
        unit: Any = normalize(matrix)
        views.append(VIEWS[view][0] * unit)
    return sparse.hstack(views, format="csr")


@dataclass
class TfidfClassifier(Classifier):
    task: Task
    reads_context: bool
    vocabularies: dict[str, list[str]]
    tensors: dict[str, Any]  # "weight", "bias", and each view's inverse document frequencies

    def __post_init__(self) -> None:
        self.counters = {
            view: CountVectorizer(analyzer=VIEWS[view][1], vocabulary=features)  # pyright: ignore[reportArgumentType]
            for view, features in self.vocabularies.items()
        }

    @classmethod
    def load(cls, folder: Path, _device: str | None = None) -> Self:
        config = config_of(folder)
        return cls(
            task_of(config), config["reads_context"], read_json(folder / VOCABULARIES), load_file(folder / WEIGHTS)
        )

    def save(self, folder: Path) -> None:
        config = {"model_type": TFIDF, "labels": self.labels, "reads_context": self.reads_context}
        write_json(folder / CONFIG, config | self.task.config())
        write_json(folder / VOCABULARIES, self.vocabularies)
        save_file(
            {name: np.ascontiguousarray(each, np.float32) for name, each in self.tensors.items()}, folder / WEIGHTS
        )

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        documents = read(texts, contexts if self.reads_context else None)
        counts = {view: counter.transform(documents) for view, counter in self.counters.items()}
        features, weight = weighted(counts, self.tensors), self.tensors["weight"]
        blocks = np.split(weight, range(CLASSES_AT_ONCE, len(weight), CLASSES_AT_ONCE))
        return np.hstack([features @ block.T for block in blocks]) + self.tensors["bias"]
