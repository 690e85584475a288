"""Streams the records of files or of standard input in batches, for a model to answer."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, islice, repeat
from pathlib import Path
from typing import Any, TextIO, TypeVar

from ..core.errors import UserError
from ..core.progress import warn
from .gold import GoldReader
from .readers import Record, layout_for, limits, read_rows
from .readers.layout import FileLayout, require_columns
from .readers.record import BrokenLine
from .readers.source import MAX_BYTES_PER_CHARACTER

READ_BYTES = 1 << 16
FIRST_BATCH_SIZE = 32
MAX_REPORTED_LINES = 100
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


def read_texts(files: list[Path], layout: FileLayout) -> list[Record]:
    """Return the records that have a text. One without an id gets its position in the file."""
    numbered, reader = Numbering(files), GoldReader(layout=layout)
    layout = layout_for(files, layout)
    records = [record for path in files for record in numbered(path, reader.texts(path, layout)) if record.text]
    reader.require_used()
    if not records:
        raise UserError(f"{files[0]} holds no texts.")
    return records


def standard_input() -> TextIO:
    if sys.stdin is None:
        raise UserError("Standard input is closed, so there are no texts to read. Give them as an argument.")
    return sys.stdin


def can_be_read_twice(files: list[Path]) -> bool:
    """Return whether there are files, and none of them is a pipe."""
    return bool(files) and all(path.is_file() or path.is_dir() for path in files)


def scan_records(files: list[Path], layout: FileLayout) -> Iterator[Record]:
    """Yield the files' records for a pass before or beside the real one, which reports the broken lines."""
    layout = layout_for(files, layout)
    return (row for path in files for row in read_rows(path, layout) if isinstance(row, Record))


def read_batches(
    files: list[Path], layout: FileLayout, size: int, on_broken: Callable[[BrokenLine], None] = refuse
) -> Iterator[list[Record]]:
    """Yield batches of up to `size` records, from the files or, if there are none, from standard input.

    Batches of files start small, so that the first answers come soon. A batch of standard input is what has arrived.
    """
    if files:
        numbered, layout = Numbering(files), layout_for(files, layout)
        rows = chain.from_iterable(_checked_rows(numbered(path, read_rows(path, layout))) for path in files)
        doublings = range((size // FIRST_BATCH_SIZE).bit_length())
        sizes = chain((FIRST_BATCH_SIZE << step for step in doublings), repeat(size))
        groups = iter(lambda: list(islice(rows, next(sizes))), [])
    else:
        groups = (lines[start : start + size] for lines in _arriving_lines() for start in range(0, len(lines), size))
    for group in groups:
        if len(files) == 1:  # Of several files, only the last may have a column.
            require_columns(layout.missing_columns())
        for row in (row for row in group if isinstance(row, BrokenLine)):
            on_broken(row)
        if records := [row for row in group if isinstance(row, Record)]:
            yield records
    require_columns(layout.missing_columns())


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
