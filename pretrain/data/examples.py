"""Encoded examples on disk. Each has two parts of token ids, and the second is empty unless it is a pair.

A shard is `N.tokens.npy`, with the parts end to end, and `N.bounds.npy`, with the offset of each. Both are
memory-mapped. Its examples are grouped by kind and `index.json` counts them, so an example is found by arithmetic.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...core.files import read_json

Integers = NDArray[np.int64]


class ExampleKind(IntEnum):
    REPLY = 0  # a parent and its reply
    SPLIT = 1  # the two halves of one tweet
    SINGLE = 2


def shard_file(folder: Path, number: int, array: str) -> Path:
    return folder / f"{number:05}.{array}.npy"


def write_shard(folder: Path, number: int, tokens: Sequence[NDArray], part_lengths: Sequence[NDArray]) -> None:
    """Write a shard from chunks of tokens and of lengths, without joining the tokens in memory."""
    header = {"descr": tokens[0].dtype.str, "fortran_order": False, "shape": (sum(map(len, tokens)),)}
    with shard_file(folder, number, "tokens").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(chunk.tobytes() for chunk in tokens)
    np.save(shard_file(folder, number, "bounds"), np.cumsum(np.concatenate([[0], *part_lengths]), dtype=np.int64))


class Examples:
    """One split of some corpora, numbered by corpus, kind and shard. Example i has the parts 2i and 2i + 1."""

    def __init__(self, *folders: Path) -> None:
        counts = [np.array(read_json(each / "index.json"), np.int64).reshape(-1, len(ExampleKind)) for each in folders]
        sizes = np.array([each.sum(axis=0) for each in counts])
        self.kind_sizes: Integers = sizes.sum(axis=0)
        bounds = np.cumsum([0, *sizes.sum(axis=1)]).tolist()
        self.corpora = [range(*each) for each in pairwise(bounds)]
        # A group is the examples of one kind in one corpus, and a block is those of a group in one shard.
        self._group_bounds = np.cumsum([0, *sizes.ravel()])
        files, block_shards = [], []
        for folder, each in zip(folders, counts, strict=True):
            block_shards.append(np.tile(len(files) + np.arange(len(each)), len(ExampleKind)))
            files += [partial(shard_file, folder, number) for number in range(len(each))]
        self._block_shards = np.concatenate(block_shards)
        self._block_ends = np.cumsum(np.concatenate([each.T.ravel() for each in counts]))
        ends_in_shard = np.concatenate([np.cumsum(each, axis=1).T.ravel() for each in counts])
        self._block_to_shard_row = ends_in_shard - self._block_ends
        self._open = cache(lambda shard, array: np.asarray(np.load(files[shard](array), mmap_mode="r")))

    def __len__(self) -> int:
        return int(self.kind_sizes.sum())

    def kinds(self, examples: Integers) -> Integers:
        return self._groups(examples) % len(ExampleKind)

    def peers(self, examples: Integers) -> tuple[Integers, Integers]:
        """Return, for each example, the first and the number of those that have its kind and its corpus."""
        groups = self._groups(examples)
        return self._group_bounds[groups], np.diff(self._group_bounds)[groups]

    def _groups(self, examples: Integers) -> Integers:
        return np.searchsorted(self._group_bounds, examples, side="right") - 1

    def locate(self, parts: Integers) -> tuple[Integers, Integers, Integers]:
        """Return the shard, the start and the length of each part."""
        blocks = np.searchsorted(self._block_ends, parts // 2, side="right")
        shards, local = self._block_shards[blocks], parts + 2 * self._block_to_shard_row[blocks]
        # The parts are grouped by shard, so that each file is indexed once.
        order, counts = np.argsort(shards), np.bincount(shards)
        wanted, groups = local[order, None] + np.arange(2), pairwise([0, *np.cumsum(counts).tolist()])
        found = [self._open(shard, "bounds").take(wanted[at:end]) for shard, (at, end) in enumerate(groups) if at < end]
        starts, ends = np.empty_like(parts), np.empty_like(parts)
        starts[order], ends[order] = np.concatenate(found or [wanted]).T
        return shards, starts, ends - starts

    def read(self, parts: Integers) -> Sequence[NDArray]:
        return self._tokens_at(*self.locate(parts))

    def read_flat(self, parts: Integers, lengths: Integers) -> NDArray:
        """Return the first `lengths` tokens of each part, end to end."""
        shards, starts, _ = self.locate(parts)
        return np.concatenate(self._tokens_at(shards, starts, lengths))

    def read_whole(self, examples: Integers) -> tuple[NDArray, Integers]:
        """Return the tokens of both parts of these examples, end to end, and each example's length."""
        shards, starts, firsts = self.locate(2 * examples)
        lengths = firsts + self.locate(2 * examples + 1)[2]
        return np.concatenate(self._tokens_at(shards, starts, lengths)), lengths

    def same_tokens(self, parts: Integers, others: Integers) -> NDArray[np.bool_]:
        """Return whether each part has the same tokens as its counterpart. Only those of equal length are read."""
        places = np.stack(self.locate(np.concatenate([parts, others])))
        ours, theirs = np.hsplit(places, 2)
        same = ours[2] == theirs[2]
        pairs = zip(self._tokens_at(*ours[:, same]), self._tokens_at(*theirs[:, same]), strict=True)
        same[np.flatnonzero(same)] = [one.tobytes() == other.tobytes() for one, other in pairs]
        return same

    def _tokens_at(self, shards: Integers, starts: Integers, lengths: Integers) -> list[NDArray]:
        places = zip(shards.tolist(), starts.tolist(), (starts + lengths).tolist(), strict=True)
        return [self._open(shard, "tokens")[start:end] for shard, start, end in places]
