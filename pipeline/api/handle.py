"""A handle on a model, through which every function finds, verifies and loads it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import UserError
from ...core.progress import say
from ...corpus.readers import Record
from ...inference.formats import config_of, role_of
from ...labelling.predictor import require_contexts
from ...tasks import SINGLE_LABEL, task_name
from ..hub import PREFIX
from ..run.inputs import model_source
from ..store.integrity import require_intact
from ..store.scores import seen_data_at
from ..store.store import Store, artifact_at
from .arguments import Language

if TYPE_CHECKING:
    from ...finetune.contamination import SeenData
    from ...inference.classifier import Classifier
    from ...inference.loading import SupportsEmbed
    from ...inference.summarizers.base import Summarizer
    from ...labelling.validation import ValidationSet

LEAD = "lead"


class ModelHandle:
    """A MODEL, found and verified at once, whose weights are loaded on first use.

    It is a REF, a folder, a hub model, or the `lead` baseline, which has no `source`.
    """

    def __init__(self, name: str, store: Store, device: str | None = None) -> None:
        self.device, self.store = device, store
        self.source = None if name == LEAD else model_source(self.store, name, Path.cwd())
        self.label = self.source.label if self.source else LEAD
        self.stored = self.source.stored if self.source else None
        self._summarizers: dict[str, Summarizer] = {}
        say(f"Using {self.label}")
        if self.source and (artifact := self.stored or artifact_at(self.source.path)):
            require_intact(self.store, artifact, thoroughly=True)

    @property
    def name(self) -> str:
        """A MODEL that names this very version, from any working folder."""
        if self.source is None or self.stored:
            return self.label
        if hub := self.source.record.get("hub"):
            return f"{PREFIX}{hub.partition('@')[0]}@{self.source.record['commit']}"
        return str(self.source.path)

    @property
    def content(self) -> str:
        """The hash of the model's files."""
        return self.source.record["content"] if self.source else LEAD

    @cached_property
    def seen_data(self) -> "SeenData":
        """The labelled rows that the model was trained or selected on, as far as a store records them."""
        from ...finetune.contamination import SeenData

        return seen_data_at(self.source.path, self.store) if self.source else SeenData()

    @property
    def summarizes(self) -> bool:
        return self.source is None or role_of(self.source.path) == "summarizer"

    @property
    def task(self) -> str:
        return task_name(config_of(self.source.path) if self.source else {})

    def single_label_classifier(self, purpose: str) -> "Classifier":
        """Return the classifier, and refuse any other task. `purpose` names the command in the message."""
        if self.task != SINGLE_LABEL:
            raise UserError(f"{purpose} takes a single-label classifier, and {self.label} is a {self.task} model.")
        return self.classifier

    def validation_set(self, purpose: str, records: list[Record]) -> "ValidationSet":
        """Return the held-out rows of a single-label classifier, having checked that it can read `records`."""
        from ...labelling.validation import ValidationSet

        require_contexts(self.single_label_classifier(purpose), records)
        if held_out := self.seen_data.held_out:
            for artifact in filter(None, map(artifact_at, (held_out.dataset, held_out.predictions))):
                require_intact(self.store, artifact, thoroughly=True)
        return ValidationSet.load(self.seen_data, self.classifier.labels)

    @cached_property
    def classifier(self) -> "Classifier":
        if self.source is None or self.summarizes or self.source.kind not in (None, "classify", "export"):
            raise UserError(f"{self.label} is not a classifier. Name the result of a classify stage.")
        from ...inference.loading import load_classifier

        return load_classifier(self.source.path, self.device)

    def summarizer(self, language: Language = "es") -> "Summarizer":
        """Return the summarizer. `language` is used only if the model does not state its own."""
        if self.source is None:
            from ...inference.summarizers.base import Lead

            return Lead(language)
        if not self.summarizes:
            raise UserError(f"{self.label} is not a summarizer. Name the result of a summarize stage, or lead.")
        from ...inference.summarizers.loading import load_summarizer

        if language not in self._summarizers:
            self._summarizers[language] = load_summarizer(self.source.path, self.device, language)
        return self._summarizers[language]

    @cached_property
    def embedder(self) -> "SupportsEmbed":
        if self.source is None or role_of(self.source.path) is None:
            raise UserError(f"{self.label} has no encoder. Name a pretrained one, or a classifier fine-tuned from one.")
        from ...inference.loading import load_embedder

        return load_embedder(self.source.path, self.device)
