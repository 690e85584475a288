"""What each objective makes of a batch of whole sequences: what the model sees, and what it must predict."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...modeling.packing import Integers, offsets_within
from ..settings import MaskingSettings
from .masking import Vocabulary, choose_targets, corrupt

Keys = NDArray[np.uint64]  # a random one for each token


@dataclass(frozen=True)
class Batch:
    """Sequences end to end, for one forward pass."""

    ids: Integers
    segments: Integers
    noise_keys: Integers
    lengths: Integers
    masked: Integers  # the rows whose states predict
    targets: Integers  # the ids that they predict
    pair_labels: Integers  # as in stock BERT and ALBERT, 0 is a true pair in its true order
    examples: Integers  # that each sequence holds whole and in order, else NO_LABEL
    halves: Integers | None = None  # see `PretrainingModel.word_logits`
    positions: Integers | None = None  # for these two, see `Packed`
    turns: Integers | None = None

    @property
    def tokens(self) -> int:
        return len(self.ids) if self.turns is None else len(self.ids) - len(self.masked)


def masked(whole: Batch, keys: Keys, vocabulary: Vocabulary, masking: MaskingSettings) -> Batch:
    rows, ids = choose_targets(whole.ids, whole.lengths, keys, vocabulary, masking), whole.ids.copy()
    ids[rows] = corrupt(ids[rows], keys[rows], vocabulary)
    return replace(whole, ids=ids, masked=rows, targets=whole.ids[rows])


def two_way(whole: Batch, keys: Keys, vocabulary: Vocabulary, masking: MaskingSettings) -> Batch:
    """Every piece is predicted twice: by the forward state before it, and by the backward state after it."""
    rows = np.flatnonzero(~vocabulary.special[whole.ids])
    neighbours, halves = np.concatenate([rows - 1, rows + 1]), np.repeat([0, 1], len(rows))
    return replace(whole, masked=neighbours, targets=np.tile(whole.ids[rows], 2), halves=halves)


def permutation(whole: Batch, keys: Keys, vocabulary: Vocabulary, masking: MaskingSettings) -> Batch:
    """The targets come last in a random order, and each is predicted from all that precedes it (Yang et al., 2019).

    XLNet's second stream is a row more for each target, at the end of its sequence. That row has the target's
    position and no content, takes its turn just before the target, and is seen by none.
    """
    rows, turns = choose_targets(whole.ids, whole.lengths, keys, vocabulary, masking), np.zeros_like(whole.ids)
    turns[rows] = 2 * whole.noise_keys[rows] + 2
    ends, positions = np.cumsum(whole.lengths), offsets_within(whole.lengths)
    owners = np.searchsorted(ends, rows, side="right")

    def with_queries(values: Integers, queries: Integers | int) -> Integers:
        return np.insert(values, ends[owners], queries)

    return replace(
        whole,
        ids=with_queries(whole.ids, vocabulary.mask),
        segments=with_queries(whole.segments, whole.segments[rows]),
        noise_keys=with_queries(whole.noise_keys, whole.noise_keys[rows] + 1),
        positions=with_queries(positions, positions[rows]),
        turns=with_queries(turns, turns[rows] - 1),
        lengths=whole.lengths + np.bincount(owners, minlength=len(ends)),
        masked=ends[owners] + np.arange(len(rows)),
        targets=whole.ids[rows],
    )


PUZZLES: dict[str, Callable[[Batch, Keys, Vocabulary, MaskingSettings], Batch]] = {
    "masked": masked,
    "two-way": two_way,
    "permutation": permutation,
}
