"""The rows that the stage reads. They come from dev, so test labels choose nothing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from ..core.keyed import keyed
from ..finetune.exposure import Exposure
from ..finetune.splits import load_splits, rows_of, task_of_dataset
from ..inference.neural import NeuralClassifier
from .reading import Text, texts_for
from .settings import ExplainSettings


@dataclass(frozen=True)
class Sample:
    """In an order of which every beginning is itself a sample, in proportion to the labels."""

    ids: list[str]
    texts: list[Text]
    truth: NDArray[np.int64]
    available: int


def sample_of(settings: ExplainSettings, classifier: NeuralClassifier, exposure: Exposure) -> Sample:
    if (task := task_of_dataset(settings.data)) != classifier.task.name:
        raise UserError(f"data: its task is {task}, and the classifier's is {classifier.task.name}.")
    dev = load_splits(settings.data, "label")["dev"]
    if not (unseen := np.flatnonzero(~exposure.has_learnt(dev["text"])).tolist()):
        raise UserError(
            "classifier: it has learnt every dev text of data, so its scores on them would be inflated. "
            "Name one that was trained without refit or folds, or a dataset with other dev texts."
        )
    dev = rows_of(dev | {"id": [each or str(row) for row, each in enumerate(dev["id"], 1)]}, unseen)
    if strangers := sorted(set(dev["label"]) - set(classifier.labels)):
        raise UserError(f"data: the labels {strangers} are not among the classifier's {classifier.labels}.")
    truth = np.array(list(map(classifier.labels.index, dev["label"])))
    rows = _interleaved(truth, settings.seed)[: settings.rows]
    contexts = [dev["context"][row] for row in rows] if "context" in dev else None
    texts = texts_for(classifier, [dev["text"][row] or "" for row in rows], contexts)
    if not (worded := {row: text for row, text in zip(rows, texts, strict=True) if text.words}):
        raise UserError("data: the classifier reads no word in the sampled dev texts.")
    ids = [dev["id"][row] for row in worded]
    return Sample(ids, list(worded.values()), truth[list(worded)], len(truth))


def _interleaved(truth: NDArray, seed: int) -> list[int]:
    shuffled, places = np.argsort(keyed(seed, np.arange(len(truth)))), np.zeros(len(truth))
    for label in np.unique(truth):
        members = shuffled[truth[shuffled] == label]
        places[members] = np.arange(len(members)) / len(members)
    return np.argsort(places, kind="stable").tolist()
