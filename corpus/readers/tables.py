"""Delimited text: CSV and TSV with a header, and the shared tasks' TSV without one."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

from ...core.errors import UserError
from .grid import ID, JUDGED_LINES, TITLE_LINES, Grid, Lines, Table, headed_table, headerless_table
from .layout import Layout
from .record import Broken
from .rows import SAY_QUOTED, SAY_UNQUOTED, Splitter
from .source import SAMPLE_BYTES, Source

DELIMITERS = "\t,;|"
SAMPLED_ROWS = 2000
ID_DIGITS_APART = 10
# How many quoted lines must have the table's shape to be rows: with every cell filled, with some, and in one column.
FULL_ROWS, SPARSE_ROWS, BARE_ROWS = 3, 10, 20
# In prose a space follows a comma, and `;)` is a wink. The last is R's write.table, which parts quoted cells by spaces.
_TIGHT_DELIMITERS = ("\t", ",(?! )", ";(?! |-?[)(])", r"\|(?! )", '^"" .*""')
_NUMBER = re.compile(r"\d+(\.0)?")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


@dataclass
class DelimitedGrid(Grid):
    delimiter: str
    quoted: bool


def delimited_grid(source: Source, layout: Layout) -> DelimitedGrid | None:
    if not (found := _find_table(source, layout)):
        return None
    delimiter, table = found
    if table.width == 1 and ".csv" in source.suffixes:
        delimiter = _single_column_delimiter(source)
    body = source.head[table.skipped_lines :]
    splitter = _splitter(source, layout, delimiter, table, body)
    sample = [cells for _, cells in islice(splitter.rows(body), SAMPLED_ROWS) if isinstance(cells, list)]
    if layout.quotes is None:
        splitter.doubt = partial(_settle_stray_quote, source, delimiter)
    lines = _lines(source, table, layout, splitter)
    by_a_program = splitter.quotes_plain_cells or any("\n" in cell for cells in sample for cell in cells)
    quoted = by_a_program if splitter.quoted is None else splitter.quoted
    return DelimitedGrid(table, lines, layout, source, sample, delimiter, quoted)


def is_table(source: Source) -> bool:
    """By its name, or since its lines have the same count of a delimiter."""
    if {".csv", ".tsv"} & source.suffixes:
        return True
    lines = [
        re.sub(r"&#?\w+;", "", _QUOTED.sub('""', line.strip()[:2000])) for line in source.head[:50] if line.strip()
    ]
    for delimiter in _TIGHT_DELIMITERS:
        counts = Counter(len(re.findall(delimiter, line)) for line in lines)
        count, agreeing = counts.most_common(1)[0] if lines else (0, 0)
        if count and agreeing >= max(0.8 * len(lines), 2 if count > 1 or delimiter == "\t" else 3):
            return True
    return False


def _find_table(source: Source, layout: Layout) -> tuple[str, Table] | None:
    """Unless the file looks like a table or the user says so, a header takes two known names: prose has commas."""
    head, surely = source.head[:JUDGED_LINES], is_table(source) or "text" in layout.named
    if positions := layout.positions:
        delimiter = max(DELIMITERS, key=lambda each: sum(each in line for line in head))
        widths = (len(_cells(line, delimiter)) for line in head if line.strip())
        return delimiter, Table(0, max(next(widths, 0), 1 + max(positions.values())), positions)
    candidates = [
        (number, delimiter, _cells(line, delimiter))
        for number, line in enumerate(head[:TITLE_LINES], 1)
        for delimiter in _likely_delimiters(line)
    ]
    for number, delimiter, names in candidates:
        if table := headed_table(number, names, layout, fewest=1 if surely and number == 1 else 2):
            return delimiter, table
    for delimiter in DELIMITERS if surely else "\t":
        if table := headerless_table([[cell.strip() for cell in _cells(line, delimiter)] for line in head]):
            return delimiter, table
    for number, delimiter, names in candidates if surely else []:
        if table := headed_table(number, names, layout, fewest=1):
            return delimiter, table
    return None


def _likely_delimiters(line: str) -> list[str]:
    return sorted((each for each in DELIMITERS if each in line), key=line.count, reverse=True) or ["\t"]


def _cells(line: str, delimiter: str) -> list[str]:
    """Of one line by itself, while the table's shape is still unknown."""
    if delimiter == "\t":
        return [cell[1:-1] if _QUOTED.fullmatch(cell) else cell for cell in line.rstrip("\n").split("\t")]
    return next(csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True), [])


