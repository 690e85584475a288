"""The methods that leave a pretrained model as it is.

`frozen` and `prototypes` fit a linear head on its normalised embeddings, and `zero-shot` trains nothing.
"""

import json
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from transformers import PreTrainedModel

from ....core.errors import UserError
from ....core.files import write_json
from ....core.progress import batches_with_progress
from ....core.stage import Metrics
from ....inference.classifier import Contexts
from ....inference.folders import load_config, save_classifier, save_stock, save_tokenizer, split_off_head
from ....inference.formats import CONFIG, HEAD, ZERO_SHOT
from ....inference.networks import classifier_from_encoder, label_maps, load_classifier_model
from ....inference.neural import Embedder, output_layer
from ....inference.vector_cache import Compute, VectorCache
from ....inference.zero_shot import LANGUAGE_MODEL, LanguageModel, ZeroShotClassifier
from ....scoring.domain import centre_and_normalise
from ....tasks import SINGLE_LABEL
from ....tasks.task import Floats, LogitAdjustment, Task
from ...stock_form import NEGLIGIBLE_EPS, has_stock_form, save_stock_form
from ..examples import Examples
from ..settings import EmbeddingSettings, FrozenSettings, PrototypeSettings, ZeroShotSettings
from ..training import Estimator
from .linear import ABSENT_CLASS_LOGIT, LINEAR_MODELS, Head

SIMILARITY_SCALE = 15  # turns similarities into logits; it changes no prediction
RADIUS = 1.0  # the distance of the embeddings from the origin of hyperbolic space

SettingsT = TypeVar("SettingsT", bound=EmbeddingSettings)


