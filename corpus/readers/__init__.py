"""Turns a file into records. The format is recognised from the content."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...core.errors import UserError
from .objects import read_json_lines, read_json_list
from .record import Broken, Record, Rows, record_from
from .source import Source
from .tables import find_table, read_table
from .tass_xml import read_tass_xml

__all__ = ["Broken", "Record", "read_records", "read_rows"]


def read_rows(path: Path) -> Rows:
    """Every record and every broken line of a file, in order."""
    source = Source(path)
    start = "".join(source.head[:50]).lstrip()
    if re.match(r"<\?xml|<!DOCTYPE|<tweets\b", start):
        return read_tass_xml(source)
    if re.match(r'\{\s*["}]', start) or ".jsonl" in path.suffixes:
        return read_json_lines(source)
    if re.match(r"\[\s*[{\]]", start):
        return read_json_list(source)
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
            raise UserError(f"{path}, line {row.line}: {row.reason}.")
        yield row


def _read_plain_text(source: Source) -> Rows:
    for number, line in enumerate(source.lines(), 1):
        if reason := source.undecodable(line):
            yield Broken(number, reason)
        elif line.strip():
            yield record_from(number, {"text": line})
