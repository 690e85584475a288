"""Parses numbers as spreadsheets write them in Spanish and in English: `0,5`, `0.5`, `−2`, `1.234,5`, `1 234`, `50 %`.

A locale's parser cannot do this, because a file does not state its locale: Babel's reads `0.5` as 5 in Spanish.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import UserError

if TYPE_CHECKING:
    from .readers.record import Record

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?%?")  # without thousands separators
MISSING_VALUES = {"", "null", "na", "n/a", "#n/a", "#n/d", "nan", "none", "-", "<na>"}
MAX_RATING, MIN_COUNT = 10, 100  # between these, the other numbers do not show whether 1,234 is small or large

_OTHER_MARK = {".": ",", ",": "."}
# For each mark, the numbers in which it must separate thousands (1,234,567 and 1,234.5) and in which it may (1,234).
_SURELY_THOUSANDS = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{mark}]\d{{3}}|[{point}]\d+)")
    for mark, point in _OTHER_MARK.items()
}
_MAYBE_THOUSANDS = {mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ".,"}


class Cell(NamedTuple):
    text: str
    row: "Record"


def parse_number(text: str, thousands: str = "") -> float | None:
    """Return the number that `text` spells, or None if it spells none. A percent sign is dropped.

    The mark in an ambiguous number such as `1,234` is a decimal mark, unless it is one of `thousands`.
    """
    text = re.sub(r"(?<=\d)\s(?=\d{3}|%)", "", text.replace("−", "-"))
    for mark in ".,":
        if _SURELY_THOUSANDS[mark].fullmatch(text) or (mark in thousands and _MAYBE_THOUSANDS[mark].fullmatch(text)):
            text = text.replace(mark, "")
            break
    return float(text.replace(",", ".").removesuffix("%")) if NUMBER.fullmatch(text) else None


def spell_unambiguously(text: str, decimal: str | None) -> str:
    """Rewrite a number such as `1,234` as `1,2340` or `1234`, if its decimal mark is known."""
    if decimal and _MAYBE_THOUSANDS[decimal].fullmatch(text):
        return f"{text}0"
    if decimal and _MAYBE_THOUSANDS[_OTHER_MARK[decimal]].fullmatch(text):
        return text.replace(_OTHER_MARK[decimal], "")
    return text


def infer_thousands_separators(rows: Sequence["Record"]) -> dict[str, str]:
    """Return, for each file, the marks that separate thousands in its labels, as `parse_number` takes them.

    A file that does not show what a mark means follows the other files, and is refused if they do not show it either.
    """
    files: dict[str, list[Cell]] = defaultdict(list)
    for row in rows:
        labels = row.label if isinstance(row.label, list) else [row.label]
        files[row.file] += [Cell(label, row) for label in labels if isinstance(label, str)]
    everything = [cell.text for cells in files.values() for cell in cells]
    separators = dict.fromkeys(files, "")
    for file, cells in files.items():
        for mark in ".,":
            if not (ambiguous := [cell for cell in cells if _MAYBE_THOUSANDS[mark].fullmatch(cell.text)]):
                continue
            meanings = _meanings(mark, [cell.text for cell in cells]) or _meanings(mark, everything)
            if len(meanings := meanings or _likely_meanings(mark, everything)) != 1:
                raise UserError(
                    f"{ambiguous[0].row.place}: '{ambiguous[0].text}' may have thousands or decimals, and the other "
                    "numbers do not settle which. Name the decimal mark with --decimal . or --decimal , "
                    "(in a recipe, decimal)."
                )
            separators[file] += mark * meanings.pop()
    return separators


def _meanings(mark: str, cells: list[str]) -> set[bool]:
    """Return, for the numbers that can be read only one way, whether `mark` separates thousands in them."""
    plain = (cell for cell in cells if mark in cell and not _MAYBE_THOUSANDS[mark].fullmatch(cell))
    return {bool(_SURELY_THOUSANDS[mark].fullmatch(cell)) for cell in plain if parse_number(cell) is not None}


def _likely_meanings(mark: str, cells: list[str]) -> set[bool]:
    """Return whether `mark` separates thousands, judging by the size of the other numbers: ratings or counts."""
    ambiguous = {cell for cell in cells if _MAYBE_THOUSANDS[mark].fullmatch(cell)}
    sizes = [abs(value) for cell in cells if cell not in ambiguous and (value := parse_number(cell)) is not None]
    other_mark = _meanings(_OTHER_MARK[mark], cells)
    if other_mark == {True}:
        return {False}
    if not sizes:  # a program that prints three decimals uses a point, and not all of them end in zero
        return {False} if mark == "." and not all(cell.endswith("0") for cell in ambiguous) else set()
    if max(sizes) <= MAX_RATING and not other_mark:
        return {False}
    return {True} if MIN_COUNT < max(sizes) < 1000 else set()
