"""A linear classifier on TF-IDF features of word and character n-grams, stored without pickle."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from ..core.files import read_json, write_json
from ..tasks import task_from_config
from ..tasks.task import Task
from ..tokenizer.normalizer import LINK_TO_NEXT_SPACE, TWITTER_MENTION, build_normalizer, build_pre_tokenizer
from .classifier import Classifier, Contexts, Floats
from .formats import CONFIG, TFIDF, WEIGHTS, config_of

VOCABULARIES = "ngrams.json"
CLASSES_AT_ONCE = 64  # scipy and liblinear copy the weights that they work on, at twice the size
MAX_CHARACTERS = 20_000  # bounds the number of n-grams in one text


class Document(NamedTuple):
    """A text as it was typed, its normalised words, and those of its context."""

    raw: str
    words: list[str]
    context: list[str]


class FeatureSet(NamedTuple):
    """One kind of n-gram. Its TF-IDF vector is scaled to the length `weight`."""

    weight: float
    analyzer: Callable[[Document], list[str]]


def _character_analyzer(analyzer: Any, shortest: int) -> Any:
    return CountVectorizer(analyzer=analyzer, ngram_range=(shortest, 5), lowercase=False).build_analyzer()


_WITHIN_WORDS, _AS_TYPED = _character_analyzer("char_wb", 2), _character_analyzer("char", 1)
FEATURE_SETS = {
    "words": FeatureSet(1.0, lambda text: text.words + list(map(" ".join, pairwise(text.words)))),
    "within_words": FeatureSet(1.0, lambda text: _WITHIN_WORDS(" ".join(text.words))),
    # This one sees capitals, stretched letters and hashtags, which normalisation hides.
    "as_typed": FeatureSet(1.0, lambda text: _AS_TYPED(text.raw)),
    "context": FeatureSet(0.5, lambda text: text.context),
    # Whether a word is ironic depends on the topic.
    "words_in_context": FeatureSet(
        0.7, lambda text: [f"{word} {' '.join(text.context)}" for word in text.words if text.context]
    ),
}


def to_documents(texts: Sequence[str], contexts: Contexts) -> list[Document]:
    # A stored model has no tokenizer, so these steps must never change. `as_typed` sees what follows a link.
    clean = build_normalizer(lowercase=True, link=LINK_TO_NEXT_SPACE, mention=TWITTER_MENTION)
    splitter = build_pre_tokenizer()

    def words(text: str | None) -> list[str]:
        return [word for word, _ in splitter.pre_tokenize_str(clean.normalize_str((text or "")[:MAX_CHARACTERS]))]

    pairs = zip(texts, contexts or [None] * len(texts), strict=True)
    return [Document(text[:MAX_CHARACTERS], words(text), words(context)) for text, context in pairs]


class TfidfFeatures:
    """The feature sets side by side, each with a fixed vocabulary and sublinear term frequencies."""

    def __init__(self, vocabularies: dict[str, list[str]]) -> None:
        self.vocabularies, self.vectorizers = vocabularies, dict[str, Any]()
        for name, ngrams in vocabularies.items():
            analyzer: Any = FEATURE_SETS[name].analyzer
            self.vectorizers[name] = TfidfVectorizer(
                analyzer=analyzer, vocabulary=ngrams, lowercase=False, sublinear_tf=True
            )

    def fit_transform(self, documents: list[Document]) -> Any:
        return self._stack(vectorizer.fit_transform(documents) for vectorizer in self.vectorizers.values())

    def transform(self, documents: list[Document]) -> Any:
        return self._stack(vectorizer.transform(documents) for vectorizer in self.vectorizers.values())

    def _stack(self, matrices: Iterable[Any]) -> Any:
        named = zip(self.vectorizers, matrices, strict=True)
        return sparse.hstack([FEATURE_SETS[name].weight * matrix for name, matrix in named], format="csr")


@dataclass
class TfidfClassifier(Classifier):
    task: Task
    reads_context: bool
    features: TfidfFeatures
    weight: Any  # [labels, features]
    bias: Any

    @classmethod
    def load(cls, folder: Path, _device: str | None = None) -> Self:
        config, tensors = config_of(folder), load_file(folder / WEIGHTS)
        features = TfidfFeatures(read_json(folder / VOCABULARIES))
        for name, vectorizer in features.vectorizers.items():
            vectorizer.idf_ = tensors[name]
        return cls(task_from_config(config), config["reads_context"], features, tensors["weight"], tensors["bias"])

    def save(self, folder: Path) -> None:
        config = {"model_type": TFIDF, "labels": self.labels, "reads_context": self.reads_context}
        write_json(folder / CONFIG, config | self.task.config())
        write_json(folder / VOCABULARIES, self.features.vocabularies)
        tensors = {name: vectorizer.idf_ for name, vectorizer in self.features.vectorizers.items()}
        tensors |= {"weight": self.weight, "bias": self.bias}
        save_file({name: np.ascontiguousarray(each, np.float32) for name, each in tensors.items()}, folder / WEIGHTS)

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        features = self.features.transform(to_documents(texts, contexts if self.reads_context else None))
        blocks = np.split(self.weight, range(CLASSES_AT_ONCE, len(self.weight), CLASSES_AT_ONCE))
        return np.hstack([features @ block.T for block in blocks]) + self.bias
