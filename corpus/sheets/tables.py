"""Writes a small new table for a person to read or to fill in, as a workbook, a CSV or JSON lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.markup import json_line
from ...core.outputs import Output, write_lines
from ..readers.layout import FileLayout
from .sheet import Sheet, SheetRow
from .writing import dialect_like, write_csv, write_row

SUFFIXES = ("xlsx", "csv", "jsonl")
TEXT_WIDTH, MIN_WIDTH, MAX_WIDTH = 80, 12, 30  # in characters
# Excel takes a list inside the rule only if it is short, and would run an item that starts like a formula.
_INLINE_CHOICE, MAX_INLINE_CHARACTERS = re.compile(r"\w[\w +/-]*"), 255


@dataclass(frozen=True)
class Table:
    """Rows with the same keys. Only a workbook can hold the other fields."""

    rows: list[dict[str, Any]]
    notes: Sequence[str] = ()  # sentences for a second worksheet
    title: str | None = None  # of the worksheet
    text_column: str | None = None  # the heading of the column to wrap
    label_column: str | None = None  # the heading of the column that offers `choices` in a drop-down
    choices: Sequence[str] = ()


def write_table(table: Table, output: Output, source: Path, layout: FileLayout) -> None:
    """Write the format that the suffix names, or else JSON lines. A CSV has semicolons if `source` has."""
    if output.suffix == "xlsx":
        with output.atomic_write() as draft:
            _write_workbook(table, draft)
    elif output.suffix == "csv":
        dialect = dialect_like(source, layout)
        cells = [
            [str(cell).replace(".", dialect.decimal_point) if isinstance(cell, float) else cell for cell in row]
            for row in (table.rows[0], *(row.values() for row in table.rows))
        ]
        rows = [SheetRow(number, row, []) for number, row in enumerate(cells, 1)]
        write_csv(Sheet(rows, len(cells[0]), frozenset()), output, dialect)
    else:
        write_lines([list(map(json_line, table.rows))], output)


def _write_workbook(table: Table, path: Path) -> None:
    from xlsxwriter import Workbook

    headings = list(table.rows[0])
    with Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm", "remove_timezone": True}) as workbook:
        sheet, wrapped = workbook.add_worksheet(table.title), workbook.add_format({"text_wrap": True, "valign": "top"})
        sheet.freeze_panes(1, 0)
        sheet.set_row(0, None, workbook.add_format({"bold": True}))
        for column, heading in enumerate(headings):
            longest = max(len(str(cell or "")) for cell in (heading, *(row[heading] for row in table.rows)))
            width = TEXT_WIDTH if heading == table.text_column else min(MAX_WIDTH, max(MIN_WIDTH, longest + 2))
            sheet.set_column(column, column, width, wrapped)
        for index, cells in enumerate([headings, *(list(row.values()) for row in table.rows)]):
            write_row(sheet, index, cells, index + 1)
        if table.choices and table.label_column:
            column = headings.index(table.label_column)
            # The cell may still take a new label, or several.
            rule = {"validate": "list", "source": _choices_source(workbook, table.choices), "show_error": False}
            sheet.data_validation(1, column, len(table.rows), column, rule)
        if table.notes:
            notes = workbook.add_worksheet("notes")
            notes.set_column(0, 0, 2 * TEXT_WIDTH, wrapped)
            for index, note in enumerate(table.notes):
                notes.write_string(index, 0, note)


def _choices_source(workbook: Any, choices: Sequence[str]) -> list[str] | str:
    """Return the items of a drop-down, or the range of a hidden worksheet that holds them."""
    if all(map(_INLINE_CHOICE.fullmatch, choices)) and len(",".join(choices)) <= MAX_INLINE_CHARACTERS:
        return list(choices)
    hidden = workbook.add_worksheet("tuitbert_labels")
    hidden.hide()
    for index, choice in enumerate(choices):
        hidden.write_string(index, 0, choice)
    return f"={hidden.name}!$A$1:$A${len(choices)}"
