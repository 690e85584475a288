"""Excel workbooks in the xlsx format."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, NamedTuple

from ...core.errors import UserError, did_you_mean, how_to_name, listed
from . import limits
from .archives import check_compression_ratio
from .grid import Grid, Lines
from .heuristics.header import MAX_TITLE_LINES, SAMPLE_LINES, TableSchema, schema_from_content, schema_from_header
from .layout import FileLayout
from .source import Source

_ESCAPE = re.compile("_x(00[01][0-9A-F])_")  # how Excel stores a carriage return or another control character
# What zipfile, the XML parser and openpyxl raise for a damaged workbook.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
_PARSE_ERRORS = (*_ZIP_ERRORS, LookupError, SyntaxError, TypeError, ValueError)


@dataclass
class SheetGrid(Grid):
    archive: zipfile.ZipFile
    member: str  # the path of the sheet's XML in the archive


class SheetTable(NamedTuple):
    sheet: Any
    table: TableSchema
    sample: list[list[str]]  # the first rows below the header

    @property
    def has_rows(self) -> bool:
        at = self.table.columns.get("text", self.table.columns.get("label", 0))
        return any(at < len(cells) and cells[at] for cells in self.sample)


@contextmanager
def open_sheet(source: Source) -> Iterator[SheetGrid]:
    """Open the sheet that the user names, or else the only visible one with a table of texts."""
    layout = source.layout
    with source.seekable() as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not read
        with _workbook_errors(source):
            sheets = _sheets(source, file, layout)
            heads = [[_as_strings(row) for row in islice(_values(sheet), SAMPLE_LINES)] for sheet in sheets]
        tables = ((sheet, head, _find_schema(head, layout)) for sheet, head in zip(sheets, heads, strict=True))
        found = [SheetTable(sheet, table, head[table.skipped_lines :]) for sheet, head, table in tables if table]
        if not found:
            first = next((row for head in heads for row in head if any(row)), [])
            raise UserError(
                f"{source.path}: no column of text was found; it starts with: {listed(first)}. "
                f"Head that column text, or give its name or number with {how_to_name('text')}."
            )
        sheet, table, sample = _choose_table(source, found)
        lines = _lines(source, file, sheet, table)
        yield SheetGrid(table, lines, source, sample, zipfile.ZipFile(file), sheet._worksheet_path)


def _choose_table(source: Source, found: list[SheetTable]) -> SheetTable:
    """Return the one table of texts. Empty forms, notes without a header and labels without texts are passed over."""
    best, *others = sorted(found, key=lambda each: (not each.has_rows, not each.table.header))
    others_with_texts = [
        each.sheet.title
        for each in others
        if each.has_rows
        and (each.table.header or not best.table.header)
        and ("text" in each.table.columns or "text" not in best.table.columns)
    ]
    if others_with_texts:
        raise UserError(
            f"{source.path} has a table on each of the sheets {listed([best.sheet.title, *others_with_texts])}. "
            "Choose one with --sheet NAME (in a recipe, sheet), or save each as a file of its own."
        )
    return best


def _sheets(source: Source, file: IO[bytes], layout: FileLayout) -> list[Any]:
    members = zipfile.ZipFile(file).infolist()
    check_compression_ratio(
        source.path, sum(each.compress_size for each in members), sum(each.file_size for each in members)
    )
    sheets = {sheet.title: sheet for sheet in _workbook(file, computed=False).worksheets}
    if layout.sheet is None:
        return [sheet for sheet in sheets.values() if sheet.sheet_state == "visible"]
    if layout.sheet not in sheets:
        raise UserError(f"{source.path} has no sheet '{layout.sheet}'. {did_you_mean(layout.sheet, sheets)}")
    return [sheets[layout.sheet]]


def _workbook(file: IO[bytes], computed: bool) -> Any:
    from openpyxl import load_workbook

    return load_workbook(file, read_only=True, data_only=computed, keep_links=False)


def _values(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs state them wrongly, and rows would be lost
    return sheet.iter_rows(values_only=True)


def _as_strings(row: tuple[Any, ...]) -> list[str]:
    return ["" if value is None else str(value).strip() for value in row]


def _find_schema(head: list[list[str]], layout: FileLayout) -> TableSchema | None:
    if positions := layout.positions:
        return TableSchema(0, 1 + max(positions.values()), positions)
    for min_known in (2, 1):
        for number, names in enumerate(head[:MAX_TITLE_LINES], 1):
            if table := schema_from_header(number, names, layout, min_known):
                return table
    return schema_from_content(head)


def _lines(source: Source, file: IO[bytes], sheet: Any, table: TableSchema) -> Lines:
    results, packed, unpacked = None, sum(each.compress_size for each in zipfile.ZipFile(file).infolist()), 0
    with _workbook_errors(source):
        for number, row in enumerate(_values(sheet), 1):
            cells = list(row)
            # The archive's sizes are not enough to check: it stores a repeated string once, and no empty cell.
            unpacked += len(cells) + sum(len(cell) for cell in cells if isinstance(cell, str))
            check_compression_ratio(source.path, packed, unpacked)
            if number > limits.SHEET_ROWS:
                raise source.refusal(number, f"a sheet has more than the limit of {limits.SHEET_ROWS:,} rows")
            if any(map(_is_formula, cells)):
                results = results or enumerate(_values(_workbook(file, computed=True)[sheet.title]), 1)
                computed = next(values for line, values in results if line == number)
                cells = [_displayed_value(cell, result) for cell, result in zip(cells, computed, strict=True)]
            cells = [_ESCAPE.sub(_unescape, cell) if isinstance(cell, str) else cell for cell in cells]
            yield number, cells + [None] * (table.width - len(cells))


def _is_formula(cell: Any) -> bool:
    return cell.startswith("=") if isinstance(cell, str) else hasattr(cell, "ref")


def _displayed_value(cell: Any, result: Any) -> Any:
    """Return a formula's result, or its text if it is a tweet such as `=) hola` that was stored as a formula."""
    if not isinstance(cell, str) or not _is_formula(cell):
        return result
    is_real = re.match(r"=(\w+\(|\$?[A-Z]+\$?\d|'?[\w ]+'?!)", cell)
    return cell if result in (None, "#NAME?") or (result == 0 and not is_real) else result


def _unescape(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)).replace("\r", "")


@contextmanager
def _workbook_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except _PARSE_ERRORS as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{source.path} is not a whole Excel workbook ({cause}). Save it again as xlsx.") from error
