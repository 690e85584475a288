"""Writing a few rows of our own, in the format that the file's name asks for."""

from typing import Any

from ....core.outputs import Output
from ....corpus.sheets.labelling import Line, Sheet
from ....corpus.sheets.writing import write_csv, write_xlsx
from ..common import json_line
from ..destinations import destination, suffix_of

SHEETS = {"xlsx": write_xlsx, "csv": write_csv}


def write_rows(rows: list[dict[str, Any]], output: Output | None) -> None:
    """As JSON lines, unless it is a spreadsheet. Without a file, to standard output."""
    if output and (write := SHEETS.get(suffix_of(output.path))):
        # A workbook takes only a float for a number.
        number = float if suffix_of(output.path) == "xlsx" else int
        table = [
            list(rows[0]),
            *([number(cell) if type(cell) is int else cell for cell in row.values()] for row in rows),
        ]
        write(Sheet([Line(at, cells, []) for at, cells in enumerate(table, 1)], len(rows[0]), frozenset()), output)
    else:
        with destination(output) as file:
            file.writelines(f"{json_line(row)}\n" for row in rows)
