"""Cutting delimited text into rows. A quotation mark may be syntax or text, and the row's shape tells which."""

import csv
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ...core.errors import UserError
from . import limits
from .record import Broken

SAY_QUOTED = "--quotes (in a recipe, quotes: true)"
SAY_UNQUOTED = "--no-quotes (in a recipe, quotes: false)"
_INNER_CR = "\ud800\0"  # stands for a carriage return within a line, which the csv module would refuse

csv.field_size_limit(limits.RECORD_SIZE)


@dataclass
class Splitter:
    delimiter: str
    width: int
    refusal: Callable[[int, str], UserError]
    quoted: bool | None = True  # None for TSV, which spreadsheets quote and the shared tasks do not
    padded: bool = False  # a space may stand before an opening quote
    holds_row: Callable[[list[list[str]]], bool] = lambda lines: False  # asked of a text's lines, cut at each delimiter
    quotes_plain_cells: bool = False  # where `quoted` is None: whether `"hola"` is the cell `hola`
    doubt: Callable[[int, int, bool], None] = lambda first, last, joined: None  # hears of each text that holds a row

    def rows(self, lines: Iterable[str], number: int = 1) -> Iterator[tuple[int, list[str] | Broken]]:
        """Each row with the number of its first line. An error costs that line, not all that its quote ran over."""
        unread, again, taken, reread = iter(lines), deque[str](), list[str](), 0

        def row_lines() -> Iterator[str]:
            size = 0
            while size <= limits.RECORD_SIZE:
                size += len(taken[-1])
                body = taken[-1].rstrip("\r\n")
                yield body.replace("\r", _INNER_CR) + taken[-1][len(body) :]
                if (line := again.popleft() if again else next(unread, None)) is None:
                    return
                taken.append(line)

        while (line := again.popleft() if again else next(unread, None)) is not None:
            if cells := self._evident(line):
                yield number, cells
                number += 1
                continue
            taken[:] = [line]
            row, used = self._decided(number, self._as_quoted(row_lines()), taken)
            yield number, row
            number += used
            again.extendleft(reversed(taken[used:]))
            if (reread := reread + len(taken) - used) > limits.LINES_REREAD + 10 * number:
                raise self.refusal(number, f"too many quotes never close. Try {SAY_UNQUOTED}")

    def _evident(self, line: str) -> list[str] | None:
        """The cells of a line that is plainly a row by itself, as most are."""
        if self.quoted is False or '"' not in line:
            return self._plain(line)
        return self._as_quoted([line]) if self.quoted and line.count('"') % 2 == 0 else None

    def _plain(self, line: str) -> list[str]:
        return line.rstrip("\r\n").split(self.delimiter)

    def _as_quoted(self, lines: Iterable[str]) -> list[str] | None:
        try:
            cells = next(csv.reader(lines, delimiter=self.delimiter, strict=True, skipinitialspace=self.padded))
        except csv.Error:
            return None
        return [cell.replace(_INNER_CR, "\r") for cell in cells] if _INNER_CR in "".join(cells) else cells

    def _decided(self, number: int, cells: list[str] | None, lines: list[str]) -> tuple[list[str] | Broken, int]:
        """The row, and how many of `lines` it takes."""
        lenient = self.quoted is None
        if cells is None:
            reason = f"a quotation mark is out of place. If the file's quotes are only text, say {SAY_UNQUOTED}"
            return self._plain(lines[0]) if lenient else Broken(number, reason, self._plain(lines[0])), 1
        if len(lines) > 1 and self.holds_row(list(map(self._plain, lines))):
            # Three quotes in a row are a program's doing.
            apart = lenient and '"""' not in lines[-1]
            self.doubt(number, number + len(lines) - 1, not apart)
            return (self._plain(lines[0]), 1) if apart else (cells, len(lines))
        if lenient and len(plain := self._plain(lines[0])) == self.width:
            by_a_program = len(lines) > 1 or self.quotes_plain_cells or '""' in lines[0]
            if len(cells) != self.width or not by_a_program:
                return plain, 1
        return cells, len(lines)
