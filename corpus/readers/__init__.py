"""Readers that turn a file, a folder or an archive into records.

`archives.py` finds and decompresses the files, `formats.py` recognises each one's format from its content, and that
format's module reads it. Every guess about how a file was saved is in `heuristics/`.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ...core.errors import UserError
from .archives import data_files, open_sources
from .formats import Entry, detect_format
from .heuristics.repairs import fix_mojibake
from .layout import DEFAULT_LAYOUT, FileLayout
from .objects.json_files import JsonLine
from .record import BrokenLine, Record, Rows


def read_text(path: Path) -> str:
    """Return the text of a small file, in whatever encoding it was saved."""
    return "".join(fix_mojibake(source.text()) for source in open_sources(path))


def read_records(path: Path, layout: FileLayout = DEFAULT_LAYOUT) -> Iterator[Record]:
    """Yield every record of a file, a folder or an archive. A line that cannot be read is an error."""
    return raise_on_broken(read_rows(path, layout))


def read_rows(path: Path, layout: FileLayout = DEFAULT_LAYOUT) -> Rows:
    """Yield every record and every broken line of a file, a folder or an archive, in order."""
    return (row for entry in read_entries(path, layout) for row in parse_entry(entry))


def read_entries(path: Path, layout: FileLayout) -> Iterator[Entry]:
    """Yield what `read_rows` does, except that JSON lines are left for `parse_entry` to parse."""
    for file in data_files(path):
        for source in open_sources(file, layout):
            name = str(source.path)
            for entry in detect_format(source).read(source):
                entry.file = name
                yield entry


def parse_entry(entry: Entry) -> list[Record | BrokenLine]:
    """Return the rows of an entry. A JSON line may hold none, or a whole page of tweets."""
    if not isinstance(entry, JsonLine):
        return [entry]
    rows = entry.parse()
    for row in rows:
        row.file = entry.file
    return rows


def raise_on_broken(rows: Iterable[Record | BrokenLine]) -> Iterator[Record]:
    """Yield the records, and raise a `UserError` at the first broken line."""
    for row in rows:
        if isinstance(row, BrokenLine):
            raise UserError(f"{row.place}: {row.reason}.")
        yield row
