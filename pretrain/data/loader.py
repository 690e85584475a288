"""The data loader. The sequence at each position of its endless stream depends only on the seed and that position.

Resuming is therefore a seek, and a step holds the same sequences however many ranks and micro-batches share it.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerFast

from ...core.stage import Context
from ...core.stateless_random import permute, randint, random_bits, uniform
from ...modeling.packing import Integers, offsets_within, starts_of
from ..settings import PretrainSettings
from .emoji import CLASSES, EmojiExamples, EmojiMatcher, count_by_sequence
from .examples import ExampleKind, Examples
from .masking import RandomStream, Vocabulary
from .mixture import Interleaving, piece_frequencies, split_of

IGNORE_INDEX = -100
NEGATIVE_ATTEMPTS = 4
# Ranks balance their load in groups of at most this many. Each member plans all the sequences of its group.
BALANCING_GROUP = 4


@dataclass(frozen=True)
class TokenBatch:
    """One micro-batch on the host, with its sequences end to end."""

    # These have one entry for each token.
    ids: Integers
    segments: Integers
    random_keys: NDArray[np.uint64]  # from which a collator derives its random choices
    dropout_keys: Integers  # see `keyed_dropout`
    # These have one entry for each sequence.
    lengths: Integers
    pair_labels: Integers  # as in stock BERT and ALBERT, 0 is a true pair in its true order
    example_ids: Integers  # the training example that a sequence holds unaltered, or else IGNORE_INDEX
    emoji: NDArray[np.bool_]  # [sequences, classes]: the emoji and emoticons that were hidden from it
    tokens: int  # how many were read, without any rows that a collator adds
    step_key: int = 0  # the same for all the micro-batches of a step, on every rank
    # The objective's collator fills the rest.
    prediction_rows: Integers = field(default_factory=lambda: np.zeros(0, np.int64))  # the tokens whose states predict
    labels: Integers = field(default_factory=lambda: np.zeros(0, np.int64))  # the ids that they predict
    positions: Integers | None = None  # by default each token's offset in its sequence
    extras: dict[str, NDArray] = field(default_factory=dict)  # whatever else the objective needs on the device

    @classmethod
    def of_texts(cls, ids: Integers, lengths: Integers, random_keys: NDArray[np.uint64]) -> Self:
        """Return a batch of single texts that are no training examples."""
        ignored, dropout_keys = np.full(len(lengths), IGNORE_INDEX), randint(2**31, random_keys, RandomStream.DROPOUT)
        no_emoji = np.zeros((len(lengths), CLASSES), bool)
        return cls(ids, np.zeros_like(ids), random_keys, dropout_keys, lengths, ignored, ignored, no_emoji, len(ids))


def collate(batch: TokenBatch, vocabulary: Vocabulary, settings: PretrainSettings) -> TokenBatch:
    """Apply the collator of every loss term. The objective's comes last, so it masks what the others have left."""
    for term in reversed(settings.loss_terms()):
        batch = term.collate(batch, vocabulary, settings)
    return batch


def random_batch(settings: PretrainSettings, vocab_size: int, sequences: int, length: int) -> TokenBatch:
    """Return a collated batch of random tokens, for checking a machine or a compiler."""
    special = np.arange(vocab_size) < 3
    vocabulary = Vocabulary(0, 1, 2, special, np.zeros_like(special), np.flatnonzero(~special))
    ids = np.random.default_rng(0).choice(vocabulary.ordinary_ids, (sequences, length))
    ids[:, 0], ids[:, -1] = vocabulary.cls, vocabulary.sep
    batch = TokenBatch.of_texts(ids.ravel(), np.full(sequences, length), random_bits(np.arange(ids.size)))
    return collate(replace(batch, pair_labels=np.arange(sequences) % 2), vocabulary, settings)


@dataclass(frozen=True)
class SequencePlan:
    """What some positions of the stream hold, worked out before any token is read."""

    positions: Integers
    parts: Integers  # [sequences, 2]: the parts of examples that are its two segments
    part_lengths: Integers  # [sequences, 2]: their lengths after truncation
    pair_labels: Integers
    hides_emoji: NDArray[np.bool_]

    @property
    def lengths(self) -> Integers:
        return self.part_lengths.sum(axis=1) + 2 + (self.pair_labels != IGNORE_INDEX)

    def take(self, rows: Integers) -> "SequencePlan":
        return SequencePlan(*(array[rows] for array in vars(self).values()))


