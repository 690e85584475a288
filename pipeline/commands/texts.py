"""The commands that show the records of files, and that summarize them."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Option

from ...core.errors import UserError
from ...core.progress import warn
from ...corpus.gold import Gold
from ...corpus.readers import Broken, Record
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
from .common import ReplaceOption, StoreOption, json_line
from .destinations import checked_output, destination, inputs_of
from .streams import Numbering, batches_of

PEEKED_RECORDS = 10
PEEKED_FIELDS = ("id", "text", "label", "reply_to", "summary")
DOCUMENTS_AT_ONCE = 128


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

    numbered = Numbering(files)
    for path in files:
        for record in islice(numbered(path, records(path)), None if everything else PEEKED_RECORDS):
            print(json_line({name: value for name in PEEKED_FIELDS if (value := getattr(record, name)) is not None}))
    if everything:
        labels.require_used()
    if broken:
        raise UserError(f"Lines that could not be read: {broken}. A corpus skips a few; a dataset refuses any.")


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
    force: ReplaceOption = False,
    store: StoreOption = None,
) -> None:
    """Pick each document's key sentences. Prints JSON lines with id, summary and sentences."""
    target = checked_output(output, force, ["jsonl"], inputs_of(model, files))
    layout = layout_from(columns, sheet, encoding, quotes, repair).only("id", "text")
    with destination(target) as file:
        summarizer = Model(model, store).summarizer(language)
        for batch in batches_of(files, layout, DOCUMENTS_AT_ONCE):
            for record, sentences in zip(batch, summarizer.summarize(texts_of(batch), k), strict=True):
                print(json_line({"id": record.id, "summary": " ".join(sentences), "sentences": sentences}), file=file)
            file.flush()
    mention_cuts(summarizer.texts_cut, summarizer.reads)
