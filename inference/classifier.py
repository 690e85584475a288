"""The interface of a trained model of any task and method, which takes raw texts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ..core.errors import UserError
from ..scoring.domain import Domain
from ..tasks.task import Answer, Floats, Prediction, Task

Contexts = Sequence[str | None] | None


class Classifier(ABC):
    task: Task
    reads_context: bool  # whether it was trained on text pairs; if not, contexts are ignored
    domain: Domain | None = None  # a calibrated model has one, to mark out-of-domain texts
    texts_cut: int = 0  # how many texts it has truncated so far

    @property
    def labels(self) -> list[str]:
        return self.task.labels

    @abstractmethod
    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Any:
        """Return an array of shape [texts, labels]. A tagger returns each text's `WordLogits`."""

    def read(self, texts: Sequence[str], contexts: Contexts = None) -> tuple[Floats, Floats | None]:
        """Return the logits, and the pooled embeddings that they were computed from if the model has any."""
        return self.logits(texts, contexts), None

    def require_contexts(self, contexts: Contexts) -> None:
        """Refuse texts without the contexts that the model needs. An empty context is valid, and None is not."""
        if self.reads_context and (contexts is None or all(context is None for context in contexts)):
            raise UserError("The model was trained with a context beside each text, and these have none. Give them.")

    def answers(self, texts: Sequence[str], contexts: Contexts = None) -> list[Answer]:
        """Return, for each text, the fields that `predict` writes."""
        if not texts:
            return []
        self.require_contexts(contexts)
        if not self.domain:
            return self.task.decode(self.logits(texts, contexts))
        logits, embeddings = self.read(texts, contexts)
        marked = zip(self.task.decode(logits), self.domain.contains(texts, embeddings).tolist(), strict=True)
        return [answer | {"in_domain": known} for answer, known in marked]

    def scores(self, texts: Sequence[str], contexts: Contexts = None) -> list[dict[str, float]]:
        """Return the probability of each label for each text."""
        return [answer["scores"] for answer in self.answers(texts, contexts)]

    def predict(self, texts: Sequence[str], contexts: Contexts = None) -> list[Prediction]:
        return [answer[self.task.field] for answer in self.answers(texts, contexts)]
