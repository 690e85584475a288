"""Explaining a model's answer for one text."""

import re
from dataclasses import dataclass, field
from typing import Any

from ...core.errors import UserError
from ...explain.highlighting import Highlight, attribution_methods, highlights
from ...inference.summarizers.base import ExtractiveSummarizer, Lead
from .handle import ModelHandle
from .inputs import PathLike, reporting_truncation, warn_truncated
from .models import ModelLike, resolve_model


@dataclass(frozen=True)
class TextExplanation:
    """The relevance of each word to a classifier, or the score that a summarizer gives each sentence.

    Attributes:
        details: What `explain --json` prints.
        highlights: For each attribution method of a classifier, the text in pieces, each with its strength.
    """

    details: dict[str, Any]
    highlights: dict[str, list[Highlight]] = field(default_factory=dict)


def explain(
    model: ModelLike, text: str, *, context: str | None = None, store: PathLike | None = None
) -> TextExplanation:
    """Explain a single-label classifier's answer for a tweet, or an extractive summarizer's for a document."""
    if re.search("[\ud800-\udfff]", text):
        raise UserError("The text is not valid UTF-8. Convert it first, for example with iconv.")
    if not text.strip():
        raise UserError("The text is empty, so there is nothing to explain.")
    handle = resolve_model(model, store)
    return _explain_summary(handle, text) if handle.summarizes else _explain_label(handle, text, context)


def _explain_label(model: ModelHandle, text: str, context: str | None) -> TextExplanation:
    classifier = model.single_label_classifier("explain")
    if classifier.reads_context and context is None:
        raise UserError(f"{model.label} reads a context beside each text. Give it with --context.")
    from ...explain.attribution import explain_text

    before = classifier.texts_cut
    details = explain_text(classifier, text, context).to_json()
    warn_truncated(min(1, classifier.texts_cut - before), "texts")  # The one text is run many times.
    by_method = {method: list(highlights(details, method)) for method in attribution_methods(details)}
    return TextExplanation(details, by_method)


def _explain_summary(model: ModelHandle, text: str) -> TextExplanation:
    if isinstance(summarizer := model.summarizer(), Lead):
        raise UserError("lead takes the first sentences and scores none. Name the result of a summarize stage.")
    if not isinstance(summarizer, ExtractiveSummarizer):
        raise UserError(f"{model.label} is abstractive, so it gives the sentences of a document no score.")
    from ...explain.attribution import explain_document

    with reporting_truncation(summarizer, "sentences"):
        return TextExplanation(explain_document(summarizer, text))
