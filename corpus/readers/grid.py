"""A table as rows of cells, from delimited text or a workbook, and the records in those rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from .fields import RecordBuilder, rounded_id_reason
from .heuristics.header import TableSchema
from .heuristics.repairs import infer_repairs
from .layout import column_warnings, holds_tokens, label_columns, label_conflict, prediction_columns
from .objects.networks import html_to_text, is_mastodon_table
from .paths import MISSING, lookup
from .record import BrokenLine, Record, Rows, Unreadable
from .source import Source

Cells = list[Any]
Lines = Iterator[tuple[int, Cells | BrokenLine]]  # every row, blank or not, with the number of its first line

_LONG_ID = re.compile(r"\d{17,19}")
BATCH_ROWS = 64
SPREADSHEET_DIGITS = 15  # it turns the rest to zeros
MIN_ROUNDED_IDS = 3  # fewer may end in zeros by chance


@dataclass
class Grid:
    table: TableSchema
    lines: Lines
    source: Source
    sample: list[Cells]  # the first rows below the header

    def __post_init__(self) -> None:
        table, layout = self.table, self.source.layout
        self.layout, self.names = (
            layout,
            (table.header or tuple(str(at + 1) for at in range(table.width))) + table.paths,
        )
        text_at = table.columns.get("text")
        if text_at is not None:
            texts = self._sampled(text_at)
            self.source.repairs = infer_repairs(texts, labelled_copy=bool(prediction_columns(table.header)))
        self.build = RecordBuilder(
            self.source,
            table.columns,
            {name: self.names.index(name) for name in label_columns(self.names, layout)},
            plain_newlines=True,
            has_tokens=text_at is not None and holds_tokens(self.names[text_at], layout),
        )
        # Only a row whose text is blank, or is the heading, needs a closer look.
        self.key_at = min(text_at or 0, table.width - 1)
        self.headings = [name.lstrip() for name in table.header]
        self.suspect_keys = {"", *map(str.strip, table.header[self.key_at : self.key_at + 1])}
        texts_at = (at for field, at in table.columns.items() if field in ("text", "long_text"))
        self.html = list(texts_at) if is_mastodon_table(table.header) else []
        self.rounded = [field for field in ("id", "reply_to") if self._has_rounded_ids(field)]

    def rows(self) -> Rows:
        """Yield the records and the broken lines below the header."""
        header = self.table.header + self.table.paths
        if conflict := label_conflict(header, self.layout):
            yield BrokenLine(self.table.skipped_lines, conflict)
            return
        for warning in column_warnings(header, self.layout):
            self.source.warn_once(warning)
        if self.table.ignored and self.layout.wants("label") and "label" not in self.table.columns:
            self.source.warn_once(
                f"it has no header, and column {self.table.ignored[0] + 1} looks like ids, names or dates, so it is "
                "not read as the label. --column FIELD=NUMBER (in a recipe, columns) says what each column holds"
            )
        parent_at = self.table.columns.get("parent")
        while batch := list(islice(self.lines, BATCH_ROWS)):
            if parent_at is None and (records := self._plain_records(batch)):
                yield from records
                continue
            for line, cells in batch:
                if row := self.row(line, cells):
                    if parent_at is not None and isinstance(row, Record) and isinstance(cells, list):
                        yield Record(line, row.reply_to, self.source.repair(str(cells[parent_at])).strip())
                    yield row

    def row(self, line: int, cells: Cells | BrokenLine) -> Record | BrokenLine | None:
        """Return the record in one row, or None for a title, the header or a blank row."""
        table = self.table
        if line <= table.skipped_lines:
            return None
        if isinstance(cells, BrokenLine):
            return cells
        if self.key_at >= len(cells) or str(cells[self.key_at] or "").strip() in self.suspect_keys:
            stripped = ["" if cell is None else str(cell).lstrip() for cell in cells]
            if not any(stripped) or stripped == self.headings:  # files that were concatenated repeat their header
                return None
        values = cells
        if len(cells) != table.width or None in cells:  # an empty cell may be a label, unlike a missing value
            values = ["" if cell is None else cell for cell in cells[: table.width]] + [""] * (table.width - len(cells))
        try:
            row = self.build(line, self._decoded(values) if table.paths or self.html else values)
        except Unreadable as error:
            return BrokenLine(line, str(error))
        if self.layout.keeps_cells and isinstance(row, Record):
            row.cells = dict(zip(self.names, cells, strict=False))
        for field in self.rounded:
            if _is_rounded(cell := getattr(row, field, None) or ""):
                return BrokenLine(line, rounded_id_reason(cell, field))
        return row

    def _plain_records(self, batch: list[tuple[int, Any]]) -> list[Record] | None:
        """Return what `row` would for each of these rows, if none of them is special in any way."""
        table, (lines, rows) = self.table, zip(*batch, strict=True)
        if table.paths or self.html or self.rounded or self.layout.keeps_cells or lines[0] <= table.skipped_lines:
            return None
        if any(type(cells) is not list or len(cells) != table.width or None in cells for cells in rows):
            return None
        records = self.build.build_all(lines, rows)
        return records if records and self.suspect_keys.isdisjoint([record.text for record in records]) else None

    def _decoded(self, cells: Cells) -> Cells:
        """Return the cells with their HTML as text, followed by the values that the user's paths find in them."""
        named = dict(zip(self.names, cells, strict=False))
        cells = [*cells, *(lookup(named, self.layout.paths[name]) for name in self.table.paths)]
        if (text_at := self.table.columns.get("text")) is not None and cells[text_at] is MISSING:
            raise Unreadable(f"there is no JSON with the text at {self.names[text_at]}")
        for at in self.html:
            cells[at] = html_to_text(str(cells[at]))
        return [None if cell is MISSING else cell for cell in cells]

    def _sampled(self, at: int) -> list[str]:
        return [str(cells[at] or "") for cells in self.sample if at < len(cells)]

    def _has_rounded_ids(self, field: str) -> bool:
        if field not in self.build.columns:
            return False
        ids = {cell for cell in map(str.strip, self._sampled(self.build.columns[field])) if _LONG_ID.fullmatch(cell)}
        return sum(map(_is_rounded, ids)) >= max(MIN_ROUNDED_IDS, len(ids) / 2)


def _is_rounded(cell: str) -> bool:
    return bool(_LONG_ID.fullmatch(cell)) and not int(cell[SPREADSHEET_DIGITS:])
