"""From the command's arguments to its output."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from ....core.errors import UserError
from ....core.files import is_replaceable
from ....core.outputs import Output
from ....core.printable import printable
from ....corpus.readers import Layout, Record, read_rows
from ....corpus.sheets.labelling import Labeller, sheet_from
from ....corpus.sheets.writing import write_csv, write_xlsx
from ...run.models import Model
from ..arguments import (
    ColumnOption,
    EncodingOption,
    InputsArgument,
    ModelArgument,
    OutputOption,
    QuotesOption,
    RepairOption,
    SheetOption,
    layout_from,
    mention_cuts,
    require_contexts,
    texts_of,
)
from ..common import ReplaceOption, StoreOption, json_line
from ..destinations import checked_output, destination, inputs_of, suffix_of
from ..streams import PassedOver, batches_of, can_be_read_twice
from .carried import carried_cells, carried_names
from .journal import Journal, journal_for
from .pace import Pace

if TYPE_CHECKING:
    from ....inference.classifier import Classifier
    from ....tasks.task import Answer, Task

TWEETS_AT_ONCE = 1024
# What each format may be named. The shared tasks call their TSV files .csv too.
SUFFIXES = {"xlsx": ["xlsx"], "csv": ["csv", "tsv"], "tsv": ["tsv", "csv"], "jsonl": ["jsonl"]}

FormatOption = Annotated[
    Literal["jsonl", "tsv", "csv", "xlsx"] | None,
    Option("--format", help="Default: the suffix of the output file, else jsonl. tsv has only the id and the label."),
]
KeepOption = Annotated[
    list[str] | None, Option("--keep", metavar="COLUMN", help="Another column to carry along. Repeatable.")
]
Line = Callable[[Record, "Answer"], str]


def predict(
    model: ModelArgument,
    files: InputsArgument = None,
    output: OutputOption = None,
    form: FormatOption = None,
    keep: KeepOption = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    quotes: QuotesOption = None,
    repair: RepairOption = True,
    force: ReplaceOption = False,
    store: StoreOption = None,
) -> None:
    """Label texts, as JSON lines with id, text and the answer, as TSV, or in a copy of a spreadsheet."""
    files, chosen = files or [], form or (suffix_of(output) if suffix_of(output) in SUFFIXES else "jsonl")
    target = checked_output(output, force, SUFFIXES[chosen] if form else SUFFIXES, inputs_of(model, files))
    if chosen == "xlsx" and output is None:
        raise UserError("A workbook cannot go to standard output. Name a file with -o.")
    layout = layout_from(columns, sheet, encoding, quotes, repair).only("id", "text", "context")
    found = Model(model, store)
    classifier = found.classifier()
    task, passed_over = classifier.task, PassedOver()
    layout = replace(layout, task=task.name, keeps_cells=bool(keep))
    carried = carried_names(keep or [], files, layout, {"id", "text", "scores", "in_domain", *task.headings})
    batches = batches_of(files, layout, TWEETS_AT_ONCE, passed_over)
    if classifier.reads_context:
        batches = _with_contexts(classifier, batches, files, layout)
    with journal_for(output, found.content, files) if output and is_replaceable(output) else nullcontext() as journal:
        answers = partial(_answers, classifier, journal, Pace(files, layout))
        if chosen in ("jsonl", "tsv"):
            line = partial(_task_line, task, carried) if chosen == "tsv" else partial(_full_line, carried)
            _write_lines(batches, answers, line, target)
        else:
            others = {ours: partial(_carried_text, name=theirs) for ours, theirs in carried.items()}
            labeller = Labeller(task, answers, TWEETS_AT_ONCE, classifier.domain is not None, passed_over, others)
            with sheet_from(files, layout, batches, labeller) as labelled:
                write_xlsx(labelled, target) if chosen == "xlsx" and target else write_csv(labelled, target)
    passed_over.mention()
    mention_cuts(classifier.texts_cut, "texts")


def _with_contexts(
    classifier: "Classifier", batches: Iterator[list[Record]], files: list[Path], layout: Layout
) -> Iterator[list[Record]]:
    """The same batches, once they are known to have contexts. Of a pipe, only the first can be checked ahead."""
    if can_be_read_twice(files):
        rows = (row for path in files for row in read_rows(path, layout))
        require_contexts(classifier, (row for row in rows if isinstance(row, Record)))
        return batches
    first = next(batches, [])
    require_contexts(classifier, first)
    return chain([first], batches)


def _answers(classifier: "Classifier", journal: Journal | None, pace: Pace, records: list[Record]) -> "list[Answer]":
    recalled = journal.recall(records) if journal else []
    rest = records[len(recalled) :]
    computed = classifier.answers(texts_of(rest), [record.context or "" for record in rest]) if rest else []
    if journal:
        journal.keep(rest, computed)
    pace.advance(len(recalled), len(computed))
    return recalled + computed


def _write_lines(
    batches: Iterable[list[Record]],
    answers: "Callable[[list[Record]], list[Answer]]",
    line: Line,
    output: Output | None,
) -> None:
    with destination(output) as file:
        for batch in batches:
            text = "".join(f"{each}\n" for each in map(line, batch, answers(batch)))
            file.write(printable(text) if file.isatty() else text)
            file.flush()


def _full_line(carried: Mapping[str, str], record: Record, answer: "Answer") -> str:
    return json_line({"id": record.id, "text": record.text, **answer, **carried_cells(record, carried)})


def _task_line(task: "Task", carried: Mapping[str, str], record: Record, answer: "Answer") -> str:
    cells = [record.id or "", str(task.cells(answer)[0]), *(_carried_text(record, name) for name in carried.values())]
    if any(mark in cell for cell in cells for mark in "\t\r\n"):
        raise UserError(f"{record.place}: a TSV cannot hold a tab or a line break in {cells}. Use --format jsonl.")
    return "\t".join(cells)


def _carried_text(record: Record, name: str) -> str:
    cell: Any = carried_cells(record, {name: name})[name]
    return printable(cell) if isinstance(cell, str) else "" if cell is None else json_line(cell)
