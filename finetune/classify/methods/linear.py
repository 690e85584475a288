"""The method `tfidf`, which is also every stage's baseline, and the linear models that it shares with `frozen`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from ....core.errors import UserError
from ....core.privacy import DocumentFrequencies, anonymize, sketch, strip_personal
from ....core.stage import Metrics
from ....inference.classifier import Contexts
from ....inference.tfidf import CLASSES_AT_ONCE, FEATURE_SETS, TfidfClassifier, TfidfFeatures, to_documents
from ....tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from ....tasks.task import Floats, LogitAdjustment
from ..examples import Examples
from ..settings import TfidfSettings
from ..training import Estimator

MARGIN_SCALE = 2.5  # turns the SVM's margins, which end at ±1, into logits; it changes no prediction
ABSENT_CLASS_LOGIT = -1e4  # for a class that has no training example

Head = tuple[Floats, Floats]  # a linear layer's weight, of shape [labels, features], and its bias


class TfidfEstimator(Estimator[TfidfSettings]):
    def fit(self, train: Examples, dev: Examples | None) -> Metrics:
        self.classifier = train_tfidf(train, self.settings.cost, self.settings.class_weights)
        return {}

    def logits(self, examples: Examples) -> Floats:
        return self.classifier.logits(examples.texts, examples.contexts)

    def save(self, adjustment: LogitAdjustment) -> None:
        self.classifier.weight *= adjustment.scale
        self.classifier.bias = adjustment(self.classifier.bias)
        self.classifier.save(self.folder)


def train_tfidf(train: Examples, cost: float = 0.1, balanced: bool = True) -> TfidfClassifier:
    features, matrix = _fit_features(tuple(train.texts), tuple(train.contexts or ()))
    if matrix is None:
        raise UserError("The texts to train on need some words.")
    if not np.ptp(train.targets, axis=0).any():
        raise UserError(
            "With one fold or dev held out, all the texts left to train on have the same label. "
            "Label more texts that have the rarer ones."
        )
    if train.task.name == SINGLE_LABEL:
        head = _fit_svm(matrix, train, cost, balanced)
    else:
        head = LINEAR_MODELS[train.task.name](matrix, train, 1 / (2 * cost), balanced)
    return TfidfClassifier(train.task, train.contexts is not None, features, *head)


@lru_cache(maxsize=1)  # the trials of a search, and then the baseline, are trained on the same texts
def _fit_features(texts: tuple[str, ...], contexts: tuple[str | None, ...]) -> tuple[TfidfFeatures, Any]:
    """Return the fitted features and the texts' matrix, which is None if the texts have no n-grams."""
    features = TfidfFeatures(_vocabularies(texts, contexts))
    return features, features.fit_transform(to_documents(texts, contexts)) if features.vocabularies else None


def _vocabularies(texts: Sequence[str], contexts: Contexts) -> dict[str, list[str]]:
    """Return each feature set's n-grams: single characters, and what several texts have outside personal values."""
    documents = to_documents(list(map(anonymize, texts)), [anonymize(context or "") for context in contexts or ()])
    sketches, vocabularies = [sketch(strip_personal(text)) for text in texts], {}
    for name, feature_set in FEATURE_SETS.items():
        support = DocumentFrequencies()
        for document, text in zip(documents, sketches, strict=True):
            support.add(feature_set.analyzer(document), text)
        vocabularies[name] = sorted(support.common | {ngram for ngram in support.sketches if len(ngram) == 1})
    return {name: ngrams for name, ngrams in vocabularies.items() if ngrams}


def _fit_svm(features: Any, train: Examples, cost: float, balanced: bool) -> Head:
    present, sizes = np.unique(train.targets, return_counts=True)
    class_weights = len(train.targets) / (len(present) * sizes) if balanced else np.ones(len(present))
    weight: Any = np.zeros((len(train.labels), features.shape[1]), np.float32)
    bias = np.full(len(train.labels), ABSENT_CLASS_LOGIT)
    # The SVM is one-vs-rest, so the classes outside a block can be merged into one.
    for block in np.array_split(np.arange(len(present)), -(-len(present) // CLASSES_AT_ONCE)):
        classes = present[block]
        svm: Any = LinearSVC(C=cost, class_weight=dict(zip(classes, class_weights[block], strict=True)), random_state=0)
        svm.fit(features, np.where(np.isin(train.targets, classes), train.targets, len(train.labels)))
        # With two classes scikit-learn keeps only the second one's margin.
        scale = MARGIN_SCALE * (np.array([-1.0, 1.0]) if len(present) == 2 else np.ones(len(classes)))
        weight[classes] = scale[:, None] * svm.coef_[: len(classes)]
        bias[classes] = scale * svm.intercept_[: len(classes)]
    return weight, bias


def _fit_binary_relevance(features: Any, train: Examples, penalty: float, balanced: bool) -> Head:
    """Fit a logistic regression for each label. A label that all rows have, or none, keeps its prior."""
    targets = train.targets
    weight, bias = np.zeros((len(train.labels), features.shape[1])), train.task.initial_adjustment(targets).bias
    options = {"class_weight": "balanced" if balanced else None, "solver": "liblinear", "random_state": 0}
    for label in np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0)):
        model: Any = LogisticRegression(C=10 / penalty, **options).fit(features, targets[:, label])
        weight[label], bias[label] = model.coef_[0], model.intercept_[0]
    return weight, bias


def _fit_ridge(features: Any, train: Examples, penalty: float, balanced: bool) -> Head:
    model: Any = Ridge(alpha=penalty).fit(features, train.targets)
    return model.coef_.reshape(1, -1), model.intercept_


# By task. For single-label classification each method has a model of its own.
LINEAR_MODELS = {MULTI_LABEL: _fit_binary_relevance, REGRESSION: _fit_ridge}
