"""The corpus stage's first pass: dumps to blocks of screened and hashed tweets, each saved as it is finished.

Neighbouring small files form a group, and a group is cut into blocks. Both depend on the files alone, so any number
of processes, at any attempt, makes the same blocks.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..core.files import drafting, read_json, write_json
from ..core.progress import warn
from .filters import fields_needed, reason_to_drop
from .minhash import Texts, hashed
from .readers import Broken, Entry, Record, read_entries, rows_of
from .readers.objects.json_files import JsonLine
from .readers.record import author_name
from .settings import CorpusSettings

GROUP_BYTES, MOST_GROUPS = 1 << 22, 500
BLOCK_ENTRIES, BLOCK_CHARACTERS = 1 << 17, 1 << 28
BATCH_TWEETS = 8192
WARNINGS_PER_FILE = 5
LONGEST_TEXT = 100_000  # characters, four times X's longest post; a tokenizer needs a hundred bytes for each
_TOO_LONG = f"its text is longer than the limit of {LONGEST_TEXT:,} characters"
# A tweet's `row` orders the corpus: its group, then its block, then its place in that.
_GROUP_SHIFT, _BLOCK_SHIFT = 48, 28


@dataclass(frozen=True)
class Group:
    number: int
    files: list[str]
    size: int
    folder: Path

    def block(self, number: int) -> Path:
        return self.folder / f"{self.number:03}-{number:05}.parquet"

    @property
    def end_marker(self) -> Path:
        """Holds the number of blocks, once anyone has read to the end."""
        return self.folder / f"{self.number:03}.json"

    def blocks(self) -> list[Path]:
        return [self.block(number) for number in range(read_json(self.end_marker))]

    @property
    def finished(self) -> bool:
        return self.end_marker.exists() and all(map(Path.exists, self.blocks()))


@dataclass(frozen=True)
class Lane:
    """Every `step`th block of a group. A compressed file cannot be entered midway, so each lane reads it all."""

    group: Group
    first: int = 0
    step: int = 1

    @property
    def size(self) -> float:
        return self.group.size / self.step


def groups_of(files: list[str], folder: Path) -> list[Group]:
    sizes = [Path(file).stat().st_size for file in files]
    enough = max(GROUP_BYTES, sum(sizes) / MOST_GROUPS)
    groups, members, size = [], [], 0
    for number, (file, its_size) in enumerate(zip(files, sizes, strict=True), 1):
        members.append(file)
        size += its_size
        if size >= enough or number == len(files):
            groups.append(Group(len(groups), members, size, folder))
            members, size = [], 0
    return groups


def divided(lanes: list[Lane], workers: int) -> list[Lane]:
    """Largest first. Only a lane with more than one worker's share of the bytes is split."""
    share = max(GROUP_BYTES, sum(lane.size for lane in lanes) / workers)
    ways = [max(1, math.ceil(lane.size / share - 0.25)) for lane in lanes]
    split = [
        replace(lane, first=lane.first + way * lane.step, step=lane.step * count)
        for lane, count in zip(lanes, ways, strict=True)
        for way in range(count)
    ]
    return sorted(split, key=lambda lane: -lane.size)


def read_lane(settings: CorpusSettings, lane: Lane) -> None:
    group, layout = lane.group, settings.layout().only(*fields_needed(settings))
    entries = chain.from_iterable(read_entries(Path(file), layout) for file in group.files)
    number = -1
    for number, members in groupby(_numbered_by_block(entries), key=itemgetter(0)):
        if number % lane.step == lane.first and not group.block(number).exists():
            first_row = group.number << _GROUP_SHIFT | number << _BLOCK_SHIFT
            _write_block(map(itemgetter(1), members), first_row, settings, group.block(number))
    write_json(group.end_marker, number + 1)


def _numbered_by_block(entries: Iterable[Entry]) -> Iterator[tuple[int, Entry]]:
    block = count = characters = 0
    for entry in entries:
        if count == BLOCK_ENTRIES or characters >= BLOCK_CHARACTERS:
            block, count, characters = block + 1, 0, 0
        yield block, entry
        count += 1
        characters += len(entry.content) if isinstance(entry, JsonLine) else 0


@dataclass
class Tally:
    counts: Counter[str]
    broken: Counter[str]  # by file
    example: dict[str, str]  # of a broken line, by file

    @classmethod
    def of(cls, blocks: Iterable[Path] = ()) -> "Tally":
        total = cls(Counter(), Counter(), {})
        for block in blocks:
            saved = json.loads(pq.read_metadata(block).metadata[b"tally"])
            total.counts.update(saved["counts"])
            total.broken.update(saved["broken"])
            total.example = saved["example"] | total.example
        return total

    def skip(self, row: Record | Broken) -> None:
        reason = row.reason if isinstance(row, Broken) else _TOO_LONG if row.text else "it has no text"
        self.broken[row.file] += 1
        self.example.setdefault(row.file, f"{row.place}: {reason}")
        if self.broken[row.file] <= WARNINGS_PER_FILE:
            warn(f"{row.place} is skipped: {reason}.")


def _write_block(entries: Iterable[Entry], row: int, settings: CorpusSettings, path: Path) -> None:
    tally = Tally.of()
    tweets = _screened(entries, settings, tally)
    schema = _table([(Record(0, text=""), False)], row, settings).schema
    with drafting(path) as draft, pq.ParquetWriter(draft, schema, use_dictionary=False) as writer:
        while batch := list(islice(tweets, BATCH_TWEETS)):
            writer.write_table(_table(batch, row, settings))
            row += len(batch)
        writer.add_key_value_metadata({"tally": json.dumps(vars(tally))})


def _screened(entries: Iterable[Entry], settings: CorpusSettings, tally: Tally) -> Iterator[tuple[Record, bool]]:
    """Each tweet that may stay, and whether it only came along as the parent of another."""
    for entry in entries:
        if not (rows := rows_of(entry)):
            tally.counts["notices"] += 1
        for row in rows:
            if isinstance(row, Broken) or row.text is None or len(row.text) > LONGEST_TEXT:
                tally.skip(row)
                continue
            tally.counts["read"] += 1
            if reason := reason_to_drop(row, settings):
                tally.counts[reason] += 1
                continue
            yield row, False
            if row.parent and not reason_to_drop(row.parent, settings):
                yield row.parent, True


def _table(batch: list[tuple[Record, bool]], first_row: int, settings: CorpusSettings) -> pa.Table:
    ids, replies = [tweet.id for tweet, _ in batch], [tweet.reply_to for tweet, _ in batch]
    bodies = [tweet.text or "" for tweet, _ in batch]
    texts = Texts(bodies)
    return pa.table(
        {
            "row": np.arange(first_row, first_row + len(batch)),
            "id": pa.array(ids, pa.string()),
            "text": pa.array(bodies, pa.string()),
            "reply_to": pa.array(replies, pa.string()),
            "only_parent": [only_parent for _, only_parent in batch],
            "key": texts.keys(),
            "id_key": hashed(ids),
            "reply_key": hashed(replies),
            "author_key": hashed([author_name(tweet.author) for tweet, _ in batch]),
            **(texts.signatures() if settings.drop_near_duplicates else {}),
        }
    )
