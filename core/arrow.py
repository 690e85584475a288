"""Folders that `datasets.load_from_disk` opens.

`datasets` writes labelled splits. A corpus may be larger than memory, so Arrow shards are read and streamed with
pyarrow. `datasets` is slow to import, and only the functions that need it import it.
"""

import hashlib
import mmap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from .files import checksum, json_digest, read_json

BATCH_ROWS = 1000  # The batch size that `datasets` writes.
BATCHES_PER_FILE = 4000
FINGERPRINT_LENGTH = 16


def save_dataset_dict(splits: Mapping[str, pa.Table], folder: Path) -> None:
    """Save tables as a `DatasetDict`. Its fingerprints hash the content, so that the same rows give the same bytes."""
    from datasets import Dataset, DatasetDict

    with _no_progress_bars():
        datasets = {name: Dataset(table, fingerprint=_fingerprint(table)) for name, table in splits.items()}
        DatasetDict(datasets.items()).save_to_disk(folder)


def load_dataset_dict(folder: str | Path) -> dict[str, pa.Table]:
    """Return the memory-mapped table of each split."""
    splits = {name: ArrowShards(Path(folder, name)) for name in read_json(Path(folder, "dataset_dict.json"))["splits"]}
    return {name: pa.Table.from_batches(shards.batches(), shards.schema) for name, shards in splits.items()}


def save_batches(batches: Iterable[pa.RecordBatch], schema: pa.Schema, folder: Path) -> None:
    """Stream record batches into a `Dataset` folder, in constant memory."""
    folder.mkdir(exist_ok=True)
    batches, streamed = iter(batches), []
    for first in batches:
        streamed.append(folder / f"{len(streamed)}.arrow")
        with pa.OSFile(str(streamed[-1]), "wb") as file, pa.ipc.new_stream(file, schema) as writer:
            for batch in chain([first], islice(batches, BATCHES_PER_FILE - 1)):
                writer.write_batch(batch)

    from datasets import Dataset

    # `save_to_disk` would copy the whole corpus. So it saves an empty dataset with the same schema and number of
    # shards, whose metadata holds no row count, and the streamed files then replace the empty shards.
    fingerprint = json_digest([checksum(file) for file in streamed])[:FINGERPRINT_LENGTH]
    with _no_progress_bars():
        Dataset(schema.empty_table(), fingerprint=fingerprint).save_to_disk(folder, num_shards=len(streamed))
    for file, shard in zip(streamed, ArrowShards(folder).files, strict=True):
        file.replace(shard)


def even_batches(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Yield batches of `BATCH_ROWS`, so that the same rows give the same bytes however `tables` divides them."""

    def copy(rows: pa.Table) -> pa.RecordBatch:
        # A slice that is not copied would be written with some of its neighbours' bytes as padding.
        return pa.record_batch([pa.concat_arrays(column.chunks) for column in rows.columns], schema=schema)

    pending = schema.empty_table()
    for table in tables:
        pending = pa.concat_tables([pending, table.cast(schema)])
        while len(pending) >= BATCH_ROWS:
            yield copy(pending.slice(0, BATCH_ROWS))
            pending = pending.slice(BATCH_ROWS)
    if len(pending):
        yield copy(pending)


class ArrowShards:
    """A streaming reader of the Arrow files of a saved corpus or split."""

    def __init__(self, folder: str | Path) -> None:
        self.files = sorted(Path(folder).glob("data-*.arrow"))
        if not self.files:
            raise FileNotFoundError(f"{folder} holds no Arrow shards.")

    @property
    def schema(self) -> pa.Schema:
        with self.files[0].open("rb") as file:
            return pa.ipc.open_stream(file).schema

    @cached_property
    def lengths(self) -> list[int]:
        return [sum(map(len, _read_batches(file))) for file in self.files]

    def __len__(self) -> int:
        return sum(self.lengths)

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[pa.RecordBatch]:
        """Yield the rows from `start` to `stop` in batches."""
        file_end, stop = 0, len(self) if stop is None else stop
        for file, length in zip(self.files, self.lengths, strict=True):
            position, file_end = file_end, file_end + length
            if file_end <= start:
                continue
            for batch in _read_batches(file):
                if position >= stop:
                    return
                if position + len(batch) > start:
                    yield batch[max(start - position, 0) : stop - position]
                position += len(batch)


def _read_batches(path: Path) -> Iterator[pa.RecordBatch]:
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    for number, batch in enumerate(pa.ipc.open_stream(pa.py_buffer(mapped))):
        yield batch
        if number % 16 == 0:
            mapped.madvise(mmap.MADV_DONTNEED)  # Otherwise every page that was read counts as this process's memory.


def _fingerprint(table: pa.Table) -> str:
    content = hashlib.sha256(table.schema.serialize())
    for batch in table.to_batches():
        content.update(batch.serialize())
    return content.hexdigest()[:FINGERPRINT_LENGTH]


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    import datasets

    were_enabled = datasets.is_progress_bar_enabled()
    datasets.disable_progress_bars()
    try:
        yield
    finally:
        if were_enabled:
            datasets.enable_progress_bars()
