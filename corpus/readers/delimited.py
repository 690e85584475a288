"""Delimited text: CSV and TSV, with or without a header. A file has one dialect, and is parsed strictly in it."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import NoReturn

from ...core.errors import UserError, how_to_name
from . import limits
from .grid import Grid, Lines
from .heuristics import dialect, header
from .heuristics.header import TableSchema
from .heuristics.repairs import SAMPLE_TEXTS
from .record import BrokenLine
from .source import SAMPLE_BYTES, Source

QUOTES_OPTION = "--quotes (in a recipe, quotes: true)"
NO_QUOTES_OPTION = "--no-quotes (in a recipe, quotes: false)"
AMBIGUOUS_LINES = 10  # a quoted cell with this many lines that could be rows is doubted in any file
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
        unread, retry, taken, reread = iter(lines), deque[str](), list[str](), 0

        def next_line() -> str | None:
            return retry.popleft() if retry else next(unread, None)

        def row_lines() -> Iterator[str]:
            size = len(taken[0])
            yield taken[0]
            while size <= limits.RECORD_SIZE and (line := next_line()) is not None:
                size += len(line)
                taken.append(line)
                yield line

        while (line := next_line()) is not None:
            taken = [line]
            cells = self._parse_quoted(row_lines()) if self.quoted and '"' in line else self.split(line)
            if cells is None:
                retry.extendleft(reversed(taken[1:]))
                reread += len(taken) - 1
                if reread > limits.REREAD_LINES + 10 * number:
                    raise self.source.refusal(number, f"too many quotes never close. Try {NO_QUOTES_OPTION}")
                taken = [line]
            yield number, taken, cells
            number += len(taken)

    def _parse_quoted(self, lines: Iterable[str]) -> list[str] | None:
        hidden = (line.replace("\r", _HIDDEN_CR, line.rstrip("\r\n").count("\r")) for line in lines)
        try:
            cells = next(csv.reader(hidden, delimiter=self.delimiter, strict=True, skipinitialspace=self.padded))
        except csv.Error:
            return None
        return [cell.replace(_HIDDEN_CR, "\r") for cell in cells]

    def rows_if_unquoted(self, lines: list[str]) -> int:
        """Return how many of a row's lines would be whole rows without quoting, or 0 unless the first and last are."""
        # In prose a space follows a comma.
        whole = [
            bool(line.strip()) and line.count(self.delimiter) == self.width - 1 and f"{self.delimiter} " not in line
            for line in lines
        ]
        return sum(whole) if whole[0] and whole[-1] else 0

    def needs_quotes(self, lines: list[str], cells: list[str]) -> bool:
        """Return whether a parsed row shows that a program quoted it: it has escaped quotes, or would not fit."""
        escapes = len(lines) == 1 and '""' in lines[0] and cells != self.split(lines[0])
        return escapes or (len(cells) == self.width and '"' in lines[0] and not self.rows_if_unquoted(lines))


def is_delimited(source: Source) -> bool:
    return _find_table(source) is not None


@contextmanager
def open_delimited(source: Source) -> Iterator[DelimitedGrid]:
    delimiter, schema = _find_table(source) or refuse_without_text(source)
    if schema.width == 1 and ".csv" in source.suffixes:
        delimiter = _single_column_delimiter(source)
    body, quoted = source.head[schema.skipped_lines :], source.layout.quotes
    if quoted is None:
        quoted = delimiter != "\t" or dialect.is_quoted_tsv("".join(body))
    parser = RowParser(source, delimiter, schema.width, quoted, dialect.has_padded_quotes(source.start, delimiter))
    sample = [(lines, cells) for _, lines, cells in islice(parser.parse(body), SAMPLE_TEXTS) if cells]
    lines = _lines(parser, schema, any(parser.needs_quotes(*row) for row in sample))
    yield DelimitedGrid(schema, lines, source, [cells for _, cells in sample], delimiter, quoted)


def refuse_without_text(source: Source) -> NoReturn:
    first = next(filter(None, map(str.strip, source.head)))
    raise UserError(
        f"{source.path}: no column of text was found; the file starts with {first[:80]!r}. Head that column "
        f"text, or give its name or number with {how_to_name('text')}."
    )


