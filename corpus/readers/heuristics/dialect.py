"""Guesses about delimited text: whether a file is a table, its delimiter, and whether its quotes are syntax.

`csv.Sniffer` cannot do this. It fails on a title above the header and on a single column, and takes `'` for a quote.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence

from ..source import Source

DELIMITERS = "\t;|,"  # the comma is last, because it is the one that cells most often hold
# In prose a space follows a comma, and `;)` is a wink. The last is for R's write.table, which delimits with spaces.
_DELIMITER_PATTERNS = ("\t", ",(?! )", ";(?! |-?[)(])", r"\|(?! )", '^"" .*""')
ID = re.compile(r"(?=\D*\d)[\w.,+-]+")
LONG_ID = 10  # characters; beside such ids, a year or a price that starts a line is no id
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_QUOTED_TSV_CELL = re.compile(rf"(?<![^\t\n]){_QUOTED.pattern}(?![^\t\n])")


def looks_delimited(source: Source) -> bool:
    """Return whether the file is named as a table, or most of its first lines have the same count of a delimiter."""
    if {".csv", ".tsv"} & source.suffixes:
        return any(map(str.strip, source.head))
    stripped = (line.strip()[:2000] for line in source.head[:50])
    lines = [re.sub(r"&#?\w+;", "", _QUOTED.sub('""', line)) for line in stripped if line]
    for pattern in _DELIMITER_PATTERNS if lines else []:
        [(count, agreeing)] = Counter(len(re.findall(pattern, line)) for line in lines).most_common(1)
        if count and agreeing >= max(0.8 * len(lines), 2 if count > 1 or pattern == "\t" else 3):
            return True
    return False


def guess_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that the most lines have outside quotes, or a tab if fewer than half have any."""
    unquoted = [line for line in _QUOTED.sub('""', "\n".join(lines)).split("\n") if line.strip()]
    counts = {delimiter: sum(delimiter in line for line in unquoted) for delimiter in DELIMITERS}
    best = max(counts, key=counts.__getitem__)
    return best if 2 * counts[best] >= len(unquoted) else "\t"


def header_delimiters(line: str) -> list[str]:
    """Return the delimiters that a possible header has, the most frequent first."""
    return sorted((each for each in "\t,;|" if each in line), key=line.count, reverse=True) or ["\t"]


def split_line(line: str, delimiter: str) -> list[str]:
    """Split one line leniently, for use while the table's dialect is still unknown."""
    if delimiter == "\t":
        return [cell[1:-1] if _QUOTED.fullmatch(cell) else cell for cell in line.rstrip("\n").split("\t")]
    return next(csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True), [])


def has_padded_quotes(text: str, delimiter: str) -> bool:
    """Return whether a space stands between a delimiter and an opening quote, as in a file that was typed."""
    return bool(re.search(f'{re.escape(delimiter)} +"(?!")', text))


def is_quoted_tsv(text: str) -> bool:
    """Return whether the quotes of a TSV are syntax, as spreadsheets write them, or text, as the shared tasks do.

    They are syntax if every row has a quoted cell, or if more cells need their quotes than have stray ones.
    """
    quoted, rest = _QUOTED_TSV_CELL.findall(text), _QUOTED_TSV_CELL.sub("_", text)
    needed = sum(bool(re.search('["\t\n]', cell[1:-1])) for cell in quoted)
    stray = len(re.findall('"[^\t\n]*', rest))
    rows = sum(bool(line.strip()) for line in rest.split("\n"))
    return '"' not in text or len(quoted) >= rows or needed > stray


class StrayQuoteCheck:
    """Notices a quoted cell that may really be several rows between two stray quotes. It never decides which."""

    # In a file that is evidently quoted, shape alone takes this many rows, or this many without an empty cell.
    MIN_ROWS, MIN_FULL_ROWS = 10, 3

    def __init__(self, delimiter: str, width: int, sample: Sequence[tuple[list[str], list[str]]]) -> None:
        """`sample` has the lines and the parsed cells of the first rows."""
        self.delimiter, self.width = delimiter, width
        self.evidently_quoted = any(self._needs_quotes(lines, cells) for lines, cells in sample)
        self.spaced = any(f"{delimiter} " in lines[0] and '"' not in lines[0] for lines, _ in sample)
        self.known = {value for _, cells in sample for value in _column_values(cells)}

    def may_hide_rows(self, lines: list[str], cells: list[str]) -> bool:
        all_quoted = self.delimiter.join('"' + cell.replace('"', '""') + '"' for cell in cells)
        if len(cells) > 1 and "".join(lines).startswith(all_quoted):  # only a program quotes every cell
            return False
        rows = self._rows_if_unquoted(lines)
        if self.width == 1:  # any line could be a row
            return not self.evidently_quoted and len(rows) >= self.MIN_ROWS
        if (rows and not self.evidently_quoted) or self._encloses_known_value(cells):
            return True
        return len(rows) >= self.MIN_ROWS or sum(map(all, rows)) >= self.MIN_FULL_ROWS

    def _encloses_known_value(self, cells: list[str]) -> bool:
        """Return whether a line inside a cell is a row with an id, or a value such as a label, in its usual column."""
        for column, cell in enumerate(cells):
            if "\n" not in cell or cell.endswith('"'):  # only a program closes a cell with three quotes
                continue
            # The cells outside the quotes prove nothing, so they are left empty.
            for line in (self.delimiter * column + cell + self.delimiter * (self.width - 1 - column)).split("\n"):
                row = line.split(self.delimiter)
                if len(row) == self.width and (self.spaced or f"{self.delimiter} " not in line):
                    row[column], own = "", _column_values(cells)
                    if any(value in own or value in self.known for value in _column_values(row)):
                        return True
        return False

    def _needs_quotes(self, lines: list[str], cells: list[str]) -> bool:
        escaped = len(lines) == 1 and '""' in lines[0] and cells != lines[0].rstrip("\n").split(self.delimiter)
        return escaped or (len(cells) == self.width and '"' in lines[0] and not self._rows_if_unquoted(lines))

    def _rows_if_unquoted(self, lines: list[str]) -> list[list[str]]:
        """Return the lines that would be whole rows without quoting, or none unless the first and the last are."""

        def is_row(line: str) -> bool:
            is_prose = f"{self.delimiter} " in line
            return line.count(self.delimiter) == self.width - 1 and not is_prose and not line.isspace()

        if not (is_row(lines[0]) and is_row(lines[-1])):
            return []
        return [line.rstrip("\r\n").split(self.delimiter) for line in lines if is_row(line)]


def _column_values(cells: list[str]) -> set[tuple[int, object]]:
    """Return each filled cell with its column. Ids never repeat, so all those of one form count as one value."""
    return {
        (column, (cell.isdecimal(), len(cell) >= LONG_ID) if ID.fullmatch(cell) else cell)
        for column, cell in enumerate(map(str.strip, cells))
        if cell
    }
