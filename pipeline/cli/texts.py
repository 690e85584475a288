"""The commands that read files of texts."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..api import predicting, scoring
from ..api.arguments import Language, ReaderOptions
from ..api.labelling import TaskName
from .common import (
    ErrorsOption,
    FilesArgument,
    ForceOption,
    JsonOption,
    ModelArgument,
    StoreOption,
    comma_separated,
    print_json,
    print_json_lines,
    standard_output,
    with_reader_options,
)

InputsArgument = Annotated[
    list[Path] | None, Argument(exists=True, help="Files or folders. Default: one text a line from standard input.")
]
GoldOption = Annotated[
    list[Path] | None, Option("--gold", exists=True, help="A file of labels to join by id or by line. Repeatable.")
]
OutputOption = Annotated[
    Path | None, Option("--output", "-o", dir_okay=False, help="The file to write. Default: standard output.")
]
KOption = Annotated[
    int | None, Option("-k", min=1, help="The number of sentences in a summary. Default: the model's, or 3 for lead.")
]
LanguageOption = Annotated[Language, Option(help="The language for lead. A trained summarizer knows its own.")]


@with_reader_options
def peek(
    files: FilesArgument,
    gold: GoldOption = None,
    task: Annotated[
        TaskName | None, Option(help="Show the labels as a dataset of this task has them. This reads each file whole.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="Show every record, not the first ten of each file.")] = False,
    *,
    reader: ReaderOptions,
) -> None:
    """Show the records that are read from files, as JSON lines."""
    print_json_lines(predicting.peek(files, gold=gold, task=task, everything=everything, **reader))


@with_reader_options
def predict(
    model: ModelArgument,
    files: InputsArgument = None,
    output: OutputOption = None,
    format: Annotated[
        predicting.Format | None,
        Option(help="The output's format. Default: its suffix, else jsonl. tsv has only the id and the label."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="An input column to copy to the output. Repeatable.")
    ] = None,
    force: ForceOption = False,
    store: StoreOption = None,
    *,
    reader: ReaderOptions,
) -> None:
    """Label texts, as JSON lines with id, text and the answer, as TSV, or in a copy of a spreadsheet."""
    target = output or standard_output()
    predicting.predict(
        model, files or None, output=target, format=format, keep=keep or (), force=force, store=store, **reader
    )


@with_reader_options
def summarize(
    model: ModelArgument,
    files: InputsArgument = None,
    k: KOption = None,
    language: LanguageOption = "es",
    output: OutputOption = None,
    force: ForceOption = False,
    store: StoreOption = None,
    *,
    reader: ReaderOptions,
) -> None:
    """Summarize documents, as JSON lines with id, summary and sentences. The model `lead` takes the first sentences."""
    target = output or standard_output()
    predicting.summarize(
        model, files or None, k=k, language=language, output=target, force=force, store=store, **reader
    )


@with_reader_options
def score(
    model: Annotated[str, Argument(help="A model or, in its place, a file, folder or zip of ids and answers.")],
    files: FilesArgument,
    gold: GoldOption = None,
    k: KOption = None,
    language: LanguageOption = "es",
    estimate: Annotated[bool, Option("--estimate", help="Estimate the accuracy on texts that have no labels.")] = False,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also score each value of this column, or each `file`.")
    ] = None,
    errors: ErrorsOption = None,
    task: Annotated[TaskName | None, Option(help="For answers, the kind of label. Default: single-label.")] = None,
    labels: Annotated[
        str | None, Option(metavar="A,B,C", help="For answers, the valid labels. Default: the true ones that occur.")
    ] = None,
    predicted: Annotated[str | None, Option(metavar="COLUMN", help="For answers, the column that holds them.")] = None,
    as_json: JsonOption = False,
    force: ForceOption = False,
    store: StoreOption = None,
    *,
    reader: ReaderOptions,
) -> None:
    """Score a classifier or a file of answers on labelled texts, or a summarizer on reference summaries."""
    scores = scoring.score(
        model,
        files,
        gold=gold,
        k=k,
        language=language,
        estimate=estimate,
        by=by,
        errors=errors,
        task=task,
        labels=comma_separated(labels),
        predicted=predicted,
        force=force,
        store=store,
        **reader,
    )
    if as_json:
        print_json(scores.metrics)
    else:
        print(scores)
