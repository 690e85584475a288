"""Commands that work on files of texts."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated, TextIO

from typer import Option

from ...core.errors import UserError
from ...core.files import writing
from ...core.progress import warn
from ...corpus.gold import Gold
from ...corpus.readers import Broken, Record, read_rows
from ..models import Model
from .arguments import (
    FilesArgument,
    GoldOption,
    InputsArgument,
    KOption,
    LanguageOption,
    ModelArgument,
    OutputOption,
    mention_cuts,
    texts_of,
)
from .common import StoreOption, json_line

PEEKED_RECORDS = 10
TWEETS_AT_ONCE, DOCUMENTS_AT_ONCE = 4096, 128


def peek(
    files: FilesArgument,
    gold: GoldOption = None,
    everything: Annotated[bool, Option("--all", help="Every record, not just the first of each file.")] = False,
) -> None:
    """Show the records that the readers make of a file, as JSON lines."""
    labels, broken = Gold(gold or []), []

    def records(path: Path) -> Iterator[Record]:
        for row in read_rows(path):
            if isinstance(row, Broken):
                broken.append(row)
                warn(f"{row.place}: {row.reason}.")
            else:
                yield labels.labelled(row)

    for path in files:
        for record in islice(_numbered(records(path)), None if everything else PEEKED_RECORDS):
            fields = asdict(record).items()
            print(
                json_line(
                    {
                        name: value
                        for name, value in fields
                        if value is not None and name not in ("line", "file", "context")
                    }
                )
            )
    if everything:
        labels.require_used()
    if broken:
        raise UserError(f"Lines that could not be read: {len(broken)}. A corpus skips a few; a dataset refuses any.")


def predict(
    model: ModelArgument, files: InputsArgument = None, output: OutputOption = None, store: StoreOption = None
) -> None:
    """Label texts. Prints JSON lines with id, text, label and scores."""
    with _destination(output, files) as file:
        classifier = Model(model, store).classifier()
        for batch in _batches(files, TWEETS_AT_ONCE):
            for record, scores in zip(batch, classifier.scores(texts_of(batch)), strict=True):
                label = max(scores, key=scores.__getitem__)
                print(json_line({"id": record.id, "text": record.text, "label": label, "scores": scores}), file=file)
            file.flush()
    mention_cuts(classifier.texts_cut, "texts")


def summarize(
    model: ModelArgument,
    files: InputsArgument = None,
    k: KOption = None,
    language: LanguageOption = "es",
    output: OutputOption = None,
    store: StoreOption = None,
) -> None:
    """Pick each document's key sentences. Prints JSON lines with id, summary and sentences."""
    with _destination(output, files) as file:
        summarizer = Model(model, store).summarizer(language)
        for batch in _batches(files, DOCUMENTS_AT_ONCE):
            for record, sentences in zip(batch, summarizer.summarize(texts_of(batch), k), strict=True):
                print(json_line({"id": record.id, "summary": " ".join(sentences), "sentences": sentences}), file=file)
            file.flush()
    mention_cuts(summarizer.texts_cut, "sentences")


def _destination(output: Path | None, files: list[Path] | None) -> AbstractContextManager[TextIO]:
    if output is None:
        return nullcontext(sys.stdout)
    if not output.absolute().parent.is_dir():
        raise UserError(f"There is no folder {output.parent} to write {output.name} in.")
    if output.exists() and any(output.samefile(path) for path in files or []):
        raise UserError(f"{output} is also an input, and would be overwritten. Choose another name.")
    return writing(output)


def _batches(files: list[Path] | None, size: int) -> Iterator[list[Record]]:
    sources = [Gold().texts(path) for path in files] if files else [_typed_lines()]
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
