"""The folders of the `datasets` library, written and read as streams.

The library itself would copy a whole corpus to save it, and stamp it with a fingerprint of paths and times.
"""

import json
import mmap
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from .files import checksum, digest, read_json, write_json

BATCH_ROWS = 1000  # as the library has it
BATCHES_PER_FILE = 4000


def save(batches: Iterable[pa.RecordBatch], schema: pa.Schema, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    features = {field.name: _feature(field.type) for field in schema}
    described = schema.with_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    batches, drafts = iter(batches), []
    for first in batches:
        drafts.append(folder / f"{len(drafts)}.arrow")
        with pa.OSFile(str(drafts[-1]), "wb") as file, pa.ipc.new_stream(file, described) as writer:
            for batch in chain([first], islice(batches, BATCHES_PER_FILE - 1)):
                writer.write_batch(batch)
    files = [draft.rename(folder / f"data-{at:05}-of-{len(drafts):05}.arrow") for at, draft in enumerate(drafts)]
    state = {
        "_data_files": [{"filename": file.name} for file in files],
        "_fingerprint": digest([checksum(file) for file in files])[:16],
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": None,
    }
    write_json(folder / "state.json", state)
    info = {"citation": "", "description": "", "features": features, "homepage": "", "license": ""}
    (folder / "dataset_info.json").write_text(json.dumps(info, indent=2))


def _feature(kind: pa.DataType) -> dict:
    if pa.types.is_struct(kind):
        return {field.name: _feature(field.type) for field in kind}
    if pa.types.is_list(kind):
        return {"feature": _feature(kind.value_type), "_type": "List"}
    return {"dtype": "float64" if pa.types.is_float64(kind) else str(kind), "_type": "Value"}


def even_batches(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Such that equal rows give equal bytes, however they are divided among `tables`."""

    def copied(rows: pa.Table) -> pa.RecordBatch:
        # A mere slice would be written with some of its neighbours' bytes as padding.
        return pa.record_batch([pa.concat_arrays(column.chunks) for column in rows.columns], schema=schema)

    pending = schema.empty_table()
    for table in tables:
        pending = pa.concat_tables([pending, table.cast(schema)])
        while len(pending) >= BATCH_ROWS:
            yield copied(pending.slice(0, BATCH_ROWS))
            pending = pending.slice(BATCH_ROWS)
    if len(pending):
        yield copied(pending)


class Rows:
    """A saved corpus or split."""

    def __init__(self, folder: str | Path) -> None:
        self.files = [Path(folder, file["filename"]) for file in read_json(Path(folder, "state.json"))["_data_files"]]

    @cached_property
    def lengths(self) -> list[int]:
        return [sum(map(len, _batches_of(file))) for file in self.files]

    def __len__(self) -> int:
        return sum(self.lengths)

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[pa.RecordBatch]:
        """Those that hold the rows from `start` to `stop`, trimmed to them."""
        offset, stop = 0, len(self) if stop is None else stop
        for file, length in zip(self.files, self.lengths, strict=True):
            at, offset = offset, offset + length
            for batch in _batches_of(file) if offset > start else []:
                if at >= stop:
                    return
                if at + len(batch) > start:
                    yield batch[max(start - at, 0) : stop - at]
                at += len(batch)


def _batches_of(path: Path) -> Iterator[pa.RecordBatch]:
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    for number, batch in enumerate(pa.ipc.open_stream(pa.py_buffer(mapped))):
        yield batch
        if number % 16 == 0:
            mapped.madvise(mmap.MADV_DONTNEED)  # or every page that was read would count as this process's memory
