"""A table as rows of cells, from delimited text or a workbook, and the records in those rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...core.progress import warn
from .heuristics.header import TableSchema
from .heuristics.repairs import infer_repairs
from .layout import column_warnings, label_columns, label_conflict, prediction_columns
from .record import BrokenLine, Record, Rows, build_record, combine_label_cells
from .source import Source, normalize_newlines

Cells = list[Any]
Lines = Iterator[tuple[int, Cells | BrokenLine]]  # every row, blank or not, with the number of its first line

_LONG_ID = re.compile(r"\d{15}(\d{2,4})")  # a spreadsheet keeps 15 digits, and turns the rest to zeros
IDS_CHECKED_FOR_ROUNDING = 3


@dataclass
class Grid:
    table: TableSchema
    lines: Lines
    source: Source
    sample: list[Cells]  # the first rows below the header

    def __post_init__(self) -> None:
        self.layout = self.source.layout
        self.wanted = [(field, at) for field, at in self.table.columns.items() if self.layout.wants(field)]
        self.names = self.table.header or tuple(str(at + 1) for at in range(self.table.width))
        self.label_columns = {name: self.names.index(name) for name in label_columns(self.names, self.layout)}
        if (at := self.table.columns.get("text")) is not None:
            texts = [str(cells[at] or "") for cells in self.sample if at < len(cells)]
            self.source.repairs = infer_repairs(texts, labelled_copy=bool(prediction_columns(self.table.header)))

    def rows(self) -> Rows:
        """Yield the records and the broken lines below the header."""
        if conflict := label_conflict(self.table.header, self.layout):
            yield BrokenLine(self.table.skipped_lines, conflict)
            return
        for warning in column_warnings(self.table.header, self.layout):
            self.source.warn_once(warning)
        if self.table.ignored and self.layout.wants("label") and "label" not in self.table.columns:
            self.source.warn_once(
                f"it has no header, and column {self.table.ignored[0] + 1} looks like ids, names or dates, so it is "
                "not read as the label. --column FIELD=NUMBER (in a recipe, columns) says what each column holds"
            )
        endings: list[int] = []
        for line, cells in self.lines:
            row = self.row(line, cells)
            if isinstance(row, Record):
                if len(endings) < IDS_CHECKED_FOR_ROUNDING and (long_id := _LONG_ID.fullmatch(row.id or "")):
                    endings.append(int(long_id[1]))
                    if endings == [0] * IDS_CHECKED_FOR_ROUNDING:
                        warn(
                            f"{self.source.path}, line {line}: ids such as {row.id} look rounded by a spreadsheet, "
                            "and will not match the real ones. Export that column as text."
                        )
                if row.parent:
                    yield row.parent
                    row.parent = None
            if row:
                yield row

    def row(self, line: int, cells: Cells | BrokenLine) -> Record | BrokenLine | None:
        """Return the record in one row, or None for a title, the header or a blank row."""
        if line <= self.table.skipped_lines:
            return None
        if isinstance(cells, BrokenLine):
            return cells
        is_blank = all(cell is None or not str(cell).strip() for cell in cells)
        if is_blank or tuple(cells) == self.table.header:  # files that were concatenated repeat their header
            return None
        columns = self.table.columns
        values = {field: normalize_newlines(cells[at]) for field, at in self.wanted}
        if self.layout.verbatim and "text" in values:
            values["text"] = cells[columns["text"]]
        if self.layout.task and values.get("label", "") is None:  # a workbook's empty cell
            values["label"] = ""
        if self.label_columns:
            cells = [*cells, *[""] * (self.table.width - len(cells))]
            label_cells = {name: cells[at] for name, at in self.label_columns.items()}
            values["label"] = combine_label_cells(label_cells, self.layout)
        row = build_record(line, values, self.source)
        if self.layout.keeps_cells and isinstance(row, Record):
            row.cells = dict(zip(self.names, cells, strict=False))
        if "parent" in columns and isinstance(row, Record):
            row.parent = Record(line, row.reply_to, self.source.repair(str(cells[columns["parent"]])).strip())
        return row
