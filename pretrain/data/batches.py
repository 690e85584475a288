"""The stream of training sequences. The one at each position depends on the seed and that position alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerFast

from ...core.keyed import below, keyed, shuffled, uniform
from ...modeling.packing import Integers, offsets_within, starts_of
from ..settings import PretrainSettings
from .examples import Examples, Kind
from .masking import Draw, Vocabulary
from .puzzles import PUZZLES, Batch

NO_LABEL = -100
NEGATIVE_ATTEMPTS = 4
# Ranks even out their work in teams of at most this many. Each member plans all of its team's sequences.
TEAM_RANKS = 4


def random_batch(vocab_size: int, sequences: int, length: int) -> Batch:
    """For checking a machine."""
    ids = np.random.default_rng(0).integers(vocab_size, size=sequences * length)
    masked = np.flatnonzero(np.arange(len(ids)) % length % 4 == 1)
    rows = np.arange(sequences)
    return Batch(ids, np.zeros_like(ids), ids, np.full(sequences, length), masked, ids[masked], rows % 2, 0 * rows)


@dataclass(frozen=True)
class Sequences:
    """What each position of the stream holds, before any token is read."""

    positions: Integers
    runs: Integers  # [sequences, 2]
    kept: Integers  # [sequences, 2]: how much of each run fits
    pair_labels: Integers

    @property
    def lengths(self) -> Integers:
        return self.kept.sum(axis=1) + 2 + (self.pair_labels != NO_LABEL)

    def take(self, rows: Integers) -> "Sequences":
        return Sequences(self.positions[rows], self.runs[rows], self.kept[rows], self.pair_labels[rows])


class Stream:
    def __init__(self, examples: Examples, vocabulary: Vocabulary, settings: PretrainSettings, seed: int) -> None:
        self.examples, self.vocabulary, self.settings, self.seed = examples, vocabulary, settings, seed

    @classmethod
    def of(cls, settings: PretrainSettings, tokenizer: PreTrainedTokenizerFast) -> "Stream":
        return cls(Examples(Path(settings.data) / "train"), Vocabulary.of(tokenizer), settings, settings.seed)

    def heldout(self) -> "Stream":
        """Its seed is fixed, so that every run is measured on the same masks."""
        return Stream(Examples(Path(self.settings.data) / "heldout"), self.vocabulary, self.settings, 0)

    def share(self, start: int, size: int, rank: int, ranks: int, passes: int) -> list[Batch]:
        """One rank's forward passes over the `size` positions from `start`.

        A team's sequences are sorted by length and dealt out, so its ranks get equal work and each pass similar
        lengths. The teams get equal work by the law of large numbers, and the cost does not grow with the ranks.
        """
        teams = -(-ranks // TEAM_RANKS)
        seat, team = divmod(rank, teams)
        members = np.arange(team, ranks, teams)
        offsets = (np.arange(0, size, ranks)[:, None] + members).ravel()
        sequences = self.plan(start + offsets[offsets < size])
        own = np.argsort(-sequences.lengths, kind="stable")[seat :: len(members)]
        return [
            self.build(sequences.take(rows)) if len(rows) else self._filler() for rows in np.array_split(own, passes)
        ]

    def examples_at(self, positions: Integers) -> Integers:
        epochs, offsets = np.divmod(positions, len(self.examples))
        return shuffled(offsets, len(self.examples), keyed(self.seed, Draw.SHUFFLE, epochs))

    def plan(self, positions: Integers) -> Sequences:
        examples = self.examples_at(positions)
        runs = 2 * examples[:, None] + np.arange(2)
        objective = self.settings.pair_objective
        paired = (self.examples.kinds(examples) != Kind.SINGLE) & (objective != "none")
        negative = paired & (uniform(self.seed, Draw.PAIR_LABEL, positions) < 0.5)
        if objective == "order":
            runs[negative] = runs[negative, ::-1]
        elif objective == "next-sentence":
            others = self._unrelated(examples[negative], positions[negative])
            runs[negative, 1] = 2 * others + 1
            negative = runs[:, 1] != 2 * examples + 1
        first, second = self.examples.locate(runs.ravel())[2].reshape(-1, 2).T
        room = self.settings.max_length - 2 - paired
        # Of a pair, the longer part is trimmed first; of one text, the end.
        first = np.minimum(first, np.where(paired, np.maximum(room // 2, room - second), room))
        kept = np.stack([first, np.minimum(second, room - first)], axis=1)
        return Sequences(positions, runs, kept, np.where(paired, negative, NO_LABEL))

    def _unrelated(self, examples: Integers, positions: Integers) -> Integers:
        """For each example, another whose second part is no true answer to it; itself if none turns up.

        Drawn from the same kind, or the style of a reply against half a tweet would give the label away.
        """
        kinds, found = self.examples.kinds(examples), examples.copy()
        for attempt in range(NEGATIVE_ATTEMPTS):
            if not len(rows := np.flatnonzero(found == examples)):
                break
            draws = below(self.examples.kind_sizes[kinds[rows]], self.seed, Draw.NEGATIVE, attempt, positions[rows])
            others = self.examples.kind_starts[kinds[rows]] + draws
            found[rows] = np.where(self.examples.alike(2 * examples[rows], 2 * others), examples[rows], others)
        return found

    def build(self, sequences: Sequences) -> Batch:
        lengths, paired = sequences.lengths, sequences.pair_labels != NO_LABEL
        starts, offsets = starts_of(lengths), offsets_within(lengths)
        first_ends = np.where(paired, sequences.kept[:, 0] + 1, lengths - 1)
        is_text = np.ones(len(offsets), bool)
        is_text[np.concatenate([starts, starts + first_ends, starts + lengths - 1])] = False
        ids = np.full(len(offsets), self.vocabulary.sep)
        ids[starts] = self.vocabulary.cls
        ids[is_text] = self.examples.joined(sequences.runs.ravel(), sequences.kept.ravel())

        keys: NDArray[np.uint64] = keyed(np.repeat(keyed(self.seed, sequences.positions), lengths), offsets)
        segments = (offsets > np.repeat(first_ends, lengths)).astype(np.int64)
        noise_keys, pair_labels = below(2**31, keys, Draw.DROPOUT), sequences.pair_labels
        examples = np.where(pair_labels == 1, NO_LABEL, sequences.runs[:, 0] // 2)
        whole = Batch(ids, segments, noise_keys, lengths, ids[:0], ids[:0], pair_labels, examples)
        return PUZZLES[self.settings.objective](whole, keys, self.vocabulary, self.settings.masking)

    def _filler(self) -> Batch:
        """Nothing to learn from. ZeRO needs every rank to make the same number of passes."""
        zero, nothing = np.zeros(1, np.int64), np.zeros(0, np.int64)
        return Batch(zero + self.vocabulary.cls, zero, zero, zero + 1, nothing, nothing, *[zero + NO_LABEL] * 2)
