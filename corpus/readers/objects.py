"""Files of objects with named fields: JSON lines, JSON and Parquet."""

import json
from typing import Any

from ...core.errors import UserError
from .record import Broken, Record, Rows, find_columns, record_from
from .source import Source


def read_json_lines(source: Source) -> Rows:
    for number, line in enumerate(source.lines(), 1):
        if reason := source.undecodable(line):
            yield Broken(number, reason)
        elif line.strip():
            try:
                yield _from_object(number, json.loads(line))
            except (ValueError, RecursionError) as error:
                yield Broken(number, f"not valid JSON ({getattr(error, 'msg', error)})")


def read_json(source: Source) -> Rows:
    try:
        items = json.loads(source.text())
    except json.JSONDecodeError as error:
        raise UserError(f"{source.path}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    return (_from_object(number, item) for number, item in enumerate(items if isinstance(items, list) else [items], 1))


def read_parquet(source: Source) -> Rows:
    import pyarrow
    import pyarrow.parquet

    with source.opened() as file:
        try:
            batches = pyarrow.parquet.ParquetFile(file).iter_batches(batch_size=1024)
            items = (item for batch in batches for item in batch.to_pylist())
            yield from (_from_object(number, item) for number, item in enumerate(items, 1))
        except pyarrow.ArrowInvalid as error:
            raise UserError(f"{source.path} is not a whole Parquet file: {error}") from error


def _from_object(line: int, item: Any) -> Record | Broken:
    if not isinstance(item, dict):
        return Broken(line, "expected a JSON object")
    columns = find_columns(tuple(item))
    if "text" not in columns and "label" not in columns:
        return Broken(line, f"no 'text' among the keys ({', '.join(list(item)[:8])})")
    return record_from(line, {field: item[key] for field, key in columns.items()})
