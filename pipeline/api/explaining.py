"""Explaining a model's answer for one text."""

import re
from dataclasses import dataclass, field
from typing import Any

from ...core.errors import UserError
from ...corpus.streams import standard_input
from ...explain.highlighting import Highlight, attribution_methods, highlights
from ...inference.summarizers.base import ExtractiveSummarizer, Lead
from ...labelling.predictor import reporting_truncation
from .arguments import PathLike
from .handle import ModelHandle
from .models import ModelLike, resolve_model


@dataclass(frozen=True)
class TextExplanation:
    """The relevance of each word to a classifier, or the score that a summarizer gives each sentence."""

    details: dict[str, Any]  # what `explain --json` prints
    highlights: dict[str, list[Highlight]] = field(default_factory=dict)  # the shaded text, by attribution method


def explain(
    model: ModelLike, text: str | None, *, context: str | None = None, store: PathLike | None = None
) -> TextExplanation:
    """Explain a single-label classifier's answer for a tweet, or an extractive summarizer's for a document.

    If `text` is None, it is read from standard input.
    """
    if text is None:
        text = standard_input().buffer.read().decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
    if re.search("[\ud800-\udfff]", text):
        raise UserError("The text is not valid UTF-8. Convert it first, for example with iconv.")
    if not text.strip():
        raise UserError("The text is empty, so there is nothing to explain.")
    handle = resolve_model(model, store)
    return _explain_summary(handle, text) if handle.summarizes else _explain_label(handle, text, context)


def _explain_label(model: ModelHandle, text: str, context: str | None) -> TextExplanation:
    model.require_single_label("explain")
    classifier = model.whole_classifier
    if classifier.reads_context and context is None:
        raise UserError(f"{model.label} reads a context beside each text. Give it with --context.")
    from ...explain.attribution import explain_text

    with reporting_truncation(classifier, "texts", at_most=1):  # The one text is run many times.
        details = explain_text(classifier, text, context).to_json()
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
