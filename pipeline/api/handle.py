"""A handle on a model, through which every function finds, verifies and loads it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import UserError
from ...core.progress import say
from ...corpus.readers import Record
from ...inference.formats import EXPORT, HEAD, TRANSFORMERS, config_of, format_of, role_of
from ...labelling.predictor import require_contexts
from ...tasks import SINGLE_LABEL, TASKS, task_name
from ..hub import PREFIX
from ..run.inputs import model_source
from ..store.integrity import require_intact
from ..store.scores import checked_record, seen_data_at
from ..store.store import CACHE, Store, artifact_at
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

    def __init__(self, name: str, store: Store, device: str | None = None, quiet: bool = False) -> None:
        self.device, self.store = device, store
        self.source = None if name == LEAD else model_source(self.store, name, Path.cwd())
        self.label = self.source.label if self.source else LEAD
        self.stored = self.source.stored if self.source else None
        self._summarizers: dict[str, Summarizer] = {}
        if not quiet:
            say(f"Using {self.label}")
        self.artifact = self.source and (self.stored or artifact_at(self.source.path))
        if self.artifact:
            require_intact(self.store, self.artifact, thoroughly=True)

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

    @property
    def metrics(self) -> dict[str, Any]:
        """The metrics in the manifest of the artifact that it is, or is part of."""
        return checked_record(self.artifact, self.store).get("metrics", {}) if self.artifact else {}

    def require_single_label(self, purpose: str) -> None:
        """Refuse any other task. `purpose` names the command in the message."""
        if self.task != SINGLE_LABEL:
            raise UserError(f"{purpose} takes a single-label classifier, and {self.label} is a {self.task} model.")

    def validation_set(self, purpose: str, records: list[Record]) -> "ValidationSet":
        """Return the held-out rows of a model that gives each text one answer, if it can read `records`."""
        if TASKS[self.task].per_token:
            raise UserError(
                f"{purpose} takes a model that labels whole texts, and {self.label} is a {self.task} model."
            )
        require_contexts(self.cached_classifier, records)
        return self.held_out

    @cached_property
    def held_out(self) -> "ValidationSet":
        from ...labelling.validation import ValidationSet

        if held_out := self.seen_data.held_out:
            for artifact in filter(None, map(artifact_at, (held_out.dataset, held_out.predictions))):
                require_intact(self.store, artifact, thoroughly=True)
        return ValidationSet.load(self.seen_data, self.cached_classifier.task)

    @property
    def _classifier_folder(self) -> Path:
        if self.source is None or self.summarizes or self.source.kind not in (None, "classify", "export"):
            raise UserError(f"{self.label} is not a classifier. Name the result of a classify stage.")
        return self.source.path

    @cached_property
    def whole_classifier(self) -> "Classifier":
        """The classifier with all its weights loaded, which keeps nothing."""
        folder = self._classifier_folder
        from ...inference.loading import load_classifier

        return load_classifier(folder, self.device)

    @cached_property
    def classifier(self) -> "Classifier":
        """The classifier. One that only adds a head takes the encoder's vectors from the store, if it has them."""
        # Outside a store nothing shows that the weights still agree with the copy of the head.
        if not (self.artifact and (self._classifier_folder / HEAD).exists()):
            return self.whole_classifier
        from ...inference.cached import LinearProbe

        return LinearProbe(self._classifier_folder, self.device, self.store.root / CACHE)

    @cached_property
    def cached_classifier(self) -> "Classifier":
        """The classifier for commands that read one sheet again and again. Any network keeps its answers."""
        folder = self._classifier_folder
        is_network = format_of(folder) in (TRANSFORMERS, EXPORT) and role_of(folder) == "classifier"
        if not is_network or TASKS[self.task].per_token or (self.artifact and (folder / HEAD).exists()):
            return self.classifier
        from ...inference.cached import CachedClassifier

        return CachedClassifier(folder, self.device, self.store.root / CACHE, self.content)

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
