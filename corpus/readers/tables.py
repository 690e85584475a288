"""Delimited text: CSV and TSV with a header, and the shared tasks' TSV without one."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from .record import Broken, Rows, find_columns, record_from
from .source import Source

TITLE_LINES = 20
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_ID = re.compile(r"[\w.,+-]*\d[\w.,+-]*")
_LABEL = re.compile(r"\S{0,30}")

csv.field_size_limit(1 << 24)


@dataclass(frozen=True)
class Table:
    delimiter: str
    skipped_lines: int  # the header and any title above it
    width: int
    columns: dict[str, int]


def find_table(source: Source, named_as_table: bool) -> Table | None:
    """Unless the file's name says that it is a table, a header takes two known names: prose has commas too."""
    for index, line in enumerate(source.head[:TITLE_LINES]):
        for delimiter in sorted("\t,;|", key=line.count, reverse=True):
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            found = find_columns(tuple(names))
            enough = len(found) >= (1 if named_as_table and index == 0 else 2)
            if enough and ("text" in found or {"id", "label"} <= found.keys()):
                return Table(
                    delimiter,
                    index + 1,
                    len(names),
                    {field: names.index(name) for field, name in found.items()},
                )
    return _headerless(source.head)


def _headerless(lines: list[str]) -> Table | None:
    """Tab-separated `id label`, `id text` or `id text label`."""
    rows = [[cell.strip(' "') for cell in line.strip("\n").split("\t")] for line in lines[:200] if line.strip()]
    rows = [row for row in rows if len(row) > 1 and _ID.fullmatch(row[0])]
    if 2 * len(rows) <= sum(bool(line.strip()) for line in lines[:200]):
        return None
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    filled = [column for column in range(1, width) if any(row[column] for row in rows)]
    # A title has no id and nothing beside it.
    titles = sum(1 for _ in takewhile(lambda line: "\t" not in line.strip() and not _ID.fullmatch(line.strip()), lines))
    labels = [column for column in filled if all(_LABEL.fullmatch(row[column]) for row in rows)]
    match filled:
        case [only]:
            return Table("\t", titles, width, {"id": 0, "label" if labels else "text": only})
        case [text, label] if labels != [text]:
            return Table("\t", titles, width, {"id": 0, "text": text, "label": label})
        case [label, text]:
            return Table("\t", titles, width, {"id": 0, "text": text, "label": label})
    return None


def read_table(source: Source, table: Table) -> Rows:
    quoted = table.delimiter != "\t" or _tsv_is_quoted(source.head[table.skipped_lines :], table.width)
    lines = islice(source.lines(), table.skipped_lines, None)
    for offset, cells in _split(lines, table.delimiter, quoted):
        line = table.skipped_lines + offset
        if isinstance(cells, csv.Error):
            yield Broken(line, f"a quotation mark is out of place ({cells})")
        elif not (joined := "".join(cells)).strip():
            continue
        elif reason := source.undecodable(joined):
            yield Broken(line, reason)
        elif len(cells) <= max(table.columns.values()) or "".join(cells[table.width :]).strip():
            yield Broken(line, f"found {len(cells)} columns instead of {table.width}")
        else:
            yield record_from(line, {field: cells[column] for field, column in table.columns.items()})


def _split(lines: Iterable[str], delimiter: str, quoted: bool) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """Each row with the number of its first line."""
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)
    while True:
        line = reader.line_num + 1
        try:
            yield line, next(reader)
        except csv.Error as error:
            yield line, error
        except StopIteration:
            return


def _tsv_is_quoted(lines: list[str], width: int) -> bool:
    """Spreadsheets quote their TSV and the shared tasks do not; reading one as the other merges or mangles rows."""
    rows = [line.rstrip("\n").split("\t") for line in lines if line.strip()]
    if any(len(row) != width for row in rows):
        # Lines of another width are line breaks inside quotes, if reading them that way mends the table.
        parsed = [cells for _, cells in _split(lines, "\t", quoted=True) if cells]
        mended = all(isinstance(cells, list) and len(cells) == width for cells in parsed[:-1])
        return mended and isinstance(parsed[-1], list)
    opened = [cell for row in rows for cell in row if cell.startswith('"')]
    needed_quotes = len(opened) >= len(rows) or any('""' in cell for cell in opened)
    return needed_quotes and all(_QUOTED.fullmatch(cell) for cell in opened)
