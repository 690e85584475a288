"""Reading a lexicon: a list of terms, a table of terms with polarities or weights, or ML-SentiCon's XML."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ..core.errors import UserError
from .readers import read_text

_POLARITIES = {
    **dict.fromkeys(("positive", "positivo", "positiva", "pos", "p", "+"), "positive"),
    **dict.fromkeys(("negative", "negativo", "negativa", "neg", "n", "-"), "negative"),
    **dict.fromkeys(("neutral", "neutro", "neutra", "neu", "none", "both"), "neutral"),
}
_HEADINGS = {"word", "words", "term", "lemma", "palabra", "palabras", "término", "termino", "lema"}
_NUMBER = re.compile(r"[-+−]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
MOST_COLUMNS = 32  # those beyond are not looked at


class Entry(NamedTuple):
    term: str
    polarity: str | None = None  # positive, negative or neutral
    weight: float | None = None
    line: int | None = None


def read_entries(path: Path) -> list[Entry]:
    text = read_text(path)
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save the lexicon as CSV.")
    is_xml = re.match(r"\s*<[?!\w]", text) and text.rstrip().endswith(">")
    if not (entries := _from_xml(path, text) if is_xml else _from_lines(text)):
        raise UserError(f"{path} holds no words. A lexicon has one term a line, or is ML-SentiCon's XML.")
    return entries


def _from_xml(path: Path, text: str) -> list[Entry]:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is broken XML: {error}.") from None
    return [
        Entry(term, polarity)
        for polarity in ("positive", "negative")
        for lemma in root.iterfind(f".//{{*}}{polarity}/{{*}}lemma")
        if (term := (lemma.text or "").strip())
    ]


def _from_lines(text: str) -> list[Entry]:
    rows = _rows(text)
    columns = range(min(MOST_COLUMNS, max(map(len, rows.values()), default=0)))
    rows = {line: cells + [""] * (len(columns) - len(cells)) for line, cells in rows.items()}

    def mostly(test: Callable[[str], object]) -> list[int]:
        return [column for column in columns if 2 * sum(bool(test(row[column])) for row in rows.values()) >= len(rows)]

    polarities, weights = mostly(_polarity), mostly(_NUMBER.fullmatch)
    terms = mostly(lambda cell: cell and not _NUMBER.fullmatch(cell))
    if not terms:
        return []
    term = min(terms, key=lambda column: column in polarities)
    # Numbers before the term usually count the rows.
    polarity, weight = (
        min(set(found) - {term}, key=lambda column: (column < term, column), default=None)
        for found in (polarities, weights)
    )
    entries = [
        Entry(
            row[term],
            None if polarity is None else _polarity(row[polarity]),
            None if weight is None else _weight(row[weight]),
            line,
        )
        for line, row in rows.items()
        if row[term]
    ]
    return entries[_heading_lines(entries) :]


def _rows(text: str) -> dict[int, list[str]]:
    """The cells of each line that is neither blank nor a comment, by its number."""
    numbered = enumerate(text.split("\n"), 1)
    lines = {number: line for number, line in numbered if line.strip(" \t,;") and not line.lstrip('" ').startswith("#")}
    frequent = (mark for mark in "\t;|," if 2 * sum(mark in line for line in lines.values()) >= len(lines))
    delimiter = next(frequent, "\t")
    rows = {
        number: [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        for number, line in lines.items()
    }
    # Published tables have rows with spaces in place of the tab. In a plain list, "pensamiento positivo" is one term.
    spaced = {number: _split_at_space(cells) for number, cells in rows.items()}
    return spaced if 2 * sum(any(cells[1:]) for cells in spaced.values()) > len(rows) else rows


def _split_at_space(cells: list[str]) -> list[str]:
    parts = cells[0].rsplit(maxsplit=1)
    ends_in_value = len(parts) == 2 and (_polarity(parts[1]) or _NUMBER.fullmatch(parts[1]))
    return parts if ends_in_value and not any(cells[1:]) else cells


def _heading_lines(entries: list[Entry]) -> int:
    """The terms start after the name of their column or, failing that, at the first row with a value."""
    valued = (index for index, entry in enumerate(entries) if entry.polarity or entry.weight is not None)
    first = next(valued, None)
    above = enumerate(entries[: 1 if first is None else first], 1)
    return next((count for count, entry in above if entry.term.lower() in _HEADINGS), first or 0)


def _polarity(cell: str) -> str | None:
    return _POLARITIES.get(cell.lower())


def _weight(cell: str) -> float | None:
    return float(cell.replace(",", ".").replace("−", "-")) if _NUMBER.fullmatch(cell) else None
