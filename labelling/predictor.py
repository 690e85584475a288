"""The work of `predict`: batches of records in, and answers out in any format, with the columns of `--keep`."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from ..core.errors import UserError, did_you_mean, how_to_name
from ..core.markup import escape_controls, json_line
from ..core.outputs import Output, write_lines
from ..core.progress import say, warn
from ..corpus.readers.heuristics.header import TableSchema
from ..corpus.readers.layout import FileLayout, find_columns
from ..corpus.readers.record import Record, texts_of
from ..corpus.sheets.sheet import Labeller, labelled_sheet
from ..corpus.sheets.writing import write_csv, write_xlsx
from ..corpus.streams import SkippedLines, can_be_read_twice, read_batches, scan_records
from ..tasks.formatting import answer_cells, column_names
from .journal import PredictionJournal
from .progress import TextProgress

if TYPE_CHECKING:
    from ..inference.classifier import Classifier
    from ..inference.summarizers.base import Summarizer
    from ..tasks.task import Answer

BATCH_SIZE = 1024
_MISSING = object()


def require_contexts(classifier: "Classifier", records: Iterable[Record]) -> None:
    """Refuse a file without a context column if the model needs one. Single texts may lack a context."""
    if not classifier.reads_context:
        return
    has_contexts: dict[str, bool] = {}
    for record in records:
        if record.text:
            has_contexts[record.file] = has_contexts.get(record.file, False) or bool(record.context)
    if missing := [file for file, found in has_contexts.items() if not found]:
        raise UserError(
            f"{missing[0]} has no contexts, and the model was trained with one beside each text. "
            f"Give a table with a column headed context or topic, or name it with {how_to_name('context')}."
        )


@contextmanager
def reporting_truncation(model: "Classifier | Summarizer", unit: str, at_most: float = math.inf) -> Iterator[None]:
    """Warn at the end of how many inputs the model truncated meanwhile. `unit` names them, such as "texts"."""
    before = model.texts_cut
    yield
    if count := min(model.texts_cut - before, at_most):
        warn(f"{unit} longer than the model reads, and judged by their start: {count}.")


class FilePredictor:
    """One pass of a classifier over files, or over standard input if there are none.

    Making one checks that the input has the columns to `keep`, and the contexts that the model needs.
    """

    def __init__(self, classifier: "Classifier", paths: list[Path], layout: FileLayout, keep: list[str]) -> None:
        self.classifier, self.task, self.paths = classifier, classifier.task, paths
        self.layout = replace(layout.only("id", "text", "context"), task=self.task.name, keeps_cells=bool(keep))
        self._require_columns(keep)
        taken = {"id", "text", "scores", "in_domain", *column_names(self.task)}
        self.kept = {f"input_{name}" if name in taken else name: name for name in keep}  # by output heading
        self.skipped, self.out_of_domain = SkippedLines(), 0
        self.batches = read_batches(paths, self.layout, BATCH_SIZE, self.skipped)
        if classifier.reads_context:
            self._require_contexts()

    @contextmanager
    def running(self, journal: PredictionJournal | None, allow_bar: bool) -> Iterator[None]:
        """Show progress during the block, and warn of skipped lines and truncated texts after it."""
        self.journal, self.progress = journal, TextProgress(self.paths, self.layout, allow_bar)
        with reporting_truncation(self.classifier, "texts"), self.progress:
            yield
            self.skipped.warn_total()
        if self.out_of_domain:
            say(f"in_domain is false for {self.out_of_domain:,} of the texts, as unlike those that the model learnt.")

    def answers(self) -> "Iterator[tuple[Record, Answer]]":
        for batch in self.batches:
            yield from zip(batch, self._answer(batch), strict=True)

    def added_columns(self, header: list[str]) -> tuple[list[str], dict[int, list[Any]]]:
        """Return the headings that a table with this header gains, and the cells under them for each line."""
        labeller, found = self._labeller(), find_columns(tuple(header), self.layout)
        table = TableSchema(1, len(header), {field: header.index(name) for field, name in found.items()}, tuple(header))
        pairs = (pair for batch in self.batches for pair in zip(batch, labeller.cells(batch), strict=True))
        return list(map(str, labeller.headings(table))), {record.line: cells for record, cells in pairs}

    def kept_cells(self, record: Record) -> dict[str, Any]:
        return {heading: _as_json(_find_cell(record.cells, name)) for heading, name in self.kept.items()}

    def write(self, target: Output | TextIO, format: str) -> None:
        """Write a labelled sheet for `csv` and `xlsx`, id and label for `tsv`, and otherwise JSON lines."""
        if format not in ("csv", "xlsx"):
            line = self._tsv_line if format == "tsv" else self._json_line
            write_lines((list(map(line, batch, self._answer(batch))) for batch in self.batches), target)
            return
        with labelled_sheet(self.paths, self.layout, self.batches, self._labeller()) as sheet:
            if format == "xlsx" and isinstance(target, Output):
                write_xlsx(sheet, target)
            else:
                write_csv(sheet, target)

    def _labeller(self) -> Labeller:
        extras = {heading: partial(_cell_text, name=name) for heading, name in self.kept.items()}
        return Labeller(self.task, self._answer, BATCH_SIZE, self.classifier.domain is not None, self.skipped, extras)

    def _answer(self, records: list[Record]) -> "list[Answer]":
        """Return the answers for a batch: from the journal as far as it has them, and then from the model."""
        replayed = self.journal.replay(records) if self.journal else []
        rest = records[len(replayed) :]
        computed = self.classifier.answers(texts_of(rest), [record.context or "" for record in rest])
        if self.journal:
            self.journal.append(rest, computed)
        self.progress.advance(len(replayed), len(computed))
        self.out_of_domain += sum(answer.get("in_domain") is False for answer in replayed + computed)
        return replayed + computed

    def _json_line(self, record: Record, answer: "Answer") -> str:
        return json_line({"id": record.id, "text": record.text, **answer, **self.kept_cells(record)})

    def _tsv_line(self, record: Record, answer: "Answer") -> str:
        cells = [record.id or "", str(answer_cells(self.task, answer)[0])]
        cells += [_cell_text(record, name) for name in self.kept.values()]
        if any(mark in cell for cell in cells for mark in "\t\r\n"):
            raise UserError(f"{record.place}: a TSV cannot hold a tab or a line break in {cells}. Use --format jsonl.")
        return "\t".join(cells)

    def _require_columns(self, names: list[str]) -> None:
        """Read until each of these columns has been met, and refuse one that no record has."""
        if names and not self.paths:
            raise UserError(
                "--keep needs columns, and standard input has a text on each line. Name a file, or /dev/stdin."
            )
        records, seen = scan_records(self.paths, self.layout), set[str]()
        missing = names if can_be_read_twice(self.paths) else []
        while missing and (record := next(records, None)):
            missing = [name for name in missing if _find_cell(record.cells, name, _MISSING) is _MISSING]
            seen.update(record.cells or ())
        if missing and seen:
            raise UserError(f"--keep: the input has no column '{missing[0]}'. {did_you_mean(missing[0], seen)}".strip())

    def _require_contexts(self) -> None:
        if can_be_read_twice(self.paths):
            require_contexts(self.classifier, scan_records(self.paths, self.layout))
            return
        first = next(self.batches, [])  # Of a pipe, only the first batch can be checked ahead.
        require_contexts(self.classifier, first)
        self.batches = chain([first], self.batches)


def _cell_text(record: Record, name: str) -> str:
    cell = _as_json(_find_cell(record.cells, name))
    if cell is None:
        return ""
    return escape_controls(cell) if isinstance(cell, str) else json_line(cell)


def _find_cell(cells: Any, name: str, default: Any = None) -> Any:
    """Look up a name exactly, then ignoring case and outer spaces, and then as a dotted path into a JSON object."""
    if not isinstance(cells, Mapping):
        return default
    similar = (key for key in cells if str(key).strip().casefold() == name.strip().casefold())
    if (key := name if name in cells else next(similar, None)) is not None:
        return cells[key]
    outer, dot, inner = name.partition(".")
    return _find_cell(cells.get(outer), inner, default) if dot else default


def _as_json(value: Any) -> Any:
    match value:
        case dict():
            return {key: _as_json(each) for key, each in value.items()}
        case list() | tuple():
            return list(map(_as_json, value))
        case float():
            return value if math.isfinite(value) else None
        case None | int() | str():
            return value
    return str(value)  # a date
