"""Writes a sheet as CSV or xlsx, with no cell that a spreadsheet program would run as a formula."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from ...core.errors import UserError
from ...core.outputs import Output
from ...core.progress import say
from ...tasks import DECIMALS
from ..readers.archives import open_sources
from ..readers.delimited import DelimitedGrid
from ..readers.formats import open_grid
from ..readers.heuristics.repairs import FORMULA
from ..readers.layout import FileLayout
from ..readers.workbooks import SheetGrid
from .sheet import Sheet, SheetRow

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
MAX_EXACT_NUMBER = 10**15  # a spreadsheet keeps 15 digits


@dataclass(frozen=True)
class CsvDialect:
    """How to write a CSV. The defaults are what Excel reads best."""

    encoding: str = "utf-8-sig"  # without a byte order mark, Excel takes it for Windows-1252
    delimiter: str = ","
    newline: str = "\r\n"
    quoting: Any = csv.QUOTE_MINIMAL
    decimal_point: str = "."


def write_csv(sheet: Sheet, output: Output | IO[str], dialect: CsvDialect | None = None) -> None:
    """Write to a file or a stream. A copy of a CSV keeps its encoding and dialect."""
    dialect = _dialect_of(sheet.origin) if isinstance(sheet.origin, DelimitedGrid) else dialect or CsvDialect()
    guarded = 0
    with _text_file(output, dialect.encoding) as file:
        writer = csv.writer(
            file,
            delimiter=dialect.delimiter,
            lineterminator=dialect.newline,
            quoting=dialect.quoting,
            quotechar=None if dialect.quoting == csv.QUOTE_NONE else '"',
        )
        for row in sheet.rows:
            try:
                writer.writerow(cells := _csv_cells(row, sheet, dialect))
            except (UnicodeEncodeError, csv.Error):
                problem = f"Line {row.number} cannot hold {row.added} in the input's encoding and dialect"
                raise UserError(f"{problem}. Write an xlsx instead.") from None
            guarded += sum(
                isinstance(old, str) and old != new for old, new in zip(row.cells[: sheet.width], cells, strict=False)
            )
    if guarded:
        say(f"{guarded:,} cells got a leading ', so that no spreadsheet runs them as formulas. An xlsx needs none.")


def dialect_like(path: Path, layout: FileLayout) -> CsvDialect:
    """Return the dialect for a new CSV: with semicolons and decimal commas if the file at `path` has semicolons."""
    for source in open_sources(path, layout) if path.is_file() else ():
        with open_grid(source) as grid:
            if isinstance(grid, DelimitedGrid) and grid.delimiter == ";":
                return CsvDialect(delimiter=";", decimal_point=",")
        break
    return CsvDialect()


def _dialect_of(grid: DelimitedGrid) -> CsvDialect:
    source, delimiter, quoted = grid.source, grid.delimiter, grid.quoted
    if delimiter == "\t" and ".csv" not in source.suffixes:
        return CsvDialect()
    lacks_bom = source.encoding == "utf-8-sig" and not source.sample.startswith(codecs.BOM_UTF8)
    newline = re.search(r"\r\n|\r|\n", source.start)
    first_row = source.head[min(grid.table.skipped_lines, len(source.head) - 1)].rstrip("\n")
    all_quoted = re.fullmatch(rf'("([^"]|"")*+"{re.escape(delimiter)}?)+', first_row) and grid.table.width > 1
    if delimiter == "\t" and grid.table.width == 1:  # a file with one text a line has no delimiter to keep
        delimiter, quoted = CsvDialect.delimiter, True
    return CsvDialect(
        "utf-8" if lacks_bom else source.encoding,
        delimiter,
        newline[0] if newline else CsvDialect.newline,
        csv.QUOTE_NONE if not quoted else csv.QUOTE_ALL if all_quoted else csv.QUOTE_MINIMAL,
        "," if delimiter == ";" else ".",  # Excel separates by semicolons where the comma is the decimal mark
    )


@contextmanager
def _text_file(output: Output | IO[str], encoding: str) -> Iterator[IO[str]]:
    if not isinstance(output, Output):
        yield output
        return
    with output.atomic_write() as draft, io.TextIOWrapper(draft.open("wb"), encoding, newline="") as file:
        yield file


def _csv_cells(row: SheetRow, sheet: Sheet, dialect: CsvDialect) -> list[Any]:
    # In a copy of a CSV the other columns are the user's own, and stay as they are.
    verbatim = isinstance(sheet.origin, DelimitedGrid)
    cells = [
        escape_formula(cell) if column in sheet.text_columns or not (verbatim or _is_number(cell)) else cell
        for column, cell in enumerate(row.cells)
    ]
    return _append_cells(cells, [_format_added(cell, dialect) for cell in row.added], sheet.width)


def _format_added(cell: str | float, dialect: CsvDialect) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, str):
        return cell if _is_number(cell) else escape_formula(cell)
    text = f"{cell:.{DECIMALS}f}" if round(cell, DECIMALS) == cell else f"{Decimal(repr(cell)):f}"
    return text.replace(".", dialect.decimal_point)


def _is_number(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(_NUMBER.fullmatch(cell))


def escape_formula(cell: Any) -> Any:
    """Guard against CSV injection with a leading apostrophe, which is how spreadsheets themselves mark text."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _append_cells(cells: list[Any], added: list[Any], width: int) -> list[Any]:
    return [*cells[:width], *[None] * (width - len(cells)), *added] if added else cells


def write_xlsx(sheet: Sheet, output: Output) -> None:
    """Write a workbook. A copy of one keeps its styles, formulas and other worksheets."""
    from .workbook_copy import copy_with_columns  # openpyxl imports numpy, which light commands must not load

    with output.atomic_write() as draft:
        if isinstance(sheet.origin, SheetGrid):
            copy_with_columns(sheet.origin, sheet, draft)
        else:
            _write_new_workbook(sheet, draft)


def _write_new_workbook(sheet: Sheet, path: Path) -> None:
    from xlsxwriter import Workbook

    with Workbook(path, {"constant_memory": True, "use_zip64": True}) as workbook:
        worksheet = workbook.add_worksheet()
        for index, row in enumerate(sheet.rows):
            write_row(worksheet, index, _append_cells(row.cells, row.added, sheet.width), row.number)


def write_row(worksheet: Any, index: int, cells: list[Any], line: int) -> None:
    """Write a row of a new workbook. Text stays text, so an id keeps its digits and nothing becomes a formula."""
    for column, cell in enumerate(cells):
        match cell:
            case None | "":
                continue
            case bool():
                failed = worksheet.write_boolean(index, column, cell)
            case int() | float() if abs(cell) < MAX_EXACT_NUMBER:
                failed = worksheet.write_number(index, column, cell)
            case date():
                failed = worksheet.write_datetime(index, column, cell)
            case _:
                failed = worksheet.write_string(index, column, str(cell))
        if failed:
            raise UserError(
                f"Line {line} does not fit in a workbook, which holds 1,048,576 rows "
                "and 32,767 characters in a cell. Write a CSV instead."
            )
