"""Guesses about a table's columns: which line is the header and, without one, what each column holds."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from ..layout import FileLayout, find_columns, paths_into
from ..source import Source
from . import dialect

MAX_TITLE_LINES = 20  # a header is looked for only this far down
SAMPLE_LINES = 200  # a table without a header is judged by this many
MAX_LABELS = 15  # a column with more distinct values than this, and hardly a repeat, holds names

_LABEL = re.compile(r"\S{0,30}")
# A user's id or name, a link or a date.
_METADATA = re.compile(
    r"\d{5,}(\.0)?|@\w+|https?://\S+|\d{1,4}[-/]\d\d?[-/]\d{2,4}([ T][\d:.+Z -]+)?|\w{3} \w{3} \d\d [\d:]{8} \S+ \d{4}"
)


@dataclass(frozen=True)
class TableSchema:
    """Where a table starts, and which of its columns holds each field."""

    skipped_lines: int  # the header and any title above it
    width: int
    columns: dict[str, int]
    header: tuple[str, ...] = ()
    ignored: tuple[int, ...] = ()  # without a header, the columns that were taken for metadata
    paths: tuple[str, ...] = ()  # values inside cells that hold JSON; they count as columns after the last


def find_table(source: Source) -> tuple[str, TableSchema] | None:
    """Return the delimiter and the schema of delimited text, or None if no column of texts or labels is found."""
    head, layout = source.head[:SAMPLE_LINES], source.layout
    if positions := layout.positions:
        delimiter = dialect.guess_delimiter(head)
        widths = (len(dialect.split_line(line, delimiter)) for line in head if line.strip())
        return delimiter, TableSchema(0, max(next(widths, 0), 1 + max(positions.values())), positions)
    # Prose has commas too, so a header needs two known names unless the file is evidently a table.
    is_table = dialect.looks_delimited(source) or "text" in layout.named
    headers = [
        (number, delimiter, dialect.split_line(line, delimiter))
        for number, line in enumerate(head[:MAX_TITLE_LINES], 1)
        for delimiter in dialect.header_delimiters(line)
    ]
    for number, delimiter, names in headers:
        if schema := schema_from_header(number, names, layout, min_known=1 if is_table and number == 1 else 2):
            return delimiter, schema
    for delimiter in "\t,;|" if is_table else "\t":
        rows = [[cell.strip() for cell in dialect.split_line(line, delimiter)] for line in head]
        if schema := schema_from_content(rows):
            return delimiter, schema
    for number, delimiter, names in headers if is_table else []:
        if schema := schema_from_header(number, names, layout, min_known=1):
            return delimiter, schema
    return None


def schema_from_header(line: int, names: Sequence[str], layout: FileLayout, min_known: int) -> TableSchema | None:
    """Return the schema of the table whose header is `names`, or None unless `min_known` of them are known."""
    paths = paths_into(tuple(names), layout)
    found = find_columns(known := (*names, *paths), layout)
    labels_only = "label" in found and ("id" in found or len(names) == 1) and "text" not in layout.named
    if len(found) >= min_known and ("text" in found or labels_only):
        columns = {field: known.index(name) for field, name in found.items()}
        return TableSchema(line, len(names), columns, tuple(names), paths=paths)
    return None


def schema_from_content(lines: Sequence[Sequence[str]]) -> TableSchema | None:
    """Recognise a table without a header: `id label`, `id text`, `id text label` or TWilBERT's `id tweet id reply`."""
    filled_lines = [cells for cells in lines if any(cells)]
    rows = [cells for cells in filled_lines if len(cells) > 1 and dialect.ID.fullmatch(cells[0])]
    if 2 * len(rows) <= len(filled_lines):
        return None
    titles = sum(1 for _ in takewhile(_is_title, lines))
    if lines[titles][0] and not dialect.ID.fullmatch(lines[titles][0]):
        return None  # it has a header after all, whose names are not known
    [(width, _)] = Counter(map(len, rows)).most_common(1)
    rows = [row for row in rows if len(row) == width]

    def mostly(pattern: re.Pattern[str], column: int) -> bool:
        return 2 * sum(bool(pattern.fullmatch(row[column])) for row in rows) > len(rows)

    filled = [at for at in range(1, width) if any(row[at] for row in rows)]
    ignored = [at for at in filled if mostly(_METADATA, at)]
    labels = [at for at in filled if at not in ignored and all(_LABEL.fullmatch(row[at]) for row in rows)]
    if filled == [1, 2, 3] and mostly(dialect.ID, 2) and 1 not in ignored and 3 not in labels + ignored:
        return TableSchema(titles, width, {"reply_to": 0, "parent": 1, "id": 2, "text": 3})
    if len(filled) > len(labels) + len(ignored):  # some column holds texts
        ignored += [at for at in labels if len({row[at] for row in rows}) > max(MAX_LABELS, 0.8 * len(rows))]
    match [at for at in filled if at not in ignored]:
        case [only]:
            columns = {"label" if only in labels else "text": only}
        case [label, text] if labels == [label]:
            columns = {"text": text, "label": label}
        case [text, label]:
            columns = {"text": text, "label": label}
        case _:
            return None
    return TableSchema(titles, width, {"id": 0} | columns, ignored=tuple(ignored))


def _is_title(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return len(filled) < 2 and not any(map(dialect.ID.fullmatch, filled))
