"""Turns a file into records. The format is recognised from the content."""

import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from ...core.errors import UserError
from ...core.files import visible_files
from .objects import read_json, read_json_lines, read_parquet
from .record import Broken, Record, Rows, record_from
from .source import Source
from .tables import find_table, read_table
from .tass_xml import read_tass_xml

__all__ = ["Broken", "Record", "read_records", "read_rows"]

_UNSUPPORTED = (b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xd0\xcf\x11\xe0", b"%PDF")


def read_rows(path: Path) -> Rows:
    """Every record and every broken line of a file, a folder or a tar archive, in order."""
    for file in visible_files(path):
        for source in _members(Source(file)):
            name = str(source.path)
            for row in _read(source):
                row.file = name
                yield row


def _members(source: Source) -> Iterator[Source]:
    if source.sample[257:262] != b"ustar":
        yield source
        return
    # Read as a stream and never unpacked, so the paths inside it are only names.
    with source.opened() as file, tarfile.open(fileobj=file, mode="r|") as archive:
        for member in archive:
            if member.isfile() and not Path(member.name).name.startswith("."):
                content = archive.extractfile(member)
                yield Source(source.path / member.name.lstrip("/"), content.read() if content else b"")


def _read(source: Source) -> Rows:
    path = source.path
    if source.sample.startswith(_UNSUPPORTED):
        raise UserError(f"{path} is a zip, zstd, Excel or PDF file. Unpack it, or save it as CSV or JSON lines.")
    if source.sample.startswith(b"PAR1"):
        return read_parquet(source)
    if ".story" in path.suffixes or "@highlight\n" in source.head:
        return _read_story(source)
    start = "".join(source.head[:50]).lstrip()
    if re.match(r"<\?xml|<!DOCTYPE|<tweets\b", start):
        return read_tass_xml(source)
    if re.match(r"\[\s*[{\]]|\{ *\n", start):
        return read_json(source)
    if re.match(r'\{\s*["}]', start) or ".jsonl" in path.suffixes:
        return read_json_lines(source)
    named_as_table = bool({".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes})
    if table := find_table(source, named_as_table):
        return read_table(source, table)
    if named_as_table and start:
        raise UserError(
            f"{path}: no column of text was found; the file starts with {start.splitlines()[0][:80]!r}. "
            "Give it a header that names the columns text, and id and label if it has them."
        )
    return _read_plain_text(source)


def read_records(path: Path) -> Iterator[Record]:
    """Every record of a file in which no line may be lost."""
    for row in read_rows(path):
        if isinstance(row, Broken):
            raise UserError(f"{row.place}: {row.reason}.")
        yield row


def _read_plain_text(source: Source) -> Rows:
    for number, line in enumerate(source.lines(), 1):
        if reason := source.undecodable(line):
            yield Broken(number, reason)
        elif line.strip():
            yield record_from(number, {"text": line})


def _read_story(source: Source) -> Rows:
    """A CNN or Daily Mail article, followed by its highlights."""
    article, *highlights = re.split(r"^@highlight[ \t]*$", source.text(), flags=re.MULTILINE)
    summary = [highlight.strip() for highlight in highlights]
    yield record_from(1, {"id": source.path.name.partition(".story")[0], "text": article, "summary": summary})
