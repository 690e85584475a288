"""Parses numbers as spreadsheets write them in Spanish and in English: `0,5`, `0.5`, `−2`, `1.234,5`, `1 234`, `50 %`.

A locale's parser cannot do this, because a file does not state its locale: Babel's reads `0.5` as 5 in Spanish.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..core.errors import UserError
from .readers import Record

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?%?")  # without thousands separators

# For each mark, the numbers in which it must separate thousands (1,234,567 and 1,234.5) and in which it may (1,234).
_SURELY_THOUSANDS = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{mark}]\d{{3}}|[{point}]\d+)")
    for mark, point in (".,", ",.")
}
_MAYBE_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ".,"}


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


def infer_thousands_separators(rows: Sequence[Record]) -> dict[str, str]:
    """Return, for each file, the marks that separate thousands in its labels, as `parse_number` takes them."""
    files: dict[str, list[Record]] = defaultdict(list)
    for row in rows:
        files[row.file].append(row)
    separators = dict.fromkeys(files, "")
    for mark in ".,":
        for file in _files_with_separator(mark, files):
            separators[file] += mark
    return separators


def _files_with_separator(mark: str, files: Mapping[str, Sequence[Record]]) -> list[str]:
    """Return the files in which `mark` separates thousands. A file that does not show it follows the others."""
    cells = {file: [row.label for row in rows if isinstance(row.label, str)] for file, rows in files.items()}
    evidence = {file: _separates_thousands(mark, file_cells) for file, file_cells in cells.items()}
    if verdicts := set(evidence.values()) - {None}:
        return [file for file, verdict in evidence.items() if verdict or (verdict is None and verdicts == {True})]
    ambiguous = next((row for rows in files.values() for row in rows if mark in str(row.label)), None)
    if ambiguous is None or not isinstance(cell := ambiguous.label, str):
        return []
    # The integers show the scale: ratings go up to 10, and counts beyond 100. Between those it may be either.
    integers = (
        int(each) for file_cells in cells.values() for each in file_cells if re.fullmatch(r"[-+]?\d{1,3}", each)
    )
    largest = max(map(abs, integers), default=0)
    if 10 < largest <= 100:
        raise UserError(
            f"{ambiguous.place}: '{cell}' may have thousands or decimals, and no other number shows which. "
            f"Write all like it as {cell.replace(mark, '')}, or as {cell}0."
        )
    return list(files) if largest > 100 else []


def _separates_thousands(mark: str, cells: list[str]) -> bool | None:
    """Return whether the cells show that `mark` separates thousands, or None if they show neither."""
    if any(map(_SURELY_THOUSANDS[mark].fullmatch, cells)):
        return True
    return None if all(_MAYBE_THOUSANDS[mark].fullmatch(cell) for cell in cells if mark in cell) else False
