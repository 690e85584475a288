"""Rows of cells, from delimited text or a workbook: where the header is, and the records below it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ...core.progress import warn
from .layout import Layout, doubts_about, find_columns, label_columns_in, predictions_in, rival_labels
from .record import Broken, Record, Rows, label_from, record_from
from .repairs import habits_of
from .source import Source, with_plain_breaks

TITLE_LINES = 20
JUDGED_LINES = 200
Cells = list[Any]
Lines = Iterator[tuple[int, Cells | Broken]]  # every row, blank or not, with the number of its first line

ID = re.compile(r"[\w.,+-]*\d[\w.,+-]*")
_LONG_ID = re.compile(r"\d{15}(\d{2,4})")  # a spreadsheet keeps 15 digits
ROUNDED_IDS_TO_TELL = 3
_LABEL = re.compile(r"\S{0,30}")
_NO_LABEL = re.compile(
    r"\d{5,}(\.0)?|@\w+|https?://\S+|\d{1,4}[-/]\d\d?[-/]\d{2,4}([ T][\d:.+Z -]+)?|\w{3} \w{3} \d\d [\d:]{8} \S+ \d{4}"
)
MANY_LABELS = 15


@dataclass(frozen=True)
class Table:
    skipped_lines: int  # the header and any title above it
    width: int
    columns: dict[str, int]
    header: tuple[str, ...] = ()
    unread: tuple[int, ...] = ()  # without a header, the columns that seem to be no field


def headed_table(line: int, names: Sequence[str], layout: Layout, fewest: int) -> Table | None:
    """The table under `names`, if at least `fewest` of them are known."""
    found = find_columns(tuple(names), layout)
    labels_only = "label" in found and ("id" in found or len(names) == 1) and "text" not in layout.named
    if len(found) >= fewest and ("text" in found or labels_only):
        return Table(line, len(names), {field: names.index(name) for field, name in found.items()}, tuple(names))
    return None


def headerless_table(lines: Sequence[Sequence[str]]) -> Table | None:
    """`id label`, `id text`, `id text label`, or TWilBERT's `id tweet id reply`."""
    filled_lines = [cells for cells in lines if any(cells)]
    rows = [cells for cells in filled_lines if len(cells) > 1 and ID.fullmatch(cells[0])]
    if 2 * len(rows) <= len(filled_lines):
        return None
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    filled = [column for column in range(1, width) if any(row[column] for row in rows)]
    titles = sum(1 for _ in takewhile(_is_title, lines))
    if lines[titles][0] and not ID.fullmatch(lines[titles][0]):
        return None  # a header after all, of names that are not known
    # A user's id or name, a date or a link is neither a label nor the text.
    others = [at for at in filled if 2 * sum(bool(_NO_LABEL.fullmatch(row[at])) for row in rows) > len(rows)]
    labels = [at for at in filled if at not in others and all(_LABEL.fullmatch(row[at]) for row in rows)]
    second_ids = filled == [1, 2, 3] and 2 * sum(bool(ID.fullmatch(row[2])) for row in rows) > len(rows)
    if second_ids and 1 not in others and 3 not in labels + others:
        return Table(titles, width, {"reply_to": 0, "parent": 1, "id": 2, "text": 3})
    if len(filled) > len(labels) + len(others):  # beside a text, a column that hardly repeats holds names
        others += [at for at in labels if len({row[at] for row in rows}) > max(MANY_LABELS, 0.8 * len(rows))]
    filled = [at for at in filled if at not in others]
    match filled:
        case [only]:
            return Table(titles, width, {"id": 0, "label" if only in labels else "text": only}, unread=tuple(others))
        case [label, text] if labels == [label]:
            return Table(titles, width, {"id": 0, "text": text, "label": label}, unread=tuple(others))
        case [text, label]:
            return Table(titles, width, {"id": 0, "text": text, "label": label}, unread=tuple(others))
    return None


def _is_title(cells: Sequence[str]) -> bool:
    """A title has no id and nothing beside it."""
    filled = [cell for cell in cells if cell]
    return len(filled) < 2 and not any(map(ID.fullmatch, filled))


@dataclass
class Grid:
    table: Table
    lines: Lines
    layout: Layout
    source: Source
    sample: list[Cells]  # the first rows below the header

    def __post_init__(self) -> None:
        self.wanted = [(field, at) for field, at in self.table.columns.items() if self.layout.wants(field)]
        self.names = self.table.header or tuple(str(at + 1) for at in range(self.table.width))
        self.several = {name: self.names.index(name) for name in label_columns_in(self.names, self.layout)}
        if (at := self.table.columns.get("text")) is not None:
            texts = [str(cells[at] or "") for cells in self.sample if at < len(cells)]
            self.source.habits = habits_of(texts, labelled_copy=bool(predictions_in(self.table.header)))

    def rows(self) -> Rows:
        if objection := rival_labels(self.table.header, self.layout):
            yield Broken(self.table.skipped_lines, objection)
            return
        for doubt in doubts_about(self.table.header, self.layout):
            self.source.mention(doubt)
        if self.table.unread and self.layout.wants("label") and "label" not in self.table.columns:
            self.source.mention(
                f"it has no header, and column {self.table.unread[0] + 1} looks like ids, names or dates, so it is not "
                "read as the label. --column FIELD=NUMBER (in a recipe, columns) says what each column holds"
            )
        endings: list[int] = []
        for line, cells in self.lines:
            row = self.row(line, cells)
            if len(endings) < ROUNDED_IDS_TO_TELL and (long_id := _LONG_ID.fullmatch(getattr(row, "id", None) or "")):
                endings.append(int(long_id[1]))
                if endings == [0] * ROUNDED_IDS_TO_TELL:
                    warn(
                        f"{self.source.path}, line {line}: ids such as {long_id[0]} look rounded by a spreadsheet, "
                        "and will not match the real ones. Export that column as text."
                    )
            if isinstance(row, Record) and row.parent:
                yield row.parent
                row.parent = None
            if row:
                yield row

    def row(self, line: int, cells: Cells | Broken) -> Record | Broken | None:
        """None for a title, the header or a blank row."""
        if line <= self.table.skipped_lines:
            return None
        if isinstance(cells, Broken):
            return cells
        if is_blank(cells) or (self.table.header and tuple(cells) == self.table.header):  # files joined with cat
            return None
        columns = self.table.columns
        values = {field: with_plain_breaks(cells[at]) for field, at in self.wanted}
        if self.layout.verbatim and "text" in values:
            values["text"] = cells[columns["text"]]
        if self.layout.task and values.get("label", "") is None:  # a workbook's empty cell
            values["label"] = ""
        if self.several:
            cells = [*cells, *[""] * (self.table.width - len(cells))]
            values["label"] = label_from({name: cells[at] for name, at in self.several.items()}, self.layout)
        row = record_from(line, values, self.source)
        if self.layout.keeps_cells and isinstance(row, Record):
            row.cells = dict(zip(self.names, cells, strict=False))
        if "parent" in columns and isinstance(row, Record):
            row.parent = Record(line, row.reply_to, self.source.repaired(str(cells[columns["parent"]])).strip())
        return row


def is_blank(cells: Iterable[Any]) -> bool:
    return all(cell is None or not str(cell).strip() for cell in cells)
