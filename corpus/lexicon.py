"""Sentiment lexicons, which mark the words of a text as positive, negative, shifters or intensifiers.

A lexicon file is a list of terms, a table of terms with polarities or weights, or ML-SentiCon's XML.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ..core.errors import UserError
from ..tokenizer.words import split_words
from .numbers import parse_number
from .readers import read_text
from .readers.heuristics.dialect import DELIMITERS
from .settings import LexiconKind

GROUPS = ("positive", "negative", "shifters", "intensifiers")
POLAR = frozenset(GROUPS[:2])
# Tweets and lexicons both leave accents out. The ñ is a letter of its own, and is kept.
_WITHOUT_ACCENTS = str.maketrans("áéíóúü", "aeiouu")
# Some lexicons were published with this character in place of every accented letter.
_REPLACEMENT = "\ufffd"
_WITH_ACCENTS_LOST = str.maketrans(dict.fromkeys("áéíóúüñ", _REPLACEMENT))

_POLARITIES = {
    **dict.fromkeys(("positive", "positivo", "positiva", "pos", "p", "+"), "positive"),
    **dict.fromkeys(("negative", "negativo", "negativa", "neg", "n", "-"), "negative"),
    **dict.fromkeys(("neutral", "neutro", "neutra", "neu", "none", "both"), "neutral"),
}
_HEADINGS = {"word", "words", "term", "lemma", "palabra", "palabras", "término", "termino", "lema"}
MAX_COLUMNS = 32  # further columns are ignored


class LexiconEntry(NamedTuple):
    term: str
    polarity: str | None = None  # positive, negative or neutral
    weight: float | None = None
    line: int | None = None


class Lexicon:
    def __init__(self, files: Mapping[LexiconKind, Sequence[str]]) -> None:
        found: defaultdict[str, set[str]] = defaultdict(set)
        for kind, paths in files.items():
            for path in map(Path, paths):
                for term, group in _term_groups(read_lexicon(path), kind, path):
                    found[_key(term)].add(group)
        # A term that is listed as both positive and negative says nothing about either.
        self.terms = {key: groups - POLAR if groups >= POLAR else groups for key, groups in found.items() if key}
        self.longest = max((key.count(" ") + 1 for key in self.terms), default=0)

    def size(self, group: str) -> int:
        return sum(group in groups for groups in self.terms.values())

    def groups(self, forms: Sequence[str]) -> list[set[str]]:
        """Return the groups of each word of a text. Every word of a phrase takes the phrase's group."""
        groups: list[set[str]] = [set() for _ in forms]
        for start in range(len(forms)):
            for end in range(start + 1, min(start + self.longest, len(forms)) + 1):
                phrase = " ".join(forms[start:end])
                for spelling in (_WITHOUT_ACCENTS, _WITH_ACCENTS_LOST):
                    for each in groups[start:end]:
                        each.update(self.terms.get(phrase.translate(spelling), ()))
        return groups


def _key(term: str) -> str:
    phrase = " ".join(word.form for word in split_words(term.replace("_", " ").replace(_REPLACEMENT, "á")))
    return phrase.translate(_WITH_ACCENTS_LOST if _REPLACEMENT in term else _WITHOUT_ACCENTS)


def _term_groups(entries: list[LexiconEntry], kind: LexiconKind, path: Path) -> Iterator[tuple[str, str]]:
    """Yield each term with its group. A polarity in the file overrides the key that the file is listed under."""
    weights = [entry.weight for entry in entries if entry.weight is not None]
    # Weights that are never below zero measure strength, not polarity.
    signed = min(weights, default=0) < 0
    for term, polarity, weight, line in entries:
        if signed and weight is not None:
            polarity = "positive" if weight > 0 else "negative" if weight < 0 else "neutral"
        if kind in ("shifters", "intensifiers"):
            # SO-CAL lists downtoners, such as "apenas", as intensifiers of negative weight.
            yield term, "shifters" if (weight or 0) < 0 else kind
        elif polarity is None and kind == "polarity":
            raise UserError(
                f"{path}, line {line}: {term!r} has no polarity. Follow each term with positive or negative, or with a "
                "number that is like -0.5 for the negative ones; or list the file under positive or negative instead."
            )
        elif polarity != "neutral":
            yield term, polarity or kind


def read_lexicon(path: Path) -> list[LexiconEntry]:
    text = read_text(path)
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save the lexicon as CSV.")
    is_xml = re.match(r"\s*<[?!\w]", text) and text.rstrip().endswith(">")
    if not (entries := _from_xml(path, text) if is_xml else _from_lines(text)):
        raise UserError(f"{path} holds no words. A lexicon has one term a line, or is ML-SentiCon's XML.")
    return entries


def _from_xml(path: Path, text: str) -> list[LexiconEntry]:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is broken XML: {error}.") from None
    return [
        LexiconEntry(term, polarity)
        for polarity in ("positive", "negative")
        for lemma in root.iterfind(f".//{{*}}{polarity}/{{*}}lemma")
        if (term := (lemma.text or "").strip())
    ]


def _from_lines(text: str) -> list[LexiconEntry]:
    rows = _rows(text)
    columns = range(min(MAX_COLUMNS, max(map(len, rows.values()), default=0)))
    rows = {line: cells + [""] * (len(columns) - len(cells)) for line, cells in rows.items()}

    def mostly(test: Callable[[str], object]) -> list[int]:
        return [column for column in columns if 2 * sum(bool(test(row[column])) for row in rows.values()) >= len(rows)]

    polarities, weights = mostly(_polarity), mostly(_is_number)
    terms = mostly(lambda cell: cell and not _is_number(cell))
    if not terms:
        return []
    term = min(terms, key=lambda column: column in polarities)
    # Numbers before the term usually count the rows.
    polarity, weight = (
        min(set(found) - {term}, key=lambda column: (column < term, column), default=None)
        for found in (polarities, weights)
    )
    entries = [
        LexiconEntry(
            row[term],
            None if polarity is None else _polarity(row[polarity]),
            None if weight is None else parse_number(row[weight]),
            line,
        )
        for line, row in rows.items()
        if row[term]
    ]
    return entries[_heading_lines(entries) :]


def _rows(text: str) -> dict[int, list[str]]:
    """Return the cells of each line that is neither blank nor a comment, by line number."""
    numbered = enumerate(text.split("\n"), 1)
    lines = {number: line for number, line in numbered if line.strip(" \t,;") and not line.lstrip('" ').startswith("#")}
    # The first that is frequent wins, and not the most frequent, because every weight may have a decimal comma.
    frequent = (mark for mark in DELIMITERS if 2 * sum(mark in line for line in lines.values()) >= len(lines))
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
    ends_in_value = len(parts) == 2 and (_polarity(parts[1]) or _is_number(parts[1]))
    return parts if ends_in_value and not any(cells[1:]) else cells


def _heading_lines(entries: list[LexiconEntry]) -> int:
    """Count the entries above the terms, which start after their column's name or at the first row with a value."""
    valued = (index for index, entry in enumerate(entries) if entry.polarity or entry.weight is not None)
    first = next(valued, None)
    above = enumerate(entries[: 1 if first is None else first], 1)
    return next((count for count, entry in above if entry.term.lower() in _HEADINGS), first or 0)


def _polarity(cell: str) -> str | None:
    return _POLARITIES.get(cell.lower())


def _is_number(cell: str) -> bool:
    return parse_number(cell) is not None
