"""The corpus stage's first pass, which reads dumps into Parquet blocks of filtered and hashed tweets.

Neighbouring small files form a group, and a group is cut into blocks. Both depend on the files alone, so any number
of processes makes the same blocks, and a restart keeps those that were finished.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..core.files import atomic_write, read_json, write_json
from ..core.progress import warn
from .dates import StreamedDates, UnreadableDate
from .filters import drop_reason
from .minhash import TextHasher, hash_strings
from .readers import BrokenLine, Entry, Record, parse_entry, read_entries
from .readers.layout import FileLayout
from .readers.objects.json_files import JsonLines
from .readers.record import normalize_author
from .settings import CorpusSettings
from .streams import scan_records

GROUP_BYTES, MAX_GROUPS = 1 << 22, 500
BLOCK_ENTRIES, BLOCK_CHARACTERS = 1 << 17, 1 << 28
BATCH_TWEETS = 8192
WARNINGS_PER_FILE = 5
MAX_TEXT_LENGTH = 100_000  # characters, four times X's longest post; tokenizing takes a hundred bytes for each
_TOO_LONG = f"its text is longer than the limit of {MAX_TEXT_LENGTH:,} characters"
_STRINGS = ("id", "text", "reply_to")
# A tweet's `row` orders the corpus: its group, then its block, then its position in the block.
_GROUP_SHIFT, _BLOCK_SHIFT = 48, 28

# A tweet's id, text, parent's id and author, and whether it was only included as the parent of another. Unlike a
# record, a tuple of strings costs the garbage collector nothing while it waits in a batch.
Tweet = tuple[str | None, str, str | None, str | None, bool]


@dataclass(frozen=True)
class FileGroup:
    number: int
    files: list[str]
    size: int
    folder: Path

    def block(self, number: int) -> Path:
        return self.folder / f"{self.number:03}-{number:05}.parquet"

    @property
    def end_marker(self) -> Path:
        """The file that holds the number of blocks, once some worker has read the group to its end."""
        return self.folder / f"{self.number:03}.json"

    def blocks(self) -> list[Path]:
        return [self.block(number) for number in range(read_json(self.end_marker))]

    @property
    def finished(self) -> bool:
        return self.end_marker.exists() and all(map(Path.exists, self.blocks()))


@dataclass(frozen=True)
class ReadTask:
    """One worker's job: every `step`th block of a group. A compressed file cannot seek, so each task reads it all."""

    group: FileGroup
    first: int = 0
    step: int = 1

    @property
    def size(self) -> float:
        return self.group.size / self.step


def group_files(files: list[str], folder: Path) -> list[FileGroup]:
    sizes = [Path(file).stat().st_size for file in files]
    target_size = max(GROUP_BYTES, sum(sizes) / MAX_GROUPS)
    groups, members, size = [], [], 0
    for number, (file, file_size) in enumerate(zip(files, sizes, strict=True), 1):
        members.append(file)
        size += file_size
        if size >= target_size or number == len(files):
            groups.append(FileGroup(len(groups), members, size, folder))
            members, size = [], 0
    return groups


def split_tasks(tasks: list[ReadTask], workers: int) -> list[ReadTask]:
    """Split each task that has more than one worker's share of the bytes, and return the largest tasks first."""
    share = max(GROUP_BYTES, sum(task.size for task in tasks) / workers)
    ways = [max(1, math.ceil(task.size / share - 0.25)) for task in tasks]
    split = [
        replace(task, first=task.first + way * task.step, step=task.step * count)
        for task, count in zip(tasks, ways, strict=True)
        for way in range(count)
    ]
    return sorted(split, key=lambda task: -task.size)


def read_task(settings: CorpusSettings, layout: FileLayout, task: ReadTask) -> None:
    group, files = task.group, list(map(Path, task.group.files))
    entries = chain.from_iterable(read_entries(file, layout) for file in files)
    dates, number = StreamedDates(lambda: scan_records(files, layout.only("id", "date"))), -1
    for number, members in groupby(_numbered_by_block(entries), key=itemgetter(0)):
        if number % task.step == task.first and not group.block(number).exists():
            stats = ReadStats.from_blocks()
            tweets = _filtered(map(itemgetter(1), members), settings, dates, stats)
            with _block_writer(group.block(number), settings) as writer:
                row = group.number << _GROUP_SHIFT | number << _BLOCK_SHIFT
                while batch := list(islice(tweets, BATCH_TWEETS)):
                    writer.write_table(_table(batch, row, settings))
                    row += len(batch)
                stats.missing_columns = layout.missing_columns()
                writer.add_key_value_metadata({"tally": json.dumps(vars(stats))})
    write_json(group.end_marker, number + 1)


