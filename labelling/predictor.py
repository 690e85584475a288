"""The work of `predict`: batches of records in, and answers out in any format, with the columns of `--keep`."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TextIO

from ..core.errors import UserError, did_you_mean, how_to_name
from ..core.markup import escape_controls, json_line
from ..core.outputs import Output, write_lines
from ..core.progress import REPORT_SECONDS, format_duration, say, warn
from ..corpus.readers import Record
from ..corpus.readers.layout import FileLayout
from ..corpus.sheets.sheet import Labeller, labelled_sheet
from ..corpus.sheets.writing import write_csv, write_xlsx
from ..corpus.streams import SkippedLines, can_be_read_twice, read_batches, scan_records, texts_of
from ..tasks.formatting import answer_cells, column_names
from .journal import PredictionJournal

if TYPE_CHECKING:
    from ..inference.classifier import Classifier
    from ..inference.summarizers.base import Summarizer
    from ..tasks.task import Answer

BATCH_SIZE = 1024
FIRST_REPORT_SECONDS = 2
MIN_REPORTED_TEXTS = 1000  # A pipe that is sent a text now and then has no progress worth reporting.
COUNT_AHEAD = 20  # For each text that is answered, this many are counted towards the total.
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
        self.skipped = SkippedLines()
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

    def answers(self) -> "Iterator[tuple[Record, Answer]]":
        for batch in self.batches:
            yield from zip(batch, self._answer(batch), strict=True)

    def kept_cells(self, record: Record) -> dict[str, Any]:
        return {heading: _as_json(_find_cell(record.cells, name)) for heading, name in self.kept.items()}

    def write(self, target: Output | TextIO, format: str) -> None:
        """Write a labelled sheet for `csv` and `xlsx`, id and label for `tsv`, and otherwise JSON lines."""
        if format not in ("csv", "xlsx"):
            line = self._tsv_line if format == "tsv" else self._json_line
            write_lines((list(map(line, batch, self._answer(batch))) for batch in self.batches), target)
            return
        extras = {heading: partial(_cell_text, name=name) for heading, name in self.kept.items()}
        is_calibrated = self.classifier.domain is not None
        labeller = Labeller(self.task, self._answer, BATCH_SIZE, is_calibrated, self.skipped, extras)
        with labelled_sheet(self.paths, self.layout, self.batches, labeller) as sheet:
            if format == "xlsx" and isinstance(target, Output):
                write_xlsx(sheet, target)
            else:
                write_csv(sheet, target)

    def _answer(self, records: list[Record]) -> "list[Answer]":
        """Return the answers for a batch: from the journal as far as it has them, and then from the model."""
        replayed = self.journal.replay(records) if self.journal else []
        rest = records[len(replayed) :]
        computed = self.classifier.answers(texts_of(rest), [record.context or "" for record in rest])
        if self.journal:
            self.journal.append(rest, computed)
        self.progress.advance(len(replayed), len(computed))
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


class TextProgress:
    """A context that shows the count, rate and time left: as a bar on a terminal, and otherwise as occasional lines.

    Only reading a file gives its total, so a little more of it is counted after each batch, and no answer waits long.
    """

    def __init__(self, files: list[Path], layout: FileLayout, allow_bar: bool) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        console = Console(stderr=True)
        self.bar = Progress(
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=math.inf,  # One batch of a large model may take longer than the default period.
            disable=not (allow_bar and console.is_terminal),
        )
        self.bar.add_task("", total=None, visible=False)
        self.task = self.bar.tasks[0]
        self.uncounted = scan_records(files, layout) if can_be_read_twice(files) else None
        self.total = self.done = 0
        self.next_report = FIRST_REPORT_SECONDS

    def __enter__(self) -> Self:
        self.bar.advance(self.task.id, 0)  # The rate is measured from this sample.
        if not self.bar.disable:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def advance(self, replayed: int, computed: int) -> None:
        """Record a batch. The answers that were `replayed` from a journal do not count towards the rate."""
        self.done += replayed + computed
        self.bar.advance(self.task.id, computed)
        elapsed, rate = self.task.elapsed or 0, self.task.speed
        if elapsed < FIRST_REPORT_SECONDS or not rate:
            return
        self._count_ahead(COUNT_AHEAD * computed)
        if self.total or self.done >= MIN_REPORTED_TEXTS:
            self.bar.update(self.task.id, description=self._line(rate), visible=True)
            if self.bar.disable and elapsed >= self.next_report:
                self.next_report = elapsed + min(elapsed, REPORT_SECONDS)
                say(self.task.description)

    def _count_ahead(self, limit: int) -> None:
        if self.uncounted is None:
            return
        before = self.total
        with suppress(UserError):  # The real pass reports it.
            self.total += sum(1 for _ in islice(self.uncounted, limit))
        if self.total < before + limit:
            self.uncounted = None
            self.bar.update(self.task.id, total=self.task.completed + self.total - self.done)

    def _line(self, rate: float) -> str:
        if not self.total:
            return f"{self.done:,} texts, {rate:,.0f} a second"
        bound, total = "at least " if self.uncounted else "", max(self.total, self.done)
        left = format_duration((total - self.done) / rate)
        return f"{self.done:,} of {bound}{total:,} texts, {rate:,.0f} a second, {bound}{left} left"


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
