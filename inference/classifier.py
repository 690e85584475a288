"""A trained model of any task and method: raw texts in, answers out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ..core.errors import UserError
from ..scoring.domain import Domain
from ..scoring.labels import Scores
from ..tasks.task import Answer, Floats, Prediction, Task

Contexts = Sequence[str | None] | None


class Classifier(ABC):
    task: Task
    reads_context: bool  # whether it was trained with a second text; if not, any is ignored
    domain: Domain | None = None  # if it is calibrated
    texts_cut: int = 0

    @property
    def labels(self) -> list[str]:
        return self.task.labels

    @abstractmethod
    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Any:
        """[texts, labels], or from a tagger each text's `Words`."""

    def read(self, texts: Sequence[str], contexts: Contexts = None) -> tuple[Floats, Floats | None]:
        """The logits, and the vector of each text that they were computed from, if there is such a thing."""
        return self.logits(texts, contexts), None

    def require_contexts(self, contexts: Contexts) -> None:
        """An empty context says that the text has none, as a tweet that answers no other."""
        if self.reads_context and (contexts is None or all(context is None for context in contexts)):
            raise UserError("The model was trained with a context beside each text, and these have none. Give them.")

    def answers(self, texts: Sequence[str], contexts: Contexts = None) -> list[Answer]:
        if not texts:
            return []
        self.require_contexts(contexts)
        if not self.domain:
            return self.task.answers(self.logits(texts, contexts))
        logits, vectors = self.read(texts, contexts)
        marked = zip(self.task.answers(logits), self.domain.holds(texts, vectors).tolist(), strict=True)
        return [answer | {"in_domain": known} for answer, known in marked]

    def scores(self, texts: Sequence[str], contexts: Contexts = None) -> list[Scores]:
        """For each text, the probability of each label."""
        return [answer["scores"] for answer in self.answers(texts, contexts)]

    def predict(self, texts: Sequence[str], contexts: Contexts = None) -> list[Prediction]:
        return [answer[self.task.field] for answer in self.answers(texts, contexts)]