def _find_table(source: Source) -> tuple[str, TableSchema] | None:
    """Return the delimiter and the schema, or None if no column of texts or labels is found."""
    head, layout = source.head[: header.SAMPLE_LINES], source.layout
    if positions := layout.positions:
        delimiter = dialect.guess_delimiter(head)
        widths = (len(dialect.split_line(line, delimiter)) for line in head if line.strip())
        return delimiter, TableSchema(0, max(next(widths, 0), 1 + max(positions.values())), positions)
    # Prose has commas too, so a header needs two known names unless the file is evidently a table.
    is_table = dialect.looks_delimited(source) or "text" in layout.named
    headers = [
        (number, delimiter, dialect.split_line(line, delimiter))
        for number, line in enumerate(head[: header.MAX_TITLE_LINES], 1)
        for delimiter in dialect.header_delimiters(line)
    ]
    for number, delimiter, names in headers:
        if schema := header.schema_from_header(number, names, layout, min_known=1 if is_table and number == 1 else 2):
            return delimiter, schema
    for delimiter in "\t,;|" if is_table else "\t":
        rows = [[cell.strip() for cell in dialect.split_line(line, delimiter)] for line in head]
        if schema := header.schema_from_content(rows):
            return delimiter, schema
    for number, delimiter, names in headers if is_table else []:
        if schema := header.schema_from_header(number, names, layout, min_known=1):
            return delimiter, schema
    return None


def _single_column_delimiter(source: Source) -> str:
    """Return a delimiter under which the file parses as one quoted column, or else a tab, for a text on each line."""
    for delimiter in ",;":
        rows = [cells for _, _, cells in RowParser(source, delimiter, 1, padded=True).parse(source.head)]
        if len(source.sample) == SAMPLE_BYTES:  # the sample may end inside a quoted text
            rows = rows[: len(rows) // 2]
        if all(cells is not None and len(cells) < 2 for cells in rows):
            return delimiter
    return "\t"


def _lines(parser: RowParser, schema: TableSchema, needs_quotes: bool) -> Lines:
    """Yield every line's cells. `needs_quotes` says that some sampled row can only be read as quoted."""
    source, delimiter = parser.source, parser.delimiter
    lines, guessed = source.lines(), source.layout.quotes is None
    last_needed = max((at for field, at in schema.columns.items() if source.layout.wants(field)), default=0)
    # Two stray quotes would silently merge the rows between them. In a single column, any line could be a row.
    if schema.width > 1:
        ambiguous_from = AMBIGUOUS_LINES if needs_quotes else 2
    else:
        ambiguous_from = float("inf") if needs_quotes else AMBIGUOUS_LINES

    # The titles are split one at a time, so that a stray quote in one cannot swallow the table.
    for number, line in zip(range(1, schema.skipped_lines + 1), lines, strict=False):
        yield number, dialect.split_line(line.rstrip("\r\n"), delimiter)
    for number, row_lines, cells in parser.parse(lines, schema.skipped_lines + 1):
        if guessed and len(row_lines) > 1 and parser.rows_if_unquoted(row_lines) >= ambiguous_from:
            raise UserError(
                f"{source.path}: lines {number} to {number + len(row_lines) - 1} stand between two quotes, yet look "
                f"like rows. If they are rows, say {NO_QUOTES_OPTION}; if they are one text, say {QUOTES_OPTION}."
            )
        reason = None
        if cells is None:
            cells = parser.split(row_lines[0])
            if not (guessed and delimiter == "\t"):  # TSV has no standard, and a tweet may start with a quote
                reason = f"a quotation mark is out of place. If the file's quotes are only text, say {NO_QUOTES_OPTION}"
        if not reason and (joined := "".join(cells)).strip():
            reason = source.decoding_error(joined)
            if not reason and (len(cells) <= last_needed or "".join(cells[schema.width :]).strip()):
                remedy = f"put quotes around a text that holds {delimiter!r} or a line break"
                if not parser.quoted:
                    remedy += f", and say {QUOTES_OPTION}"
                reason = f"found {len(cells)} columns instead of {schema.width}; {remedy}"
        yield number, BrokenLine(number, reason, cells) if reason else cells
