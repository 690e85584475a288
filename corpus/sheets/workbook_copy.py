"""Copies a workbook, with cells added to one of its worksheets.

The sheet's XML is edited as a stream and the rest is copied as it is. A round trip through openpyxl would hold
the workbook in memory, round long numbers, and drop charts, pictures and the results of formulas.
"""

import re
import shutil
import zipfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO
from xml.sax.saxutils import escape

from openpyxl.utils import column_index_from_string, get_column_letter

from ..readers.workbooks import SheetGrid
from .sheet import Sheet

NewCells = dict[int, str | float]  # by column, counted from 1

_ROW = re.compile(rb"<(?P<prefix>(?:\w+:)?)row\b(?P<attributes>[^>]*?)(?:/>|>(?P<cells>.*?)</(?P=prefix)row>)", re.S)
_CELL = re.compile(rb"<(?P<prefix>(?:\w+:)?)c\b(?P<attributes>[^>]*?)(?:/>|>.*?</(?P=prefix)c>)", re.S)
_REFERENCE = re.compile(rb"""\br=["'](?P<column>[A-Z]*)(?P<row>\d+)""")
_LAST_COLUMN = re.compile(rb"""(dimension ref=["'][A-Z]+\d+:)([A-Z]+)""")
_SPANS = re.compile(rb"""\sspans=["'][^"']*["']""")
_NOT_IN_XML = re.compile("[\0-\x08\x0b-\x1f]")


def copy_with_columns(grid: SheetGrid, sheet: Sheet, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as copy:
        for member in grid.archive.infolist():
            large = member.file_size > zipfile.ZIP64_LIMIT // 4
            with grid.archive.open(member) as old, copy.open(member.filename, "w", force_zip64=large) as new:
                if member.filename == grid.member:
                    new.writelines(_edited_sheet(old, _new_cells(grid, sheet)))
                else:
                    shutil.copyfileobj(old, new)


def _new_cells(grid: SheetGrid, sheet: Sheet) -> Iterator[tuple[int, NewCells]]:
    """Yield the number of each row to edit, with its new cells."""
    # A library may have stored the tweet "=) hola" as a formula. Unlike Excel, it writes no calcChain.xml.
    repair_formulas = "xl/calcChain.xml" not in grid.archive.namelist()
    for row in (row for row in sheet.rows if row.added):
        texts = {index + 1: row.cells[index] for index in sheet.text_columns} if repair_formulas else {}
        repaired = {column: text for column, text in texts.items() if str(text).startswith("=")}
        yield row.number, repaired | dict(enumerate(row.added, sheet.width + 1))


def _edited_sheet(xml: IO[bytes], additions: Iterator[tuple[int, NewCells]]) -> Iterator[bytes]:
    """Yield the worksheet's XML in pieces, with the cells added and its declared dimension widened."""
    next_edited, cells = next(additions, (0, {}))
    last_column, number = max(cells, default=1), 0
    for piece in _rows_and_gaps(xml):
        if isinstance(piece, bytes):
            yield _LAST_COLUMN.sub(
                lambda old: old[1] + _column_letters(max(last_column, _column_number(old[2]))), piece
            )
            continue
        reference = _REFERENCE.search(piece["attributes"])
        number = int(reference["row"]) if reference else number + 1
        if number == next_edited:
            yield _edited_row(piece, number, cells)
            next_edited, cells = next(additions, (0, {}))
        else:
            yield piece[0]
    assert not next_edited, f"row {next_edited} was read but is not in the sheet's XML"


def _rows_and_gaps(xml: IO[bytes]) -> Iterator[re.Match[bytes] | bytes]:
    """Yield a match for each row element, and the bytes between them."""
    pending = b""
    for chunk in iter(lambda: xml.read(1 << 20), b""):
        pending, done = pending + chunk, 0
        for row in _ROW.finditer(pending):
            yield from (pending[done : row.start()], row)
            done = row.end()
        pending = pending[done:]
    yield pending


def _edited_row(row: re.Match[bytes], number: int, added: NewCells) -> bytes:
    cells, column, prefix = {}, 0, row["prefix"]
    for cell in _CELL.finditer(row["cells"] or b""):
        reference = _REFERENCE.search(cell["attributes"])
        column = _column_number(reference["column"]) if reference else column + 1
        cells[column] = cell[0]
    cells |= {column: _cell_xml(prefix, column, number, value) for column, value in added.items()}
    start = b"<%srow%s>" % (prefix, _SPANS.sub(b"", row["attributes"]))
    return b"".join(chain([start], (cells[column] for column in sorted(cells)), [b"</%srow>" % prefix]))


def _cell_xml(prefix: bytes, column: int, row: int, value: str | float) -> bytes:
    x, reference = prefix.decode(), f"{_column_letters(column).decode()}{row}"
    if isinstance(value, bool):
        return f'<{x}c r="{reference}" t="b"><{x}v>{value:d}</{x}v></{x}c>'.encode()
    if not isinstance(value, str):
        return f'<{x}c r="{reference}"><{x}v>{value}</{x}v></{x}c>'.encode()
    text = _NOT_IN_XML.sub(lambda control: f"_x{ord(control[0]):04X}_", escape(value))
    return (
        f'<{x}c r="{reference}" t="inlineStr"><{x}is><{x}t xml:space="preserve">{text}</{x}t></{x}is></{x}c>'.encode()
    )


def _column_letters(column: int) -> bytes:
    return get_column_letter(column).encode()


def _column_number(letters: bytes) -> int:
    return column_index_from_string(letters.decode())
