"""Estimating each label's share of a file and of its groups, from a model or from another labeller's column."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ...core.errors import UserError
from ...core.outputs import Output
from ...core.progress import say
from ...corpus.readers.layout import FileLayout, normalize_name
from ...corpus.readers.record import Record
from ...corpus.sheets.tables import SUFFIXES, Table, write_table
from ...corpus.streams import read_texts
from ...labelling.groups import PERIODS, group_names, grouping_layout
from ...labelling.predictor import require_contexts
from ...labelling.shares import Shares
from ...tasks import SINGLE_LABEL, TASKS, TaskName
from ..store.store import CACHE
from .arguments import Files, PathLike, ReaderOptions, checked_output, make_layout, require_choice
from .frames import Frame, as_files
from .handle import ModelHandle
from .models import Model, ModelLike, Result, model_files, resolve_model

if TYPE_CHECKING:
    from ...labelling.surveys import LabelledFile

CHART_SUFFIXES = ("png", "svg", "pdf")


def shares(
    model: ModelLike | Files | Frame | None = None,
    files: Files | Frame | None = None,
    *,
    by: str | None = None,
    labelled: PathLike | Frame | None = None,
    predicted: str | None = None,
    task: TaskName | None = None,
    output: PathLike | None = None,
    force: bool = False,
    store: PathLike | None = None,
    **reader: Unpack[ReaderOptions],
) -> Shares | Any:
    """Estimate the prevalence of each label among the texts, or their mean rating, corrected for a labeller's mistakes.

    The labeller is a model or, as in `shares(files, predicted="llm")`, a column of answers to `task`. `labelled` has
    rows that were labelled at random, in place of the model's own or of the files' label column. `by` adds groups: a
    column's heading, or "day", "week", "month" or "file". `output` is a sheet or a chart to write as well.
    """
    from ...labelling.prevalence import estimate_prevalence

    chosen, source = _model_and_texts(model, files, predicted, task)
    layout, by = make_layout(**reader), str(by) if by else None
    if predicted:  # Given to a field that is not read here, the column is never taken for the true labels.
        layout = replace(layout, named={**layout.named, "summary": [str(predicted)]})
    # The labels may come in a sheet whose headings are not the file's.
    label_layout = replace(layout, or_usual=labelled is not None)
    with as_files(source, layout) as (paths, frame), as_files(labelled, label_layout, True) as (label_paths, _):
        inputs = [*paths, *label_paths, *(model_files(chosen) if chosen else [])]
        target = checked_output(output, force, [*SUFFIXES, *CHART_SUFFIXES], inputs) if output else None
        records = read_texts(paths, grouping_layout(layout, by))
        groups = group_names(records, by, layout) if by else None
        if chosen:
            handle = resolve_model(chosen, store)
            file = _by_model(handle, records, label_paths, label_layout)
            labeller, cache = handle.label, handle.store.root / CACHE
        else:
            file = _by_column(str(predicted), task or SINGLE_LABEL, records, paths, label_paths or paths, label_layout)
            labeller, cache = f"the column {predicted}", None
        table = estimate_prevalence(records, file, groups, labeller, cache)
        if target:
            _write(table, target, paths[0], layout, over_time=by in PERIODS)
    for sentence in [*table.notes, *(table.findings if frame else [])]:
        say(sentence)
    return frame.like(table.rows()) if frame else table


def _model_and_texts(model: Any, files: Any, predicted: str | None, task: str | None) -> tuple[ModelLike | None, Any]:
    """Tell the two arguments apart, since with `predicted` the first may be the texts."""
    require_choice("task", task, [name for name, each in TASKS.items() if not each.per_token])
    if not predicted:
        if model is None or files is None:
            raise UserError("Name a model and then the texts, or only the texts and their --predicted COLUMN.")
        if task:
            raise UserError("--task goes with --predicted. A model knows its own task.")
        return model, files
    if isinstance(model, Model | Result) or (model is not None and files is not None):
        raise UserError("--predicted takes the place of a model. Leave one of them out.")
    return None, files if model is None else model


def _by_model(model: ModelHandle, records: list[Record], labelled: list[Path], layout: FileLayout) -> "LabelledFile":
    from ...labelling.surveys import LabelledFile
    from ...labelling.validation import read_labelled

    sample = own = model.validation_set("shares", records)
    classifier = model.cached_classifier
    if labelled:
        require_contexts(classifier, rows := read_labelled(labelled, layout, classifier.task.name, classifier.task))
        sample = own.with_records(classifier, rows)
    return LabelledFile.of_model(classifier, records, own, sample, str(labelled[0]) if labelled else model.label)


def _by_column(
    column: str, task: str, records: list[Record], paths: list[Path], labelled: list[Path], layout: FileLayout
) -> "LabelledFile":
    from ...labelling.surveys import LabelledFile, read_answers
    from ...labelling.validation import read_labelled

    if labelled == paths and normalize_name(column) in map(normalize_name, layout.named.get("label", [])):
        raise UserError(f"--predicted {column}: that is also the column of true labels. Name two different columns.")
    answers = read_answers(paths, replace(layout, or_usual=False), column, task)
    source = f"the label column of {labelled[0]} (--column label=NAME names it)"
    return LabelledFile.of_column(task, records, answers, read_labelled(labelled, layout, task), source)


def _write(table: Shares, target: Output, source: Path, layout: FileLayout, over_time: bool) -> None:
    if target.suffix in CHART_SUFFIXES:
        from ...labelling.chart import write_chart

        write_chart(table, target, over_time)
    else:
        write_table(Table(table.rows(), [*table.findings, *table.notes], "shares"), target, source, layout)
