"""An ensemble of classifiers, which the method `average` stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..tasks import task_from_config
from ..tasks.task import Task
from .classifier import Classifier, Contexts, Floats
from .formats import config_of
from .loading import load_classifier

MEMBERS = "members"  # the sub-folder that holds a numbered copy of each member


@dataclass
class EnsembleClassifier(Classifier):
    """The weighted mean of the members' probabilities or ratings, followed by a bias for each class and a scale."""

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
        members = [load_classifier(folder / MEMBERS / str(each), device) for each in range(len(config["weights"]))]
        return cls(members, task_from_config(config), config["weights"], config["bias"], config["scale"])

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        return self.read(texts, contexts)[0]

    def read(self, texts: Sequence[str], contexts: Contexts = None) -> tuple[Floats, Floats | None]:
        outputs = [member.read(texts, contexts) for member in self.members]
        probabilities = [
            reorder_labels(self.task.probabilities(logits), member.labels, self.labels)
            for member, (logits, _) in zip(self.members, outputs, strict=True)
        ]
        self.texts_cut = max(member.texts_cut for member in self.members)
        embeddings = next((embeddings for _, embeddings in outputs if embeddings is not None), None)
        return (ensemble_logits(self.task, probabilities, self.weights) + self.bias) * self.scale, embeddings


def reorder_labels(probabilities: Floats, labels: list[str], wanted: list[str]) -> Floats:
    """Put the columns, which follow `labels`, in the order of `wanted`. A single column may have any name."""
    return probabilities[:, list(map(labels.index, wanted))] if len(wanted) > 1 else probabilities


def ensemble_logits(task: Task, probabilities: list[Floats], weights: list[float]) -> Floats:
    """Return the logits of the weighted mean of the members' probabilities."""
    return task.to_logits(np.average(probabilities, axis=0, weights=weights))
