"""Parquet files."""

import json
from collections.abc import Mapping
from typing import Any

from ....core.errors import UserError
from ..archives import check_compression_ratio, max_unpacked_bytes
from ..record import Rows
from ..source import Source
from .reader import ObjectReader

BATCH_ROWS = 1024


def is_parquet(source: Source) -> bool:
    return source.sample.startswith(b"PAR1") and b"\0" in source.sample


def read_parquet(source: Source) -> Rows:
    import pyarrow
    import pyarrow.parquet

    objects, number, unpacked = ObjectReader(source), 0, 0
    with source.seekable() as file:
        packed = file.seek(0, 2)
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
            sizes = [max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks]
            check_compression_ratio(source.path, packed, sum(sizes))
            # Dictionary encoding lets one stored text fill every row of a chunk, and a batch must fit even then.
            batch_size = min(BATCH_ROWS, int(max_unpacked_bytes(packed) // max([1, *sizes])))
            # A hub data set stores a ClassLabel as a number, with the names in the schema's metadata.
            # Numbers can serve as the classes of a local file, but never as its tags.
            from_hub = any(part.startswith("datasets--") for part in source.path.parts)
            classes = {
                column: names
                for column, names in _class_names(table.schema_arrow.metadata or {}).items()
                if from_hub or source.layout.verbatim or (source.layout.any_task and column.endswith("tags"))
            }
            for batch in table.iter_batches(batch_size):
                unpacked += batch.nbytes
                check_compression_ratio(
                    source.path, packed, unpacked * table.metadata.num_rows // (number + len(batch))
                )
                for item in batch.to_pylist():
                    item |= {
                        column: _to_names(item[column], names) for column, names in classes.items() if column in item
                    }
                    yield from objects.rows(number := number + 1, item)
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise UserError(f"{source.path} is not a whole Parquet file: {error}") from error


def _class_names(metadata: Mapping[bytes, bytes]) -> dict[str, dict[int, str]]:
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    items = {column: each.get("feature", each) for column, each in features.items() if isinstance(each, dict)}
    return {column: dict(enumerate(feature["names"])) for column, feature in items.items() if "names" in feature}


def _to_names(numbers: Any, names: dict[int, str]) -> Any:
    return list(map(names.get, numbers)) if isinstance(numbers, list) else names.get(numbers)
