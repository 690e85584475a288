"""The methods `frozen` and `prototypes`: an encoder reads each text once, and the rest is arithmetic on its vectors."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from ....inference.classifier import Contexts, Floats
from ....inference.embedder import Embedder
from ....scoring.domain import unit
from ....tasks.single_label import SingleLabel
from .linear import NEVER
from .mean_head import save_with_head
from .training import Run, Trained

SHARPNESS = 15  # turns closeness into logits; it changes no prediction
RADIUS = 1.0  # how far from the origin of hyperbolic space the vectors lie

Head = tuple[Floats, Floats]  # a weight and a bias for each class


class Vectors:
    def __init__(self, encoder: str, conventions: str, max_length: int, device: str) -> None:
        self.embedder = Embedder(Path(encoder), device, conventions, max_length)
        self.known: dict[tuple[str, str | None], Floats] = {}

    def __call__(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        pairs = list(zip(texts, contexts or [None] * len(texts), strict=True))
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in self.known]:
            self.known |= zip(new, unit(self.embedder.embed(*zip(*new, strict=True))), strict=True)
        return np.array([self.known[pair] for pair in pairs], np.float64).reshape(-1, self.embedder.width)


shared_vectors = lru_cache(maxsize=1)(Vectors)  # by every fold and trial


def frozen(run: Run) -> Trained:
    def fit(vectors: Floats, members: Floats) -> Head:
        if len(members) == 1:
            return np.zeros((1, vectors.shape[1])), np.zeros(1)
        if run.settings.class_weights:
            members = members * members.sum() / (len(members) * members.sum(axis=1, keepdims=True))
        model: Any = LogisticRegression(C=1 / run.settings.penalty, max_iter=1000, tol=1e-6)
        model.fit(vectors, members.argmax(axis=0), members.sum(axis=0))
        # With two classes the library keeps only the second one's logit.
        sides = np.array([[-0.5], [0.5]]) if len(members) == 2 else np.eye(len(members))
        return sides @ model.coef_, sides @ model.intercept_

    if isinstance(task := run.train.task, SingleLabel):
        return _for_classes(run, fit)
    settings, vectors = run.settings, _vectors_for(run)(run.train.texts, run.train.contexts)
    return _under_head(run, *task.linear(vectors, run.train.targets, settings.penalty, settings.class_weights))


def prototypes(run: Run) -> Trained:
    def fit(vectors: Floats, members: Floats) -> Head:
        weight, bias = DISTANCES[run.settings.distance](members @ vectors / members.sum(axis=1, keepdims=True))
        return SHARPNESS * weight, SHARPNESS * bias

    return _for_classes(run, fit)


def _hyperbolic(means: Floats) -> Head:
    """The Lorentz product with each class's Einstein midpoint, which is minus the cosh of the distance to it."""
    time, space = np.cosh(RADIUS), np.sinh(RADIUS)
    lengths = np.sqrt(time**2 - space**2 * (means**2).sum(axis=1))
    return space**2 * means / lengths[:, None], -(time**2) / lengths


# From the classes' means. All vectors have one length, so the closeness to a point is linear in each geometry.
DISTANCES: dict[str, Callable[[Floats], Head]] = {
    "cosine": lambda means: (unit(means), np.zeros(len(means))),
    "euclidean": lambda means: (means, -(means**2).sum(axis=1) / 2),
    "hyperbolic": _hyperbolic,
}


def _vectors_for(run: Run) -> Vectors:
    settings = run.settings
    return shared_vectors(settings.encoder, settings.conventions, settings.max_length, str(run.hardware.device))


def _for_classes(run: Run, fit: Callable[[Floats, Floats], Head]) -> Trained:
    """`fit` takes the vectors, and how much each counts in each class that has any: [classes, vectors]."""
    settings, train, labels = run.settings, run.train, run.train.labels
    vectors_of = _vectors_for(run)
    described = [unit(vectors_of(phrases).mean(axis=0)) for phrases in settings.phrases.values()]
    vectors = np.vstack([vectors_of(train.texts, train.contexts), *described])
    classes = np.array([*train.targets, *map(labels.index, settings.phrases)])
    counts = np.array([1.0] * len(train.texts) + [settings.phrase_weight] * len(described))
    weight, bias, met = np.zeros((len(labels), vectors.shape[1])), np.full(len(labels), NEVER), np.unique(classes)
    weight[met], bias[met] = fit(vectors, (classes == met[:, None]) * counts)
    return _under_head(run, weight, bias)


def _under_head(run: Run, weight: Floats, bias: Floats) -> Trained:
    train, vectors_of = run.train, _vectors_for(run)
    embedder = vectors_of.embedder

    def save(shift: Floats, scale: float) -> None:
        save_with_head(run, embedder, scale * weight, scale * (bias + shift))

    _, texts_cut = embedder.encoder.sequences(train.texts, embedder.max_length, train.contexts)
    return Trained(
        lambda: vectors_of(run.dev.texts, run.dev.contexts) @ weight.T + bias, save, {"texts_cut": texts_cut}
    )
