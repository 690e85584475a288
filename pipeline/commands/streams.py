"""The texts of files or of standard input, in batches, going on past the lines that cannot be read."""

import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from ...core.errors import UserError
from ...core.progress import warn
from ...corpus.readers import Broken, Layout, Record, read_rows

READ_BYTES = 1 << 16
FIRST_BATCH = 32
MOST_REPORTED = 100
STANDARD_INPUT = "Standard input"

Row = Record | Broken


class PassedOver:
    """Reports broken lines. A file that has nothing else is being misread, and is refused."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, row: Broken) -> None:
        self.count += 1
        if self.count <= MOST_REPORTED:
            warn(f"{row.place}: {row.reason}. It is passed over.")

    def mention(self) -> None:
        if self.count:
            listed = f", of which the first {MOST_REPORTED} are listed above" * (self.count > MOST_REPORTED)
            warn(f"lines that could not be read, and have no answer: {self.count:,}{listed}.")


def refuse(row: Broken) -> None:
    raise UserError(f"{row.place}: {row.reason}.")


def can_be_read_twice(files: list[Path]) -> bool:
    """Unlike a pipe."""
    return bool(files) and all(path.is_file() or path.is_dir() for path in files)


def batches_of(
    files: list[Path] | None, layout: Layout, size: int, on_broken: Callable[[Broken], None] = refuse
) -> Iterator[list[Record]]:
    """They grow to `size`, so that the first answers come soon. From a pipe, each is what has arrived."""
    if files:
        rows = chain.from_iterable(_rows_in(path, layout) for path in files)
        sizes = chain((FIRST_BATCH << step for step in range((size // FIRST_BATCH).bit_length())), repeat(size))
        groups = iter(lambda: list(islice(rows, next(sizes))), [])
    else:
        groups = (lines[start : start + size] for lines in _arriving() for start in range(0, len(lines), size))
    for group in groups:
        for row in (row for row in group if isinstance(row, Broken)):
            on_broken(row)
        if records := [row for row in group if isinstance(row, Record)]:
            yield records


def _rows_in(path: Path, layout: Layout) -> Iterator[Row]:
    rows = map(_numbered, enumerate(read_rows(path, layout), 1))
    start = []
    for row in rows:
        start.append(row)
        if isinstance(row, Record) or len(start) > MOST_REPORTED:
            break
    if start and isinstance(start[-1], Broken):
        refuse(start[0])
    return chain(start, rows)


def _numbered(placed: tuple[int, Row]) -> Row:
    """A record without an id gets its place in the file."""
    number, row = placed
    if isinstance(row, Record):
        if row.text is None:
            return Broken(row.line, "there is no text. Name its column with --column text=NAME", file=row.file)
        row.id = row.id or str(number)
    return row


def _arriving() -> Iterator[list[Row]]:
    stream: Any = sys.stdin.buffer
    unfinished, done = bytearray(), 0
    while chunk := stream.read1(READ_BYTES):
        unfinished += chunk
        if b"\n" in chunk:
            *lines, unfinished = unfinished.split(b"\n")
            yield [_typed(number, line) for number, line in enumerate(lines, done + 1)]
            done += len(lines)
            sys.stdout.flush()  # the other end may wait for these answers before it writes more
    if unfinished:
        yield [_typed(done + 1, unfinished)]


def _typed(number: int, line: bytearray) -> Row:
    try:
        return Record(number, str(number), line.decode("utf-8-sig").rstrip("\r"), file=STANDARD_INPUT)
    except UnicodeDecodeError:
        return Broken(number, "not UTF-8. Name the file instead of piping it", file=STANDARD_INPUT)
