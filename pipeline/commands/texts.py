"""Commands that work on files of texts."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from ...core.errors import UserError
from ...core.printable import printable
from ...core.progress import warn
from ...corpus.gold import Gold
from ...corpus.readers import Broken, Layout, Record
from ...corpus.sheets.labelling import Labeller, sheet_from
from ...corpus.sheets.writing import write_csv, write_xlsx
from ..run.models import Model
from .arguments import (
    ColumnOption,
    EncodingOption,
    FilesArgument,
    GoldOption,
    InputsArgument,
    KOption,
    LanguageOption,
    ModelArgument,
    OutputOption,
    QuotesOption,
    RepairOption,
    SheetOption,
    layout_from,
    mention_cuts,
    texts_of,
)
from .common import StoreOption, json_line
from .destinations import check_destination, destination, suffix_of

if TYPE_CHECKING:
    from ...tasks.task import Answer, Task

PEEKED_RECORDS = 10
PEEKED_FIELDS = ("id", "text", "label", "reply_to", "summary")
TWEETS_AT_ONCE, DOCUMENTS_AT_ONCE = 4096, 128
# What each format of `predict` may be named. The shared tasks call their TSV files .csv too.
SUFFIXES = {"xlsx": ["xlsx"], "csv": ["csv", "tsv"], "tsv": ["tsv", "csv"], "jsonl": ["jsonl"]}

FormatOption = Annotated[
    Literal["jsonl", "tsv", "csv", "xlsx"] | None,
    Option("--format", help="Default: the suffix of the output file, else jsonl. tsv has only the id and the label."),
]


def peek(
    files: FilesArgument,
    gold: GoldOption = None,
    everything: Annotated[bool, Option("--all", help="Every record, not just the first of each file.")] = False,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    quotes: QuotesOption = None,
    repair: RepairOption = True,
) -> None:
    """Show the records that the readers make of a file, as JSON lines."""
    labels, broken = Gold(gold or [], layout_from(columns, sheet, encoding, quotes, repair)), 0

    def records(path: Path) -> Iterator[Record]:
        nonlocal broken
        for row in labels.rows(path):
            if isinstance(row, Broken):
                broken += 1
                warn(f"{row.place}: {row.reason}.")
            else:
                yield row

    for path in files:
        for record in islice(_numbered(records(path)), None if everything else PEEKED_RECORDS):
            print(json_line({name: value for name in PEEKED_FIELDS if (value := getattr(record, name)) is not None}))
    if everything:
        labels.require_used()
    if broken:
        raise UserError(f"Lines that could not be read: {broken}. A corpus skips a few; a dataset refuses any.")


def predict(
    model: ModelArgument,
    files: InputsArgument = None,
    output: OutputOption = None,
    form: FormatOption = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    quotes: QuotesOption = None,
    repair: RepairOption = True,
    store: StoreOption = None,
) -> None:
    """Label texts, as JSON lines with id, text and the answer, as TSV, or in a copy of a spreadsheet."""
    chosen = form or (suffix_of(output) if suffix_of(output) in SUFFIXES else "jsonl")
    check_destination(output, SUFFIXES[chosen] if form else SUFFIXES, _inputs(model, files))
    if chosen == "xlsx" and output is None:
        raise UserError("A workbook cannot go to standard output. Name a file with -o.")
    layout = layout_from(columns, sheet, encoding, quotes, repair).only("id", "text", "context")
    classifier = Model(model, store).classifier()
    task = classifier.task
    layout = replace(layout, task=task.name)

    def score(records: list[Record]) -> "list[Answer]":
        return classifier.answers(texts_of(records), [record.context for record in records])

    labeller = Labeller(task, score, TWEETS_AT_ONCE, classifier.domain is not None)
    batches = _batches(files, layout, TWEETS_AT_ONCE)
    if chosen in ("csv", "xlsx"):
        with sheet_from(files or [], layout, batches, labeller) as labelled:
            if chosen == "xlsx" and output:
                write_xlsx(labelled, output)
            else:
                write_csv(labelled, output)
    else:
        line = partial(_task_line, task) if chosen == "tsv" else _full_line
        with destination(output) as file:
            for batch in batches:
                text = "".join(f"{line(record, answer)}\n" for record, answer in zip(batch, score(batch), strict=True))
                file.write(printable(text) if file.isatty() else text)
                file.flush()
    mention_cuts(classifier.texts_cut, "texts")


def summarize(
    model: ModelArgument,
    files: InputsArgument = None,
    k: KOption = None,
    language: LanguageOption = "es",
    output: OutputOption = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    quotes: QuotesOption = None,
    repair: RepairOption = True,
    store: StoreOption = None,
) -> None:
    """Pick each document's key sentences. Prints JSON lines with id, summary and sentences."""
    check_destination(output, ["jsonl"], _inputs(model, files))
    layout = layout_from(columns, sheet, encoding, quotes, repair).only("id", "text")
    with destination(output) as file:
        summarizer = Model(model, store).summarizer(language)
        for batch in _batches(files, layout, DOCUMENTS_AT_ONCE):
            for record, sentences in zip(batch, summarizer.summarize(texts_of(batch), k), strict=True):
                print(json_line({"id": record.id, "summary": " ".join(sentences), "sentences": sentences}), file=file)
            file.flush()
    mention_cuts(summarizer.texts_cut, "sentences")


def _full_line(record: Record, answer: "Answer") -> str:
    return json_line({"id": record.id, "text": record.text, **answer})


def _task_line(task: "Task", record: Record, answer: "Answer") -> str:
    cells = [record.id or "", str(task.cells(answer)[0])]
    if any(mark in cell for cell in cells for mark in "\t\r\n"):
        raise UserError(f"{record.place}: a TSV cannot hold a tab or a line break in {cells}. Use --format jsonl.")
    return "\t".join(cells)


def _inputs(model: str, files: list[Path] | None) -> list[Path | IO[Any]]:
    folder = Path(model)
    model_files = [
        folder / name for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
    ]
    return [*(files or [sys.stdin]), *model_files]


def _batches(files: list[Path] | None, layout: Layout, size: int) -> Iterator[list[Record]]:
    sources = [Gold(layout=layout).texts(path) for path in files] if files else [_typed_lines()]
    records = (record for source in sources for record in _numbered(source))
    while batch := list(islice(records, 1 if not files and sys.stdin.isatty() else size)):
        yield batch


def _typed_lines() -> Iterator[Record]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            yield Record(number, text=line.decode("utf-8-sig").rstrip("\r\n"))
        except UnicodeDecodeError:
            raise UserError(f"Standard input, line {number}: not UTF-8. Name the file instead of piping it.") from None


def _numbered(records: Iterable[Record]) -> Iterator[Record]:
    """A record without an id gets its place in the file."""
    for number, record in enumerate(records, 1):
        record.id = record.id or str(number)
        yield record