def _numbered_by_block(entries: Iterable[Entry]) -> Iterator[tuple[int, Entry]]:
    block = count = characters = 0
    for entry in entries:
        if count >= BLOCK_ENTRIES or characters >= BLOCK_CHARACTERS:
            block, count, characters = block + 1, 0, 0
        yield block, entry
        if isinstance(entry, JsonLines):
            count, characters = count + len(entry.contents), characters + sum(map(len, entry.contents))
        else:
            count += 1


@dataclass
class ReadStats:
    """The counts of what was read, dropped and broken. Each block stores its own in its metadata."""

    counts: Counter[str]
    broken: Counter[str]  # by file
    example: dict[str, str]  # the first broken line, by file
    missing_columns: list[str] | None = None  # those that the user named, and no block has met

    @classmethod
    def from_blocks(cls, blocks: Iterable[Path] = ()) -> "ReadStats":
        total = cls(Counter(), Counter(), {})
        for block in blocks:
            saved = json.loads(pq.read_metadata(block).metadata[b"tally"])
            total.counts.update(saved["counts"])
            total.broken.update(saved["broken"])
            total.example = saved["example"] | total.example
            missing = saved.get("missing_columns", [])
            so_far = missing if total.missing_columns is None else total.missing_columns
            total.missing_columns = [name for name in so_far if name in missing]
        return total

    def skip(self, row: Record | BrokenLine) -> None:
        """Count a row as broken instead of read, and warn of the first few in each file."""
        unusable = _TOO_LONG if isinstance(row, Record) and row.text else "it has no text"
        reason = row.reason if isinstance(row, BrokenLine) else unusable
        self.counts["read"] -= 1
        self.broken[row.file] += 1
        self.example.setdefault(row.file, f"{row.place}: {reason}")
        if self.broken[row.file] <= WARNINGS_PER_FILE:
            warn(f"{row.place} is skipped: {reason}.")


@contextmanager
def _block_writer(path: Path, settings: CorpusSettings) -> Iterator[pq.ParquetWriter]:
    schema = _table([(None, "", None, None, False)], 0, settings).schema
    # Hashes do not compress, and only `row` is searched by its range.
    options = {"use_dictionary": False, "write_statistics": ["row"], "compression": dict.fromkeys(_STRINGS, "lz4")}
    with atomic_write(path) as draft, pq.ParquetWriter(draft, schema, **options) as writer:
        yield writer


def _filtered(
    entries: Iterable[Entry], settings: CorpusSettings, dates: StreamedDates, stats: ReadStats
) -> Iterator[Tweet]:
    """Yield each tweet that passes the filters, and then its parent if that came along."""
    for entry in entries:
        rows = parse_entry(entry)
        stats.counts["read"] += len(rows)
        stats.counts["notices"] += entry.notices if isinstance(entry, JsonLines) else 0
        for row in rows:
            if isinstance(row, BrokenLine) or row.text is None or len(row.text) > MAX_TEXT_LENGTH:
                stats.skip(row)
                continue
            try:
                reason = drop_reason(row, settings, dates)
                keeps_parent = row.parent and not drop_reason(row.parent, settings, dates)
            except UnreadableDate as error:
                stats.skip(BrokenLine(row.line, error.reason, file=row.file))
                continue
            if reason:
                stats.counts[reason] += 1
                continue
            yield row.id, row.text, row.reply_to, row.author, False
            if keeps_parent and (parent := row.parent):
                yield parent.id, parent.text or "", parent.reply_to, parent.author, True


def _table(batch: list[Tweet], first_row: int, settings: CorpusSettings) -> pa.Table:
    ids, bodies, replies, authors, only_parent = (list(map(itemgetter(at), batch)) for at in range(5))
    texts = TextHasher(bodies)
    return pa.table(
        {
            "row": np.arange(first_row, first_row + len(batch)),
            "id": pa.array(ids, pa.string()),
            "text": pa.array(bodies, pa.string()),
            "reply_to": pa.array(replies, pa.string()),
            "only_parent": pa.array(only_parent, pa.bool_()),
            "key": texts.keys(),
            "id_key": hash_strings(ids),
            "reply_key": hash_strings(replies),
            "author_key": hash_strings([author and normalize_author(author) for author in authors]),
            **(texts.signatures() if settings.drop_near_duplicates else {}),
        }
    )
