"""The rows that the stage reads. They come from dev, so test labels choose nothing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from ..core.keyed import keyed
from ..finetune.splits import load_splits, task_of_dataset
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


def sample_of(settings: ExplainSettings, classifier: NeuralClassifier) -> Sample:
    if (task := task_of_dataset(settings.data)) != classifier.task.name:
        raise UserError(f"data: its task is {task}, and the classifier's is {classifier.task.name}.")
    dev = load_splits(settings.data, "label")["dev"]
    if strangers := sorted(set(dev["label"]) - set(classifier.labels)):
        raise UserError(f"data: the labels {strangers} are not among the classifier's {classifier.labels}.")
    truth = np.array(list(map(classifier.labels.index, dev["label"])))
    rows = _interleaved(truth, settings.seed)[: settings.rows]
    contexts = [dev["context"][row] for row in rows] if "context" in dev else None
    texts = texts_for(classifier, [dev["text"][row] or "" for row in rows], contexts)
    if not (worded := {row: text for row, text in zip(rows, texts, strict=True) if text.words}):
        raise UserError("data: the classifier reads no word in the sampled dev texts.")
    ids = [dev["id"][row] or str(row + 1) for row in worded]
    return Sample(ids, list(worded.values()), truth[list(worded)], len(truth))


def _interleaved(truth: NDArray, seed: int) -> list[int]:
    shuffled, places = np.argsort(keyed(seed, np.arange(len(truth)))), np.zeros(len(truth))
    for label in np.unique(truth):
        members = shuffled[truth[shuffled] == label]
        places[members] = np.arange(len(members)) / len(members)
    return np.argsort(places, kind="stable").tolist()
