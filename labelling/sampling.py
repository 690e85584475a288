"""The rows for a person to label: a random sample of a file, and the sheet in which to label them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..corpus.readers.layout import FileLayout, find_columns, normalize_name
from ..corpus.readers.record import Record
from ..corpus.sheets.tables import Table

ROUND_COLUMN = "suggested_round"
FIELDS = ("id", "text", "context", "author", "group", "date")  # what a sheet has if its source had no headings
MAX_FOUND_CHOICES = 50


def draw_sample(groups: NDArray, size: int, seed: int) -> list[int]:
    """Return `size` rows, in random order. Every row is as likely as any other, and each group has its proportion.

    The rows are spread evenly through a list in which each group is shuffled by itself, and the first of it are taken.
    So a larger sample with the same seed begins with the smaller one.
    """
    generator, sizes = np.random.default_rng(seed), np.bincount(groups)
    shuffled = np.lexsort((generator.random(len(groups)), groups))
    members = groups[shuffled]
    places = np.arange(len(groups)) - np.searchsorted(members, members) + generator.random(len(sizes))[members]
    return shuffled[np.argsort(places / sizes[members], kind="stable")][:size].tolist()


def label_column(headings: Sequence[str], layout: FileLayout) -> str:
    """Return the heading of the column that holds the labels, or of the one to add for them."""
    taken = set(map(normalize_name, headings))
    free = (name for name in (*layout.named.get("label", []), "label", "etiqueta") if normalize_name(name) not in taken)
    return find_columns(tuple(headings), layout).get("label") or next(free, "clase")


def labels_in_use(records: list[Record], layout: FileLayout) -> list[str]:
    """Return the labels that the records' label column holds already, unless they are too many to be classes."""
    column = label_column(list(records[0].cells or ()), layout)
    cells = {str(cell) for record in records if isinstance(cell := (record.cells or {}).get(column), str | int)}
    labels = {part.strip() for cell in cells for part in re.split("[;|]", cell)} - {"", "?"}
    return sorted(labels) if len(labels) <= MAX_FOUND_CHOICES else []


def sheet_to_label(records: list[Record], layout: FileLayout, choices: list[str], round: int | None = None) -> Table:
    """Return a sheet with the records' own columns and one for the label. That of a `round` of `suggest` is empty."""
    rows, texts = zip(*(_own_cells(record, layout) for record in records), strict=True)
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    if len(set(texts)) > 1:  # Files with different headings do not fit in one table.
        rows, texts = list(map(_fields, records)), ["text"]
        headings = list(dict.fromkeys(heading for row in rows for heading in row))
    label = label_column(headings, layout)
    marks = {label: None, ROUND_COLUMN: str(round)} if round else {}
    rows = [dict.fromkeys([*headings, label]) | row | marks for row in rows]
    return Table(rows, title=layout.sheet, text_column=texts[0], label_column=label, choices=choices)


def _own_cells(record: Record, layout: FileLayout) -> tuple[dict[str, Any], str]:
    """Return a record's cells that hold a single value, by heading, and the heading of its text."""
    cells = {name: cell for name, cell in (record.cells or {}).items() if not isinstance(cell, dict | list)}
    if "text" not in (found := find_columns(tuple(cells), layout)):
        return _fields(record), "text"
    return ({} if "id" in found else {"id": record.id}) | cells | {found["text"]: record.text}, found["text"]


def _fields(record: Record) -> dict[str, Any]:
    return {field: value for field in FIELDS if (value := getattr(record, field)) is not None}
