"""Streaming the records of files or of standard input in batches, and showing the progress through them."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, count, islice, repeat
from pathlib import Path
from typing import Any, Self, TextIO, TypeVar

from ...core.errors import UserError
from ...core.progress import REPORT_SECONDS, format_duration, say, warn
from ...corpus.readers import Record, limits, read_rows
from ...corpus.readers.layout import FileLayout
from ...corpus.readers.record import BrokenLine

READ_BYTES = 1 << 16
MAX_BYTES_PER_CHARACTER = 4
FIRST_BATCH_SIZE = 32
MAX_REPORTED_LINES = 100
FIRST_REPORT_SECONDS = 2
MIN_REPORTED_TEXTS = 1000  # A pipe that is sent a text now and then has no progress worth reporting.
COUNT_AHEAD = 20  # For each text that is answered, this many are counted towards the total.
STANDARD_INPUT = "Standard input"

Row = Record | BrokenLine
AnyRow = TypeVar("AnyRow", bound=Row)


class SkippedLines:
    """A handler of broken lines that warns of the first ones and counts them all."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, row: BrokenLine) -> None:
        self.count += 1
        if self.count <= MAX_REPORTED_LINES:
            warn(f"{row.place}: {row.reason}. It is passed over.")

    def warn_total(self) -> None:
        if self.count:
            note = f" The first {MAX_REPORTED_LINES} are listed above." if self.count > MAX_REPORTED_LINES else ""
            warn(f"lines that could not be read, and have no answer: {self.count:,}.{note}")


def refuse(row: BrokenLine) -> None:
    """Handle a broken line by raising `UserError`."""
    raise UserError(f"{row.place}: {row.reason}.")


class Numbering:
    """Gives each record that has no id its position in the file: `1`, or with several files `a.csv:1`."""

    def __init__(self, files: list[Path]) -> None:
        self.has_several_files = len(files) > 1
        self.counts: dict[str, Iterator[int]] = defaultdict(lambda: count(1))  # Files of one name share a count.

    def __call__(self, path: Path, rows: Iterable[AnyRow]) -> Iterator[AnyRow]:
        prefix = f"{path.name}:" if self.has_several_files else ""
        for row, number in zip(rows, self.counts[path.name], strict=False):
            if isinstance(row, Record):
                row.id = row.id or f"{prefix}{number}"
            yield row


def standard_input() -> TextIO:
    if sys.stdin is None:
        raise UserError("Standard input is closed, so there are no texts to read. Give them as an argument.")
    return sys.stdin


def can_be_read_twice(files: list[Path]) -> bool:
    """Return whether there are files, and none of them is a pipe."""
    return bool(files) and all(path.is_file() or path.is_dir() for path in files)


def scan_records(files: list[Path], layout: FileLayout) -> Iterator[Record]:
    """Yield the files' records for a pass before or beside the real one, which reports the broken lines."""
    return (row for path in files for row in read_rows(path, layout) if isinstance(row, Record))


def read_batches(
    files: list[Path], layout: FileLayout, size: int, on_broken: Callable[[BrokenLine], None] = refuse
) -> Iterator[list[Record]]:
    """Yield batches of up to `size` records, from the files or, if there are none, from standard input.

    Batches of files start small, so that the first answers come soon. A batch of standard input is what has arrived.
    """
    if files:
        numbered = Numbering(files)
        rows = chain.from_iterable(_checked_rows(numbered(path, read_rows(path, layout))) for path in files)
        doublings = range((size // FIRST_BATCH_SIZE).bit_length())
        sizes = chain((FIRST_BATCH_SIZE << step for step in doublings), repeat(size))
        groups = iter(lambda: list(islice(rows, next(sizes))), [])
    else:
        groups = (lines[start : start + size] for lines in _arriving_lines() for start in range(0, len(lines), size))
    for group in groups:
        for row in (row for row in group if isinstance(row, BrokenLine)):
            on_broken(row)
        if records := [row for row in group if isinstance(row, Record)]:
            yield records


def _checked_rows(file_rows: Iterator[Row]) -> Iterator[Row]:
    """Return a file's rows, but refuse a file that starts with only broken ones, because it is being misread."""
    rows, start = map(_broken_without_text, file_rows), []
    for row in rows:
        start.append(row)
        if isinstance(row, Record) or len(start) > MAX_REPORTED_LINES:
            break
    if start and isinstance(start[-1], BrokenLine):
        refuse(start[0])
    return chain(start, rows)


def _broken_without_text(row: Row) -> Row:
    if isinstance(row, Record) and row.text is None:
        return BrokenLine(row.line, "there is no text. Name its column with --column text=NAME", file=row.file)
    return row


def _arriving_lines() -> Iterator[list[Row]]:
    """Yield the complete lines of standard input as they arrive."""
    stream: Any = standard_input().buffer
    unfinished, done = bytearray(), 0
    while chunk := stream.read1(READ_BYTES):
        unfinished += chunk
        if b"\n" in chunk:
            *lines, unfinished = unfinished.split(b"\n")
            yield [_parse_line(number, line) for number, line in enumerate(lines, done + 1)]
            done += len(lines)
            if sys.stdout:
                sys.stdout.flush()  # The other end may wait for these answers before it writes more.
        if len(unfinished) > MAX_BYTES_PER_CHARACTER * limits.RECORD_SIZE:
            refuse(BrokenLine(done + 1, limits.TOO_LONG, file=STANDARD_INPUT))
    if unfinished:
        yield [_parse_line(done + 1, unfinished)]


def _parse_line(number: int, line: bytearray) -> Row:
    try:
        text = line.decode("utf-8-sig").rstrip("\r")
    except UnicodeDecodeError:
        return BrokenLine(number, "not UTF-8. Name the file instead of piping it", file=STANDARD_INPUT)
    if len(text) > limits.RECORD_SIZE:
        refuse(BrokenLine(number, limits.TOO_LONG, file=STANDARD_INPUT))
    return Record(number, str(number), text, file=STANDARD_INPUT)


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
