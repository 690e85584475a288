"""Delimited text: CSV and TSV, with or without a header. A file has one dialect, and is parsed strictly in it."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import NoReturn

from ...core.errors import UserError, how_to_name
from . import limits
from .grid import Grid, Lines
from .heuristics import dialect
from .heuristics.header import TableSchema, find_table
from .heuristics.repairs import SAMPLE_TEXTS
from .record import BrokenLine
from .source import Source

QUOTES_OPTION = "--quotes (in a recipe, quotes: true)"
NO_QUOTES_OPTION = "--no-quotes (in a recipe, quotes: false)"
# csv.reader refuses a carriage return in an unquoted cell, which a tweet may have, so it is hidden while parsing.
_HIDDEN_CR = "\ud800\0"

csv.field_size_limit(limits.RECORD_SIZE)


@dataclass
class DelimitedGrid(Grid):
    delimiter: str
    quoted: bool


@dataclass
class RowParser:
    """Splits lines into cells with `csv.reader`, and recovers from a row that it cannot parse."""

    source: Source
    delimiter: str
    width: int
    quoted: bool = True
    padded: bool = False  # whether a space may stand before an opening quote

    def split(self, line: str) -> list[str]:
        """Split a line as if its quotes were text."""
        return line.rstrip("\r\n").split(self.delimiter)

    def parse(self, lines: Iterable[str], number: int = 1) -> Iterator[tuple[int, list[str], list[str] | None]]:
        """Yield each row's line number, its lines, and its cells or None if it is malformed.

        A malformed row costs only its first line. The lines that its open quote ran over are parsed again.
        """
        if not self.quoted:
            yield from ((number, [line], self.split(line)) for number, line in enumerate(lines, number))
            return
        unread, retry, taken, reread, hidden = iter(lines), deque[str](), list[str](), 0, False

        def feed() -> Iterator[str]:
            nonlocal hidden
            size = 0
            for line in chain((retry.popleft() for _ in range(len(retry))), unread):
                size = size + len(line) if taken else len(line)
                taken.append(line)
                if size > limits.RECORD_SIZE:
                    return
                if "\r" in (body := line.rstrip("\r\n")):
                    line, hidden = line.replace("\r", _HIDDEN_CR, body.count("\r")), True
                yield line

        while True:
            try:
                for cells in csv.reader(feed(), delimiter=self.delimiter, strict=True, skipinitialspace=self.padded):
                    if hidden:
                        cells, hidden = [cell.replace(_HIDDEN_CR, "\r") for cell in cells], False
                    yield number, taken, cells
                    number, taken = number + len(taken), []
                return
            except csv.Error:
                retry.extendleft(reversed(taken[1:]))
                reread += len(taken) - 1
            if reread > limits.REREAD_LINES + 10 * number:
                raise self.source.refusal(number, f"too many quotes never close. Try {NO_QUOTES_OPTION}")
            yield number, taken[:1], None
            number, taken = number + 1, []


def is_delimited(source: Source) -> bool:
    return find_table(source) is not None


@contextmanager
def open_delimited(source: Source) -> Iterator[DelimitedGrid]:
    delimiter, schema = find_table(source) or refuse_without_text(source)
    if schema.width == 1 and ".csv" in source.suffixes:
        delimiter = _single_column_delimiter(source)
    body, quoted = source.head[schema.skipped_lines :], source.layout.quotes
    if quoted is None:
        quoted = delimiter != "\t" or dialect.is_quoted_tsv("".join(body))
    parser = RowParser(source, delimiter, schema.width, quoted, dialect.has_padded_quotes(source.start, delimiter))
    sample = [(lines, cells) for _, lines, cells in islice(parser.parse(body), SAMPLE_TEXTS) if cells]
    lines = _lines(parser, schema, dialect.StrayQuoteCheck(delimiter, schema.width, sample))
    yield DelimitedGrid(schema, lines, source, [cells for _, cells in sample], delimiter, quoted)


def refuse_without_text(source: Source) -> NoReturn:
    first = next(filter(None, map(str.strip, source.head)))
    raise UserError(
        f"{source.path}: no column of text was found; the file starts with {first[:80]!r}. Head that column "
        f"text, or give its name or number with {how_to_name('text')}."
    )


def _single_column_delimiter(source: Source) -> str:
    """Return a delimiter under which the file parses as one quoted column, or else a tab, for a text on each line."""
    for delimiter in ",;":
        rows = [cells for _, _, cells in RowParser(source, delimiter, 1, padded=True).parse(source.head)]
        if not source.is_whole:  # the sample may end inside a quoted text
            rows = rows[: len(rows) // 2]
        if all(cells is not None and len(cells) < 2 for cells in rows):
            return delimiter
    return "\t"


def _lines(parser: RowParser, schema: TableSchema, stray_quotes: dialect.StrayQuoteCheck) -> Lines:
    """Yield the cells of every row, titles and blank rows included, or the reason why it is broken."""
    source, delimiter = parser.source, parser.delimiter
    lines, guessed = source.lines(), source.layout.quotes is None
    width, needed = schema.width, [at for field, at in schema.columns.items() if source.layout.wants(field)]
    last_needed = min(width - 1, max(needed, default=0))
    # The titles are split one at a time, so that a stray quote in one cannot swallow the table.
    for number, line in zip(range(1, schema.skipped_lines + 1), lines, strict=False):
        yield number, dialect.split_line(line.rstrip("\r\n"), delimiter)
    for number, row_lines, cells in parser.parse(lines, schema.skipped_lines + 1):
        if guessed and cells and len(row_lines) > 1 and stray_quotes.may_hide_rows(row_lines, cells):
            raise UserError(
                f"{source.path}: lines {number} to {number + len(row_lines) - 1} stand between two quotes, yet look "
                f"like rows. If they are rows, say {NO_QUOTES_OPTION}; if they are one text, say {QUOTES_OPTION}."
            )
        reason = None
        if cells is None:
            cells = parser.split(row_lines[0])
            if not (guessed and delimiter == "\t"):  # TSV has no standard, and a tweet may start with a quote
                reason = f"a quotation mark is out of place. If the file's quotes are only text, say {NO_QUOTES_OPTION}"
        reason = reason or source.decoding_error("".join(cells))
        if not reason and len(cells) != width and "".join(cells[width if len(cells) > last_needed else 0 :]).strip():
            remedy = f"put quotes around a text that holds {delimiter!r} or a line break"
            if not parser.quoted:
                remedy += f", and say {QUOTES_OPTION}"
            reason = f"found {len(cells)} columns instead of {width}; {remedy}"
        yield number, BrokenLine(number, reason, cells) if reason else cells
