"""Several classifiers as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..tasks import task_of
from ..tasks.task import Task
from .classifier import Classifier, Contexts, Floats
from .formats import config_of
from .loading import load_classifier


@dataclass
class AverageClassifier(Classifier):
    """The weighted mean of its members' probabilities or values, and then a bias for each class and a scale."""

    members: list[Classifier]
    task: Task
    weights: list[float]
    bias: list[float]
    scale: float

    def __post_init__(self) -> None:
        self.reads_context = any(member.reads_context for member in self.members)

    @classmethod
    def load(cls, folder: Path, device: str | None = None) -> Self:
        config = config_of(folder)
        members = [load_classifier(folder / "members" / str(each), device) for each in range(len(config["weights"]))]
        return cls(members, task_of(config), config["weights"], config["bias"], config["scale"])

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        return self.read(texts, contexts)[0]

    def read(self, texts: Sequence[str], contexts: Contexts = None) -> tuple[Floats, Floats | None]:
        readings = [member.read(texts, contexts) for member in self.members]
        opinions = [
            in_order(self.task.opinions(logits), member.labels, self.labels)
            for member, (logits, _) in zip(self.members, readings, strict=True)
        ]
        self.texts_cut = max(member.texts_cut for member in self.members)
        vectors = next((vectors for _, vectors in readings if vectors is not None), None)
        return (mixed(self.task, opinions, self.weights) + self.bias) * self.scale, vectors


def in_order(opinions: Floats, theirs: list[str], ours: list[str]) -> Floats:
    """A single output needs no name."""
    return opinions[:, list(map(theirs.index, ours))] if ours[1:] else opinions


def mixed(task: Task, opinions: list[Floats], weights: list[float]) -> Floats:
    """As logits."""
    return task.logits_of(np.average(opinions, axis=0, weights=weights))