class DataLoader:
    """Shuffles the examples, draws sentence pairs, truncates them and collates them.

    An epoch holds every example once as it is. With `emoji`, it also holds copies of those without their emoji.
    Each corpus goes through its own epochs, at the pace of its share.
    """

    def __init__(
        self,
        examples: Examples,
        vocabulary: Vocabulary,
        settings: PretrainSettings,
        seed: int,
        emoji: EmojiExamples | None = None,
    ) -> None:
        self.examples, self.vocabulary, self.settings = examples, vocabulary, settings
        self.seed, self.emoji = seed, emoji
        self._with_emoji = [emoji.among(corpus) if emoji else range(0) for corpus in examples.corpora]
        self._epoch_sizes = [
            settings.epoch_size(len(corpus), len(with_emoji))
            for corpus, with_emoji in zip(examples.corpora, self._with_emoji, strict=True)
        ]
        self.epoch_size = sum(self._epoch_sizes)
        shares = settings.data_shares or self._epoch_sizes
        self._interleaving = Interleaving(shares if len(examples.corpora) > 1 else [1])

    @classmethod
    def for_training(cls, settings: PretrainSettings, tokenizer: PreTrainedTokenizerFast, context: Context) -> Self:
        """Return a loader of the train split. Every rank must call this."""
        examples, emoji = split_of(settings, "train"), None
        if settings.emoji_weight:
            emoji = EmojiExamples(examples, EmojiMatcher(tokenizer, piece_frequencies(settings)), context)
        return cls(examples, Vocabulary.of(tokenizer), settings, settings.seed, emoji)

    def heldout(self, corpus: int = 0) -> "DataLoader":
        """Return a loader of a held-out split. Its seed is fixed, so that every run is scored on the same masks."""
        return DataLoader(Examples(self.settings.corpora[corpus] / "heldout"), self.vocabulary, self.settings, 0)

    def micro_batches(self, start: int, size: int, rank: int, ranks: int, count: int) -> list[TokenBatch]:
        """Return one rank's share of the `size` positions from `start`, as `count` micro-batches."""
        batches = self.micro_batches_at(start + np.arange(size), rank, ranks, count)
        return [replace(batch, step_key=start) for batch in batches]

    def micro_batches_at(self, positions: Integers, rank: int, ranks: int, count: int) -> list[TokenBatch]:
        """Return one rank's share of these positions, as `count` micro-batches.

        A group's sequences are sorted by length and dealt out, so its ranks get equal work and each micro-batch
        similar lengths. The groups get equal work by the law of large numbers, and the cost does not grow with `ranks`.
        """
        groups = -(-ranks // BALANCING_GROUP)
        member, group = divmod(rank, groups)
        members = np.arange(group, ranks, groups)
        offsets = (np.arange(0, len(positions), ranks)[:, None] + members).ravel()
        plan = self.plan(positions[offsets[offsets < len(positions)]])
        own = np.argsort(-plan.lengths, kind="stable")[member :: len(members)]
        return [self.build(plan.take(rows)) if len(rows) else self._dummy() for rows in np.array_split(own, count)]

    def examples_at(self, positions: Integers) -> tuple[Integers, NDArray[np.bool_]]:
        """Return the example at each position, and whether its emoji are hidden."""
        corpora, within = self._interleaving.locate(positions)
        examples, hides_emoji = np.zeros_like(positions), np.zeros(len(positions), bool)
        for corpus in np.unique(corpora).tolist():
            rows = corpora == corpus
            examples[rows], hides_emoji[rows] = self._examples_in(corpus, within[rows])
        return examples, hides_emoji

    def _examples_in(self, corpus: int, positions: Integers) -> tuple[Integers, NDArray[np.bool_]]:
        """Do the same for positions in one corpus's own stream, of which every epoch has its own order."""
        plain, with_emoji, size = self.examples.corpora[corpus], self._with_emoji[corpus], self._epoch_sizes[corpus]
        epochs, offsets = np.divmod(positions, size)
        drawn = permute(offsets, size, random_bits(self.seed, RandomStream.SHUFFLE, epochs))
        examples, hides_emoji = plain.start + drawn, drawn >= len(plain)
        if self.emoji and with_emoji:  # each epoch goes on through the list from where the last one ended
            copies = (drawn + epochs * (size - len(plain)))[hides_emoji]
            examples[hides_emoji] = self.emoji[with_emoji.start + copies % len(with_emoji)]
        return examples, hides_emoji

    def plan(self, positions: Integers) -> SequencePlan:
        examples, hides_emoji = self.examples_at(positions)
        parts = 2 * examples[:, None] + np.arange(2)
        pair_objective = self.settings.pair_objective
        paired = (self.examples.kinds(examples) != ExampleKind.SINGLE) & (pair_objective != "none") & ~hides_emoji
        negative = paired & (uniform(self.seed, RandomStream.PAIR_LABEL, positions) < 0.5)
        if pair_objective == "order":
            parts[negative] = parts[negative, ::-1]
        elif pair_objective == "next-sentence":
            parts[negative, 1] = 2 * self._sample_negatives(examples[negative], positions[negative]) + 1
            negative = parts[:, 1] != 2 * examples + 1
        first, second = self.examples.locate(parts.ravel())[2].reshape(-1, 2).T
        room = self.settings.max_length - 2 - paired
        # A pair is truncated as by `longest_first`, and a single text at its end.
        first = np.minimum(first, np.where(paired, np.maximum(room // 2, room - second), room))
        part_lengths = np.stack([first, np.minimum(second, room - first)], axis=1)
        return SequencePlan(positions, parts, part_lengths, np.where(paired, negative, IGNORE_INDEX), hides_emoji)

    def _sample_negatives(self, examples: Integers, positions: Integers) -> Integers:
        """Return, for each example, another with a different first part, or the example itself if none turns up.

        It has the same kind and corpus, because the style of a reply beside half a tweet would give the label away.
        """
        (starts, sizes), found = self.examples.peers(examples), examples.copy()
        for attempt in range(NEGATIVE_ATTEMPTS):
            if not len(rows := np.flatnonzero(found == examples)):
                break
            others = starts[rows] + randint(sizes[rows], self.seed, RandomStream.NEGATIVE, attempt, positions[rows])
            found[rows] = np.where(self.examples.same_tokens(2 * examples[rows], 2 * others), examples[rows], others)
        return found

    def build(self, plan: SequencePlan) -> TokenBatch:
        """Read the planned sequences, add their special tokens and collate them."""
        lengths, paired = plan.lengths, plan.pair_labels != IGNORE_INDEX
        starts, offsets = starts_of(lengths), offsets_within(lengths)
        first_ends = np.where(paired, plan.part_lengths[:, 0] + 1, lengths - 1)
        is_text = np.ones(len(offsets), bool)
        is_text[np.concatenate([starts, starts + first_ends, starts + lengths - 1])] = False
        ids = np.full(len(offsets), self.vocabulary.sep)
        ids[starts] = self.vocabulary.cls
        ids[is_text] = self.examples.read_flat(plan.parts.ravel(), plan.part_lengths.ravel())
        random_keys = random_bits(np.repeat(random_bits(self.seed, plan.positions), lengths), offsets)
        batch = replace(
            TokenBatch.of_texts(ids, lengths, random_keys),
            segments=(offsets > np.repeat(first_ends, lengths)).astype(np.int64),
            pair_labels=plan.pair_labels,
            example_ids=np.where((plan.pair_labels == 1) | plan.hides_emoji, IGNORE_INDEX, plan.parts[:, 0] // 2),
        )
        return collate(self._hide_emoji(batch, plan.hides_emoji), self.vocabulary, self.settings)

    def _hide_emoji(self, batch: TokenBatch, chosen: NDArray[np.bool_]) -> TokenBatch:
        """Delete every emoji and emoticon of the chosen sequences. Masks would show their number and their places."""
        if not self.emoji:
            return batch
        marked, classes = self.emoji.matcher.match(batch.ids, batch.lengths)
        kept = ~(marked & np.repeat(chosen, batch.lengths))
        by_token = {name: getattr(batch, name)[kept] for name in ("ids", "segments", "random_keys", "dropout_keys")}
        lengths = count_by_sequence(kept, batch.lengths)
        return replace(batch, **by_token, lengths=lengths, emoji=classes & chosen[:, None], tokens=int(lengths.sum()))

    def _dummy(self) -> TokenBatch:
        """Return a batch without targets. ZeRO needs every rank to make the same number of forward passes."""
        batch = TokenBatch.of_texts(np.array([self.vocabulary.cls]), np.array([1]), random_bits(0))
        return collate(replace(batch, tokens=0), self.vocabulary, self.settings)
