"""The texts of files or of standard input, in batches, going on past the lines that cannot be read."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, islice, repeat
from pathlib import Path
from typing import Any, TextIO, TypeVar

from ...core.errors import UserError
from ...core.progress import warn
from ...corpus.readers import Broken, Layout, Record, limits, read_rows

READ_BYTES = 1 << 16
UTF8_BYTES = 4  # at most, for a character
FIRST_BATCH = 32
MOST_REPORTED = 100
STANDARD_INPUT = "Standard input"

Row = Record | Broken
AnyRow = TypeVar("AnyRow", bound=Row)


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
            listed = f", of which the first {MOST_REPORTED} are listed above" if self.count > MOST_REPORTED else ""
            warn(f"lines that could not be read, and have no answer: {self.count:,}{listed}.")


def refuse(row: Broken) -> None:
    raise UserError(f"{row.place}: {row.reason}.")


class Numbering:
    """Gives a record without an id its place in the file. Among several files that follows the name, as in a.csv:1."""

    def __init__(self, files: list[Path]) -> None:
        self.several = len(files) > 1
        self.counts: dict[str, Iterator[int]] = defaultdict(lambda: count(1))  # files of one name share a count

    def __call__(self, path: Path, rows: Iterable[AnyRow]) -> Iterator[AnyRow]:
        prefix = f"{path.name}:" if self.several else ""
        for row, number in zip(rows, self.counts[path.name], strict=False):
            if isinstance(row, Record):
                row.id = row.id or f"{prefix}{number}"
            yield row


def standard_input() -> TextIO:
    if sys.stdin is None:
        raise UserError("Standard input is closed, so there are no texts to read. Give them as an argument.")
    return sys.stdin


def can_be_read_twice(files: list[Path]) -> bool:
    """Unlike a pipe."""
    return bool(files) and all(path.is_file() or path.is_dir() for path in files)


def batches_of(
    files: list[Path] | None, layout: Layout, size: int, on_broken: Callable[[Broken], None] = refuse
) -> Iterator[list[Record]]:
    """They grow to `size`, so that the first answers come soon. From a pipe, each is what has arrived."""
    if files:
        numbered = Numbering(files)
        rows = chain.from_iterable(_sound(numbered(path, read_rows(path, layout))) for path in files)
        sizes = chain((FIRST_BATCH << step for step in range((size // FIRST_BATCH).bit_length())), repeat(size))
        groups = iter(lambda: list(islice(rows, next(sizes))), [])
    else:
        groups = (lines[start : start + size] for lines in _arriving() for start in range(0, len(lines), size))
    for group in groups:
        for row in (row for row in group if isinstance(row, Broken)):
            on_broken(row)
        if records := [row for row in group if isinstance(row, Record)]:
            yield records


def _sound(of_a_file: Iterator[Row]) -> Iterator[Row]:
    """The same rows, unless they start with so many broken ones that the file is being misread."""
    rows, start = map(_with_text, of_a_file), []
    for row in rows:
        start.append(row)
        if isinstance(row, Record) or len(start) > MOST_REPORTED:
            break
    if start and isinstance(start[-1], Broken):
        refuse(start[0])
    return chain(start, rows)


def _with_text(row: Row) -> Row:
    if isinstance(row, Record) and row.text is None:
        return Broken(row.line, "there is no text. Name its column with --column text=NAME", file=row.file)
    return row


def _arriving() -> Iterator[list[Row]]:
    stream: Any = standard_input().buffer
    unfinished, done = bytearray(), 0
    while chunk := stream.read1(READ_BYTES):
        unfinished += chunk
        if b"\n" in chunk:
            *lines, unfinished = unfinished.split(b"\n")
            yield [_typed(number, line) for number, line in enumerate(lines, done + 1)]
            done += len(lines)
            if sys.stdout:
                sys.stdout.flush()  # the other end may wait for these answers before it writes more
        if len(unfinished) > UTF8_BYTES * limits.RECORD_SIZE:
            refuse(Broken(done + 1, limits.TOO_LONG, file=STANDARD_INPUT))
    if unfinished:
        yield [_typed(done + 1, unfinished)]


def _typed(number: int, line: bytearray) -> Row:
    try:
        text = line.decode("utf-8-sig").rstrip("\r")
    except UnicodeDecodeError:
        return Broken(number, "not UTF-8. Name the file instead of piping it", file=STANDARD_INPUT)
    if len(text) > limits.RECORD_SIZE:
        refuse(Broken(number, limits.TOO_LONG, file=STANDARD_INPUT))
    return Record(number, str(number), text, file=STANDARD_INPUT)
