"""Commands that measure models."""

from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ...core.errors import UserError, how_to_name
from ...core.progress import say, warn
from ...corpus.gold import Gold
from ...corpus.readers import Layout, Record
from ...inference.formats import config_of
from ...scoring.metrics import LOWER_IS_BETTER, decimals_for
from ...tasks import MULTI_LABEL, SINGLE_LABEL, labels_in
from ...tokenizer.documents import split_reference
from ..run.models import Model
from .arguments import (
    ColumnOption,
    EncodingOption,
    FilesArgument,
    GoldOption,
    KOption,
    LanguageOption,
    ModelArgument,
    QuotesOption,
    RepairOption,
    SheetOption,
    layout_from,
    mention_cuts,
    require_contexts,
    texts_of,
)
from .common import JsonOption, StoreOption, print_json, print_table


def score(
    model: ModelArgument,
    files: FilesArgument,
    gold: GoldOption = None,
    k: KOption = None,
    language: LanguageOption = "es",
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    quotes: QuotesOption = None,
    repair: RepairOption = True,
    estimate: Annotated[bool, Option("--estimate", help="The accuracy to expect, on texts without labels.")] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Score a classifier on labelled texts, or a summarizer on documents with summaries."""
    layout, found = layout_from(columns, sheet, encoding, quotes, repair), Model(model, store)
    if estimate:
        from ..api import labelling, models

        reader = {"sheet": sheet, "encoding": encoding, "quotes": quotes, "repair": repair}
        scores = vars(labelling.estimate_accuracy(models.Model(found), files, columns=layout.named, **reader))
    else:
        layout = layout.only(*layout.wanted, "round")
        records = _with_references(files, Gold(gold or [], layout if found.summarizes else _for_task(layout, found)))
        scores = _score_summaries(found, records, k, language) if found.summarizes else _score_labels(found, records)
    if as_json:
        print_json(scores)
        return

    def shown(name: str, value: float) -> str:
        return f"{value:.{decimals_for(value, 4) if name in LOWER_IS_BETTER else 2}f}"

    intervals = {
        name: f"95%: {shown(name, low)} to {shown(name, high)}"
        for name, (low, high) in scores.get("intervals", {}).items()
    }
    print_table(
        (name, shown(name, value), intervals.get(name, ""))
        for name, value in scores.items()
        if isinstance(value, float)
    )
    if classes := scores.get("classes"):
        confusion = scores.get("confusion", {})
        header = ("class", "f1", "precision", "recall", "rows", *(f"as {label}" for label in confusion))
        body = (
            (label, *(round(value, 2) for value in figures.values()), *confusion.get(label, {}).values())
            for label, figures in classes.items()
        )
        print()
        print_table([header, *body])


def _for_task(layout: Layout, model: Model) -> Layout:
    """A file may have a column of 0 or 1 for each of a multi-label model's labels."""
    flagged = model.source and model.task == MULTI_LABEL and "label" not in layout.named
    columns = labels_in(config_of(model.source.path)) if model.source and flagged else []
    return replace(layout, task=model.task, label_columns=columns)


def _with_references(files: list[Path], labels: Gold) -> list[Record]:
    records = [record for path in files for record in labels.texts(path)]
    labels.require_used()
    if not records:
        raise UserError(f"{files[0]} holds no records.")
    if any(record.round for record in records):
        warn("suggest chose some of these texts for being hard, so the model will do better on others.")
    return records


def _score_labels(model: Model, records: list[Record]) -> dict[str, Any]:
    if all(record.label is None for record in records):
        raise _unlabelled(records[0], model)
    classifier = model.classifier()
    task = classifier.task
    task.read(records, task)
    # A gap among classes is a slip. Elsewhere it is how a file says that a text was not judged, as a tie does.
    gaps = [record for record in records if record.label is None]
    slips = [record for record in gaps if task.name == SINGLE_LABEL and not record.votes]
    if slips or len(gaps) == len(records):
        raise _unlabelled((slips or gaps)[0], model)
    if gaps:
        warn(f"{len(gaps):,} of {len(records):,} texts have no label, or votes that tie, and are not scored.")
    records = [record for record in records if record.label is not None]
    task.require_known(records, "the model's")
    require_contexts(classifier, records)
    records = _not_learnt(model, records)
    predictions = classifier.predict(texts_of(records), [record.context for record in records])
    mention_cuts(classifier.texts_cut, "texts")
    truth = [record.label for record in records]
    if predictions == truth:  # a TSV of predictions, or a copy without its probabilities, looks like any labels
        warn("the model agrees with every label. Are they its own predictions, or what it was trained on elsewhere?")
    return task.scores(predictions, truth)


def _not_learnt(model: Model, records: list[Record]) -> list[Record]:
    exposure = model.exposure
    if not (kept := list(compress(records, ~exposure.has_learnt(texts_of(records))))):
        raise UserError(
            f"{model.label} has learnt all of these texts, or near copies of them, so a score would say nothing about "
            "new ones. Score it on others; `tuitbert ls` has its score on the rows that were held out."
        )
    if learnt := len(records) - len(kept):
        say(f"{learnt:,} of {len(records):,} texts are not scored, since the model has learnt them or near copies.")
    if chose := int(exposure.was_chosen_on(texts_of(kept)).sum()):
        say(f"The score is optimistic, since {chose:,} of these texts are in the dev split that chose the model.")
    return kept


def _unlabelled(record: Record, model: Model) -> UserError:
    remedy = f"Name its column with {how_to_name('label')}, or give the labels with --gold"
    estimate = ", or ask for an --estimate" * (model.task == SINGLE_LABEL)
    return UserError(f"{record.place}: there is no label to score against. {remedy}{estimate}.")


def _score_summaries(model: Model, records: list[Record], k: int | None, language: LanguageOption) -> dict[str, Any]:
    if bare := next((record for record in records if record.summary is None), None):
        raise UserError(f"{bare.place}: there is no summary to score against.")
    records = _not_learnt(model, records)
    summarizer, documents = model.summarizer(language), texts_of(records)
    from ...scoring.rouge import SummaryScores

    chosen = summarizer.summarize(documents, k)
    mention_cuts(summarizer.texts_cut, summarizer.reads)
    references = [split_reference(record.summary or "", summarizer.language) for record in records]
    return SummaryScores(chosen, references, documents, summarizer.language).report()
