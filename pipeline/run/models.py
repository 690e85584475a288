"""A MODEL named on the command line, found quickly and loaded only when needed."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import UserError
from ...core.progress import say
from ...inference.formats import config_of, role_of
from ...tasks import SINGLE_LABEL, task_name
from ..store.integrity import require_intact
from ..store.scores import exposure_at
from ..store.store import Store, artifact_at
from .inputs import model_source

if TYPE_CHECKING:
    from ...finetune.exposure import Exposure
    from ...inference.classifier import Classifier
    from ...inference.loading import Embeds
    from ...inference.selection import Summarizing
    from ...tokenizer.documents import Language

LEAD = "lead"


class Model:
    def __init__(self, name: str, store: Path | None, device: str | None = None) -> None:
        self.device, self.store = device, Store(store)
        self.source = None if name == LEAD else model_source(self.store, name, Path.cwd())
        self.label = self.source.label if self.source else LEAD
        say(f"Using {self.label}")
        if self.source and (stored := self.source.stored or artifact_at(self.source.path)):
            require_intact(self.store, stored, thoroughly=True)

    @property
    def content(self) -> str:
        return self.source.record["content"] if self.source else LEAD

    @cached_property
    def exposure(self) -> "Exposure":
        """The labelled rows that it has learnt, as far as a store knows."""
        from ...finetune.exposure import Exposure

        return exposure_at(self.source.path, self.store) if self.source else Exposure()

    @property
    def summarizes(self) -> bool:
        return self.source is None or role_of(self.source.path) == "summarizer"

    @property
    def task(self) -> str:
        return task_name(config_of(self.source.path) if self.source else {})

    def single_label_classifier(self, purpose: str) -> "Classifier":
        if self.task != SINGLE_LABEL:
            raise UserError(f"{purpose} takes a single-label classifier, and {self.label} is a {self.task} model.")
        return self.classifier()

    def classifier(self) -> "Classifier":
        if self.source is None or self.summarizes or self.source.kind not in (None, "classify", "export"):
            raise UserError(f"{self.label} is not a classifier. Name the result of a classify stage.")
        from ...inference.loading import load_classifier

        return load_classifier(self.source.path, self.device)

    def summarizer(self, language: "Language") -> "Summarizing":
        """`language` serves one that does not state its own."""
        if self.source is None:
            from ...inference.selection import Lead

            return Lead(language)
        if not self.summarizes:
            raise UserError(f"{self.label} is not a summarizer. Name the result of a summarize stage, or lead.")
        from ...inference.summarizer_folder import load_summarizer

        return load_summarizer(self.source.path, self.device, language)

    def embedder(self) -> "Embeds":
        if self.source is None or role_of(self.source.path) is None:
            raise UserError(f"{self.label} has no encoder. Name a pretrained one, or a classifier fine-tuned from one.")
        from ...inference.loading import load_embedder

        return load_embedder(self.source.path, self.device)
