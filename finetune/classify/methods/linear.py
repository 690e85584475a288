"""The method `tfidf`, which is also every run's baseline."""

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

from ....core.errors import UserError
from ....core.privacy import Support, anonymous, impersonal, sketch
from ....inference.tfidf import CLASSES_AT_ONCE, VIEWS, TfidfClassifier, read, weighted
from ....tasks.single_label import SingleLabel
from ..examples import Examples

# Turns the SVM's margins, which end at ±1, into logits. It changes no prediction.
SHARPNESS = 2.5
NEVER = -1e4


def train_tfidf(train: Examples, cost: float = 0.1, balanced: bool = True) -> TfidfClassifier:
    documents = read(train.texts, train.contexts)
    counts, vocabularies, idf = {}, {}, {}
    for view, ngrams in _common_ngrams(train).items():
        analyzer: Any = VIEWS[view][1]
        counter: Any = CountVectorizer(analyzer=analyzer, vocabulary=ngrams)
        counts[view], vocabularies[view] = counter.transform(documents), ngrams
        idf[view] = 1 + np.log((1 + len(documents)) / (1 + counts[view].getnnz(axis=0)))
    if not counts or not np.ptp(train.targets, axis=0).any():
        raise UserError("The texts to train on need some words, and at least two different labels.")
    features = weighted(counts, idf)
    if isinstance(train.task, SingleLabel):
        weight, bias = _svm(features, train, cost, balanced)
    else:
        weight, bias = train.task.linear(features, train.targets, 1 / (2 * cost), balanced)
    return TfidfClassifier(
        train.task, train.contexts is not None, vocabularies, {"weight": weight, "bias": bias, **idf}
    )


def _common_ngrams(train: Examples) -> dict[str, list[str]]:
    """By view, the single characters and what several different texts have, outside their personal values."""
    contexts = train.contexts and [anonymous(context or "") for context in train.contexts]
    documents = read(list(map(anonymous, train.texts)), contexts)
    sketches, ngrams = [sketch(impersonal(text)) for text in train.texts], {}
    for view, (_, features) in VIEWS.items():
        support = Support()
        for document, text in zip(documents, sketches, strict=True):
            support.add(features(document), text)
        ngrams[view] = sorted(support.common | {ngram for ngram in support.sketches if len(ngram) == 1})
    return {view: found for view, found in ngrams.items() if found}


def _svm(features: Any, train: Examples, cost: float, balanced: bool) -> tuple[Any, Any]:
    present, sizes = np.unique(train.targets, return_counts=True)
    worth = len(train.targets) / (len(present) * sizes) if balanced else np.ones(len(present))
    weight, bias = np.zeros((len(train.labels), features.shape[1]), np.float32), np.full(len(train.labels), NEVER)
    # Each class is set against all the rest, so those outside a block may as well be one.
    for block in np.array_split(np.arange(len(present)), -(-len(present) // CLASSES_AT_ONCE)):
        classes = present[block]
        svm: Any = LinearSVC(C=cost, class_weight=dict(zip(classes, worth[block], strict=True)), random_state=0)
        svm.fit(features, np.where(np.isin(train.targets, classes), train.targets, len(train.labels)))
        # With two classes the library keeps only the second one's margin.
        scale = SHARPNESS * (np.array([-1.0, 1.0]) if len(present) == 2 else np.ones(len(classes)))
        weight[classes] = scale[:, None] * svm.coef_[: len(classes)]
        bias[classes] = scale * svm.intercept_[: len(classes)]
    return weight, bias
