"""Classifiers that keep what they compute, and load their network only when they meet a new text."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .. import __version__
from ..core.files import read_json
from ..scoring.domain import centre_and_normalise
from ..tasks import task_from_config
from .classifier import Classifier, Contexts, Floats
from .formats import HEAD, config_of
from .loading import load_classifier, load_domain
from .vector_cache import VectorCache

if TYPE_CHECKING:
    from .neural import Embedder


class CachedClassifier(Classifier):
    """A network that gives each text one answer. Its logits and embeddings are kept under `content`, its hash."""

    def __init__(self, folder: Path, device: str | None, cache: Path, content: str) -> None:
        config = config_of(folder)
        self.folder, self.device, self.cache = folder, device, VectorCache(cache, f"{__version__} {content}")
        self.task, self.reads_context = task_from_config(config), config.get("reads_context", False)
        self.domain = load_domain(folder)

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        return self.read(texts, contexts)[0]

    def read(self, texts: Sequence[str], contexts: Contexts = None) -> tuple[Floats, Floats | None]:
        if not texts:
            return np.zeros((0, len(self.labels))), None
        rows = self.cache.vectors(texts, contexts if self.reads_context else None, self._compute)
        return self._decode(rows.astype(np.float64))

    @cached_property
    def _network(self) -> Classifier:
        return load_classifier(self.folder, self.device)

    def _compute(self, texts: Sequence[str], contexts: Contexts) -> NDArray:
        logits, embeddings = self._network.read(texts, contexts)
        self.texts_cut = self._network.texts_cut
        return logits if embeddings is None else np.hstack([logits, embeddings])

    def _decode(self, rows: Floats) -> tuple[Floats, Floats | None]:
        logits, embeddings = np.hsplit(rows, [len(self.labels)])
        return logits, embeddings if embeddings.size else None


class LinearProbe(CachedClassifier):
    """A linear head on a frozen encoder. It shares its vectors with every other head on that encoder."""

    def __init__(self, folder: Path, device: str | None, cache: Path) -> None:
        head = read_json(folder / HEAD)
        super().__init__(folder, device, cache, "")
        self.cache = VectorCache(cache, head["encoder"])
        self.weight, self.bias = np.array(head["weight"]), np.array(head["bias"])

    @cached_property
    def _embedder(self) -> "Embedder":
        from .neural import Embedder

        return Embedder(self.folder, self.device)

    def _compute(self, texts: Sequence[str], contexts: Contexts) -> NDArray:
        return self._embedder.embed_and_mark_cut(texts, contexts)

    def _decode(self, rows: Floats) -> tuple[Floats, Floats | None]:
        self.texts_cut += int(rows[:, -1].sum())
        embeddings = centre_and_normalise(rows[:, :-1])
        return embeddings @ self.weight.T + self.bias, embeddings