def _single_column_delimiter(source: Source) -> str:
    """None shows in the header. It is a quoted CSV if it parses as one, and otherwise a text on each line."""
    for delimiter in ",;":
        rows = [cells for _, cells in Splitter(delimiter, 1, source.refusal, padded=True).rows(source.head)]
        # The sample may end inside a quoted text.
        judged = rows[: len(rows) // 2] if len(source.sample) == SAMPLE_BYTES else rows
        if all(isinstance(cells, list) and len(cells) < 2 for cells in judged):
            return delimiter
    return "\t"


def _splitter(source: Source, layout: Layout, delimiter: str, table: Table, body: list[str]) -> Splitter:
    padded = bool(re.search(f'{re.escape(delimiter)} +"(?!")', source.start))
    rows = [cells for line in body[:SAMPLED_ROWS] if len(cells := line.rstrip("\n").split(delimiter)) == table.width]
    quoted = True if layout.quotes is None and delimiter != "\t" else layout.quotes
    holds_row = _row_finder(table, rows)
    return Splitter(delimiter, table.width, source.refusal, quoted, padded, holds_row, _quotes_plain_cells(rows))


def _quotes_plain_cells(rows: list[list[str]]) -> bool:
    """Whether a program wrote them: it quotes in every row, or doubles inner quotes more often than it leaves any."""
    with_quotes = [cell for row in rows for cell in row if '"' in cell]
    enclosed = [cell for cell in with_quotes if _QUOTED.fullmatch(cell)]
    left_bare = sum(not cell.startswith('"') and not cell.endswith('"') for cell in with_quotes)
    return len(enclosed) >= len(rows) or sum('""' in cell for cell in enclosed) > left_bare


def _row_finder(table: Table, rows: list[list[str]]) -> Callable[[list[list[str]]], bool]:
    """Tells whether the lines of one quoted text hold a row, known by an id or a label in its place, or by shape."""
    text = table.columns.get("text", 0)
    unquoted = [row for row in rows if not any('"' in cell for cell in row)]
    numbered = (at for at in range(table.width) if unquoted and all(ID.fullmatch(row[at]) for row in unquoted))
    id_at = table.columns.get("id", next((at for at in numbered if at != text), None))
    label_at = table.columns.get("label")
    labels = Counter(row[label_at] for row in rows if row[label_at]) if label_at is not None else Counter()

    seldom_quoted = sum(row[text].startswith('"') for row in rows) <= 2

    def are_rows(lines: list[list[str]]) -> bool:
        """By their shape alone. In prose, a space follows a comma."""
        if table.width == 1:
            return seldom_quoted and len(lines) >= BARE_ROWS and all(map(any, lines))
        shaped = all(len(cells) == table.width and not any(each.startswith(" ") for each in cells) for cells in lines)
        return shaped and (len(lines) >= SPARSE_ROWS or sum(map(all, lines)) >= FULL_ROWS)

    def holds_known_cell(lines: list[list[str]]) -> bool:
        # Its own id is counted from the side that the quotes do not reach.
        beside = [] if id_at is None else lines[0][id_at:] if id_at < text else lines[-1][id_at - table.width :]
        own_id = next(iter(beside), "")
        by_id = bool(ID.fullmatch(own_id))
        if (at := id_at if by_id else label_at) is None:
            return False
        # Cells before the opening quote and after the closing one prove nothing.
        inside = Counter(cells[at] for cells in (lines[1:] if at < text else lines[:-1]) if len(cells) == table.width)
        if by_id:
            like_own = _NUMBER if _NUMBER.fullmatch(own_id) else ID
            # Beside a tweet's id, a year or a price at the start of a line is no id.
            return any(like_own.fullmatch(cell) and len(own_id) - len(cell) < ID_DIGITS_APART for cell in inside)
        return any(labels[cell] > count for cell, count in inside.items())

    return lambda lines: holds_known_cell(lines) or are_rows(lines)


def _settle_stray_quote(source: Source, delimiter: str, first: int, last: int, joined: bool) -> None:
    """A TSV shows which it is, since only a program doubles quotes. A CSV would swallow the rows."""
    doubt = f"lines {first} to {last} stand between two quotes, yet are shaped like rows"
    if delimiter != "\t":
        raise UserError(f"{source.path}: {doubt}. If they are rows, say {SAY_UNQUOTED}; if one text, {SAY_QUOTED}.")
    reading, other = ("one text", SAY_UNQUOTED) if joined else ("rows", SAY_QUOTED)
    source.mention(f"{doubt}. They are read as {reading}, as are any like them; {other} reads them otherwise", reading)


def _lines(source: Source, table: Table, layout: Layout, splitter: Splitter) -> Lines:
    lines, delimiter = source.lines(), splitter.delimiter
    last_needed = max((at for field, at in table.columns.items() if layout.wants(field)), default=0)
    # One at a time, so that a stray quote in a title cannot swallow the table.
    for number, line in zip(range(1, table.skipped_lines + 1), lines, strict=False):
        yield number, _cells(line.rstrip("\r\n"), delimiter)
    for number, cells in splitter.rows(lines, table.skipped_lines + 1):
        if isinstance(cells, Broken) or not (joined := "".join(cells)).strip():
            yield number, cells
        elif reason := source.undecodable(joined):
            yield number, Broken(number, reason, cells)
        elif len(cells) <= last_needed or "".join(cells[table.width :]).strip():
            remedy = f"put quotes around a text that holds {delimiter!r} or a line break"
            yield number, Broken(number, f"found {len(cells)} columns instead of {table.width}; {remedy}", cells)
        else:
            yield number, cells
