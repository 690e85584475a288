"""Writing a labelled sheet as CSV or xlsx, such that a spreadsheet program runs nothing in it."""

import codecs
import csv
import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from ...core.errors import UserError
from ...core.outputs import Output
from ...tasks import DECIMALS
from ..readers.repairs import FORMULA
from ..readers.tables import DelimitedGrid
from ..readers.workbooks import SheetGrid
from .labelling import Line, Sheet

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


@dataclass(frozen=True)
class Dialect:
    encoding: str = "utf-8-sig"  # without the mark, Excel takes it for Windows-1252
    delimiter: str = ","
    ending: str = "\r\n"
    quoting: Any = csv.QUOTE_MINIMAL
    decimal_point: str = "."


def write_csv(sheet: Sheet, output: Output | None) -> None:
    dialect = _dialect_of(sheet.origin) if isinstance(sheet.origin, DelimitedGrid) else Dialect()
    with _text_file(output, dialect.encoding) as file:
        writer = csv.writer(
            file,
            delimiter=dialect.delimiter,
            lineterminator=dialect.ending,
            quoting=dialect.quoting,
            quotechar=None if dialect.quoting == csv.QUOTE_NONE else '"',
        )
        for line in sheet.lines:
            try:
                writer.writerow(_csv_cells(line, sheet, dialect))
            except (UnicodeEncodeError, csv.Error):
                problem = f"Line {line.number} cannot hold {line.added} in the input's encoding and dialect"
                raise UserError(f"{problem}. Write an xlsx instead.") from None


def _dialect_of(grid: DelimitedGrid) -> Dialect:
    source, delimiter, quoted = grid.source, grid.delimiter, grid.quoted
    if delimiter == "\t" and ".csv" not in source.suffixes:
        return Dialect()
    unmarked = source.encoding == "utf-8-sig" and not source.sample.startswith(codecs.BOM_UTF8)
    ending = re.search(r"\r\n|\r|\n", source.start)
    last = source.head[min(grid.table.skipped_lines, len(source.head) - 1)].rstrip("\n")
    all_quoted = re.fullmatch(rf'("([^"]|"")*+"{re.escape(delimiter)}?)+', last) and grid.table.width > 1
    if delimiter == "\t" and grid.table.width == 1:  # only a text on each line, so there is no delimiter to keep
        delimiter, quoted = Dialect.delimiter, True
    decimal_commas = delimiter == ";" and re.search(r";-?\d+,\d+[;\r\n]", source.start)
    return Dialect(
        "utf-8" if unmarked else source.encoding,
        delimiter,
        ending[0] if ending else Dialect.ending,
        csv.QUOTE_NONE if not quoted else csv.QUOTE_ALL if all_quoted else csv.QUOTE_MINIMAL,
        "," if decimal_commas else ".",
    )


@contextmanager
def _text_file(output: Output | None, encoding: str) -> Iterator[IO[str]]:
    if output is None:
        yield sys.stdout
        return
    with output.drafting() as draft, io.TextIOWrapper(draft.open("wb"), encoding, newline="") as file:
        yield file


def _csv_cells(line: Line, sheet: Sheet, dialect: Dialect) -> list[Any]:
    # In a copy of a CSV the other columns are the user's own, and stay as they are.
    verbatim = isinstance(sheet.origin, DelimitedGrid)
    cells = [
        _defused(cell) if at in sheet.texts or not (verbatim or _is_number(cell)) else cell
        for at, cell in enumerate(line.cells)
    ]
    return _joined(cells, [_added_cell(cell, dialect) for cell in line.added], sheet.width)


def _added_cell(cell: str | float, dialect: Dialect) -> str:
    if isinstance(cell, str):
        return cell if _is_number(cell) else _defused(cell)
    text = f"{cell:.{DECIMALS}f}" if round(cell, DECIMALS) == cell else f"{Decimal(repr(cell)):f}"
    return text.replace(".", dialect.decimal_point)


def _is_number(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(_NUMBER.fullmatch(cell))


def _defused(cell: Any) -> Any:
    """CSV has no way to mark text but the leading apostrophe that spreadsheets use themselves."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _joined(cells: list[Any], added: list[Any], width: int) -> list[Any]:
    return [*cells[:width], *[None] * (width - len(cells)), *added] if added else cells


def write_xlsx(sheet: Sheet, output: Output) -> None:
    from .workbook_copy import copy_with_columns  # openpyxl imports numpy, which a login node is spared

    with output.drafting() as draft:
        if isinstance(sheet.origin, SheetGrid):
            copy_with_columns(sheet.origin, sheet, draft)
        else:
            _write_new_workbook(sheet, draft)


def _write_new_workbook(sheet: Sheet, path: Path) -> None:
    from xlsxwriter import Workbook

    with Workbook(path, {"constant_memory": True, "use_zip64": True}) as workbook:
        page = workbook.add_worksheet()
        for row, line in enumerate(sheet.lines):
            for column, cell in enumerate(_joined(line.cells, line.added, sheet.width)):
                # Whatever was text stays text, so an id keeps its digits and nothing becomes a formula.
                write: Any = page.write_number if isinstance(cell, float) else page.write_string
                if cell not in (None, "") and write(row, column, cell):
                    raise UserError(
                        f"Line {line.number} does not fit in a workbook, which holds 1,048,576 rows "
                        "and 32,767 characters in a cell. Write a CSV instead."
                    )
