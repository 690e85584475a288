"""A trained classifier of any method: raw texts in, probabilities out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..core.errors import UserError
from ..core.progress import warn
from .formats import AVERAGE, TFIDF, config_of, model_type, role_of

Contexts = Sequence[str | None] | None
Floats = NDArray[np.float64]


class Classifier(ABC):
    labels: list[str]
    reads_context: bool  # whether it was trained with a second text; if not, any is ignored
    texts_cut: int = 0
    warned: bool = False

    @abstractmethod
    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        """[texts, labels]."""

    def scores(self, texts: Sequence[str], contexts: Contexts = None) -> list[dict[str, float]]:
        """For each text, the probability of each label."""
        if self.reads_context and not any(contexts or []) and not self.warned:
            warn("this classifier was trained with a second text, and these have none. Add a topic or context column.")
            self.warned = True
        rows = softmax(self.logits(texts, contexts), axis=1).tolist() if texts else []
        return [dict(zip(self.labels, row, strict=True)) for row in rows]

    def predict(self, texts: Sequence[str], contexts: Contexts = None) -> list[str]:
        return [max(scores, key=scores.__getitem__) for scores in self.scores(texts, contexts)]


class AverageClassifier(Classifier):
    """The weighted mean of its members' probabilities, and then a bias for each class."""

    def __init__(self, folder: Path, device: str | None) -> None:
        config = config_of(folder)
        self.weights, self.bias = config["weights"], np.array(config["bias"])
        self.members = [load_classifier(folder / "members" / str(each), device) for each in range(len(self.weights))]
        self.labels, self.reads_context = config["labels"], any(member.reads_context for member in self.members)

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        opinions = [
            softmax(member.logits(texts, contexts), axis=1)[:, list(map(member.labels.index, self.labels))]
            for member in self.members
        ]
        self.texts_cut = max(member.texts_cut for member in self.members)
        return np.log(np.average(opinions, axis=0, weights=self.weights) + 1e-30) + self.bias


def load_classifier(folder: Path, device: str | None = None) -> Classifier:
    """Imports only what the method needs."""
    if role_of(folder) != "classifier":
        raise UserError(f"{folder} is not a classifier. Fine-tune it with a classify stage first.")
    if model_type(folder) == AVERAGE:
        return AverageClassifier(folder, device)
    if model_type(folder) == TFIDF:
        from .tfidf import TfidfClassifier

        return TfidfClassifier.load(folder)
    from .neural import NeuralClassifier

    return NeuralClassifier(folder, device)