class CachedEmbedder:
    """Returns embeddings of unit length. It computes each only once, and with a `cache` folder once for all runs."""

    def __init__(self, encoder: str, conventions: str, max_length: int, device: str, cache: Path | None) -> None:
        self.embedder = Embedder(Path(encoder), device, conventions, max_length)
        self.fingerprint = self.embedder.fingerprint()
        self.compute: Compute = self.embedder.embed_and_mark_cut
        if cache:
            self.compute = partial(VectorCache(cache, self.fingerprint).vectors, compute=self.compute)
        self.known: dict[tuple[str, str | None], Floats] = {}

    def __call__(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        pairs = list(zip(texts, contexts or [None] * len(texts), strict=True))
        new = [pair for pair in dict.fromkeys(pairs) if pair not in self.known]
        for batch in batches_with_progress(new, "Embedding"):
            self.known |= zip(batch, centre_and_normalise(self.compute(*zip(*batch, strict=True))[:, :-1]), strict=True)
        return np.array([self.known[pair] for pair in pairs], np.float64).reshape(-1, self.embedder.width)


shared_embedder = lru_cache(maxsize=1)(CachedEmbedder)  # every fold and trial uses the same one


class EmbeddingEstimator(Estimator[SettingsT]):
    @abstractmethod
    def fit_classes(self, embeddings: Floats, memberships: Floats) -> Head:
        """Return a single-label head. `memberships[c, i]` is the sample weight of embedding i in class c."""

    def fit_head(self, train: Examples) -> Head:
        """Return the head for the labelled texts and the phrases. A label's phrases count as one weighted example."""
        settings, labels = self.settings, train.labels
        described = [centre_and_normalise(self.embed(phrases).mean(axis=0)) for phrases in settings.phrases.values()]
        embeddings = np.vstack([self.embed(train.texts, train.contexts), *described])
        classes = np.array([*train.targets, *map(labels.index, settings.phrases)])
        sample_weights = np.array([1.0] * len(train.texts) + [settings.phrase_weight] * len(described))
        weight, bias = np.zeros((len(labels), embeddings.shape[1])), np.full(len(labels), ABSENT_CLASS_LOGIT)
        present = np.unique(classes)
        weight[present], bias[present] = self.fit_classes(embeddings, (classes == present[:, None]) * sample_weights)
        return weight, bias

    def fit(self, train: Examples, dev: Examples | None) -> Metrics:
        settings, device, cache = self.settings, str(self.trainer.hardware.device), self.trainer.context.cache
        self.embed = shared_embedder(settings.encoder, settings.conventions, settings.max_length, device, cache)
        self.task, self.reads_context = train.task, train.contexts is not None
        self.weight, self.bias = self.fit_head(train)
        embedder = self.embed.embedder
        return {"texts_cut": embedder.encoder.sequences(train.texts, embedder.max_length, train.contexts)[1]}

    def logits(self, examples: Examples) -> Floats:
        return self.embed(examples.texts, examples.contexts) @ self.weight.T + self.bias

    @torch.no_grad()
    def save(self, adjustment: LogitAdjustment) -> None:
        """Save the encoder with the head on its normalised mean state, as a stock classifier where that is possible."""
        source, embedder = Path(self.settings.encoder or ""), self.embed.embedder
        if load_config(source).model_type == "modernbert":
            model = _mean_pooled_modernbert(source, self.task)
        else:
            model = classifier_from_encoder(source, self.task.labels, normalised=True, norm_eps=NEGLIGIBLE_EPS)
        model.config.update(self.task.config() | ({"reads_context": True} if self.reads_context else {}))
        # The head was fitted on vectors of length one, and a layer norm gives them the root of their size.
        output_layer(model).weight.copy_(Tensor(adjustment.scale * self.weight / embedder.width**0.5))
        output_layer(model).bias.copy_(Tensor(adjustment(self.bias)))
        if has_stock_form(config := json.loads(model.config.to_json_string())):
            save_stock_form(model.model, config, self.folder)
            save_tokenizer(embedder.tokenizer, embedder.max_length, self.folder)
        else:
            save_classifier(model, embedder.tokenizer, embedder.max_length, self.reads_context, self.folder)
        split_off_head(self.folder)
        head = {"weight": (adjustment.scale * self.weight).tolist(), "bias": adjustment(self.bias).tolist()}
        write_json(self.folder / HEAD, {"encoder": self.embed.fingerprint} | head)


class FrozenEstimator(EmbeddingEstimator[FrozenSettings]):
    """A linear probe: logistic regression, or ridge regression for ratings."""

    def fit_head(self, train: Examples) -> Head:
        if train.task.name == SINGLE_LABEL:
            return super().fit_head(train)
        embeddings = self.embed(train.texts, train.contexts)
        return LINEAR_MODELS[train.task.name](embeddings, train, self.settings.penalty, self.settings.class_weights)

    def fit_classes(self, embeddings: Floats, memberships: Floats) -> Head:
        if (classes := len(memberships)) == 1:
            return np.zeros((1, embeddings.shape[1])), np.zeros(1)
        if self.settings.class_weights:
            memberships = memberships * memberships.sum() / (classes * memberships.sum(axis=1, keepdims=True))
        model: Any = LogisticRegression(C=1 / self.settings.penalty, max_iter=1000, tol=1e-6)
        model.fit(embeddings, memberships.argmax(axis=0), memberships.sum(axis=0))
        # With two classes scikit-learn keeps only the second one's logit.
        to_classes = np.array([[-0.5], [0.5]]) if classes == 2 else np.eye(classes)
        return to_classes @ model.coef_, to_classes @ model.intercept_


class PrototypeEstimator(EmbeddingEstimator[PrototypeSettings]):
    """A nearest-centroid classifier."""

    def fit_classes(self, embeddings: Floats, memberships: Floats) -> Head:
        centroids = memberships @ embeddings / memberships.sum(axis=1, keepdims=True)
        weight, bias = DISTANCES[self.settings.distance](centroids)
        return SIMILARITY_SCALE * weight, SIMILARITY_SCALE * bias


class ZeroShotEstimator(Estimator[ZeroShotSettings]):
    """Stores a language model with each label's phrases."""

    def fit(self, train: Examples, dev: Examples | None) -> Metrics:
        settings, self.task = self.settings, train.task
        if undescribed := [label for label in train.labels if label not in settings.phrases]:
            raise UserError(f"phrases: zero-shot needs one for every label, and '{undescribed[0]}' has none.")
        self.model = LanguageModel(Path(settings.encoder or ""), str(self.trainer.hardware.device), settings.max_length)
        return {}

    def logits(self, examples: Examples) -> Floats:
        return ZeroShotClassifier(self.model, self.task, self.settings.phrases).logits(examples.texts)

    def save(self, adjustment: LogitAdjustment) -> None:
        save_stock(self.model.model, self.folder / LANGUAGE_MODEL)
        save_tokenizer(self.model.tokenizer, self.model.max_length, self.folder / LANGUAGE_MODEL)
        config = {"model_type": ZERO_SHOT, "labels": self.task.labels, "phrases": self.settings.phrases}
        config |= {"max_length": self.model.max_length, "bias": adjustment.bias.tolist(), "scale": adjustment.scale}
        write_json(self.folder / CONFIG, config | self.task.config())


def _hyperbolic(centroids: Floats) -> Head:
    """Return the Lorentz product with each class's Einstein midpoint, which is minus the cosh of the distance."""
    time, space = np.cosh(RADIUS), np.sinh(RADIUS)
    lengths = np.sqrt(time**2 - space**2 * (centroids**2).sum(axis=1))
    return space**2 * centroids / lengths[:, None], -(time**2) / lengths


# All embeddings have the same length, so in each geometry the nearest centroid is found by a linear head.
DISTANCES: dict[str, Callable[[Floats], Head]] = {
    "cosine": lambda centroids: (centre_and_normalise(centroids), np.zeros(len(centroids))),
    "euclidean": lambda centroids: (centroids, -(centroids**2).sum(axis=1) / 2),
    "hyperbolic": _hyperbolic,
}


def _mean_pooled_modernbert(folder: Path, task: Task) -> PreTrainedModel:
    """Return a stock ModernBERT whose head takes the mean and a layer norm, with an identity between the two."""
    config = load_config(folder)
    config.update(label_maps(task.labels) | task.config())
    model: Any = load_classifier_model(folder, config, fresh_head=True)
    model.config.update({"classifier_pooling": "mean", "classifier_activation": "linear"})
    for name, parameter in model.head.named_parameters():
        parameter.fill_(name == "norm.weight")
    model.head.dense.weight.fill_diagonal_(1)
    return model
