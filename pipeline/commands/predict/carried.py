"""The columns of the input that go along with each answer."""

import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ....core.errors import UserError, suggest
from ....corpus.readers import Layout, Record, read_rows
from ..streams import can_be_read_twice


def carried_names(names: list[str], files: list[Path], layout: Layout, taken: Collection[str]) -> dict[str, str]:
    """From each column's name in the output to its name in the files, which are read until each has been met."""
    if names and not files:
        raise UserError("--keep needs columns, and standard input has a text on each line. Name a file, or /dev/stdin.")
    records = (row for path in files for row in read_rows(path, layout) if isinstance(row, Record))
    missing, seen = list(names) if can_be_read_twice(files) else [], set[str]()
    while missing and (record := next(records, None)):
        missing = [name for name in missing if _cell(record.cells or {}, name, ...) is ...]
        seen.update(record.cells or ())
    if missing and seen:
        raise UserError(f"--keep: the input has no column '{missing[0]}'. {suggest(missing[0], seen)}".strip())
    return {f"input_{name}" if name in taken else name: name for name in names}


def carried_cells(record: Record, names: Mapping[str, str]) -> dict[str, Any]:
    return {ours: _as_json(_cell(record.cells or {}, theirs, None)) for ours, theirs in names.items()}


def _cell(cells: Any, name: str, otherwise: Any) -> Any:
    """A dot reaches into a JSON object. Case, and spaces around a heading, count only to tell two apart."""
    if not isinstance(cells, Mapping):
        return otherwise
    alike = (key for key in cells if str(key).strip().casefold() == name.strip().casefold())
    if (key := name if name in cells else next(alike, None)) is not None:
        return cells[key]
    outer, dot, inner = name.partition(".")
    return _cell(cells.get(outer), inner, otherwise) if dot else otherwise


def _as_json(value: Any) -> Any:
    match value:
        case dict():
            return {key: _as_json(each) for key, each in value.items()}
        case list() | tuple():
            return list(map(_as_json, value))
        case float():
            return value if math.isfinite(value) else None
        case None | int() | str():
            return value
    return str(value)  # a date
