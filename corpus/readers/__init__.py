"""Readers that turn a file, a folder or an archive into records.

`archives.py` finds and decompresses the files, `formats.py` recognises each one's format from its content, and that
format's module reads it. Every guess about how a file was saved is in `heuristics/`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ...core.errors import UserError
from .archives import NOT_DATA, data_files, open_sources
from .documents import TEXT_SUFFIXES, require_annotated_texts
from .formats import DOCUMENT, PLAIN_TEXT, Entry, detect_format
from .heuristics import prose
from .heuristics.repairs import fix_mojibake
from .layout import DEFAULT_LAYOUT, FileLayout
from .objects.json_files import JsonLines
from .record import BrokenLine, Record, Rows
from .source import Source, normalize_newlines

_ARCHIVE_SUFFIXES = {".zip", ".tar", ".tgz"}


def read_text(path: Path) -> str:
    """Return the text of a small file, in whatever encoding it was saved."""
    return "".join(fix_mojibake(normalize_newlines(source.text())) for source in open_sources(path))


def read_records(path: Path, layout: FileLayout = DEFAULT_LAYOUT) -> Iterator[Record]:
    """Yield every record of a file, a folder or an archive. A line that cannot be read is an error."""
    return raise_on_broken(read_rows(path, layout))


def read_rows(path: Path, layout: FileLayout = DEFAULT_LAYOUT) -> Rows:
    """Yield every record and every broken line of a file, a folder or an archive, in order."""
    for source in _sources(path, layout):
        name = str(source.path)
        for row in detect_format(source).read(source):
            row.file = name
            yield row


def read_entries(path: Path, layout: FileLayout) -> Iterator[Entry]:
    """Yield what `read_rows` does, except that JSON lines are left for `parse_entry` to parse."""
    for source in _sources(path, layout):
        name, found = str(source.path), detect_format(source)
        for entry in (found.read_lazily or found.read)(source):
            entry.file = name
            yield entry


def parse_entry(entry: Entry) -> list[Record | BrokenLine]:
    """Return the rows of an entry. A line of JSON may hold none, or a whole page of tweets."""
    if not isinstance(entry, JsonLines):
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


def layout_for(paths: Iterable[Path], layout: FileLayout) -> FileLayout:
    """Return the layout with `documents` settled, so that the text files among these are all read one way."""
    if layout.documents is not None:
        return layout
    files = [file for path in paths for file in data_files(path)]
    require_annotated_texts(files)
    suffixes = {*TEXT_SUFFIXES, *_ARCHIVE_SUFFIXES}
    files = [file for file in files if suffixes.intersection(map(str.lower, file.suffixes))]
    files = [file for file in files if not NOT_DATA.search(file.name)]
    # A pipe can be read only once.
    sources = (source for file in files if file.is_file() for source in open_sources(file, layout))
    samples = []
    for source in islice(sources, prose.SAMPLE_FILES):
        is_long = len(source.sample) > prose.MAX_DOCUMENT_BYTES
        if source.path.suffix.lower() in TEXT_SUFFIXES and (samples or not is_long):
            found = detect_format(source)
            samples.append(prose.Sample(source.path, source.start, found is PLAIN_TEXT, found is DOCUMENT))
        if is_long:
            break
    return replace(layout, documents=prose.are_documents(samples))


def _sources(path: Path, layout: FileLayout) -> Iterator[Source]:
    layout = layout_for([path], layout)
    return (source for file in data_files(path) for source in open_sources(file, layout))
