"""Several encoded corpora as the data of one run: their vocabulary, their shares, and the tweets that they share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerFast

from ...core.array_cache import ArrayCache
from ...core.errors import UserError
from ...core.stage import Context
from ...core.stateless_random import random_bits
from ...modeling.packing import Integers, offsets_within
from ...tokenizer.serialization import load_tokenizer
from ..settings import PretrainSettings
from .examples import Examples

PERIOD = 10_000  # shares are rounded to one in this many
BLOCK_EXAMPLES = 1 << 18


def split_of(settings: PretrainSettings, split: str) -> Examples:
    return Examples(*(folder / split for folder in settings.corpora))


def shared_tokenizer(settings: PretrainSettings) -> PreTrainedTokenizerFast:
    """Return the tokenizer of the data, or raise if its corpora have different ones."""
    first, *others = settings.corpora
    tokenizer = load_tokenizer(first)
    for other in others:
        if load_tokenizer(other).get_vocab() != tokenizer.get_vocab():
            name, remedy = other.parent.name, f"tokenizer: {first.parent.name}"
            raise UserError(f"data: {name} has another vocabulary than {first.parent.name}. Encode it with {remedy}.")
    return tokenizer


def piece_frequencies(settings: PretrainSettings) -> NDArray:
    """Return how often each piece occurs in an epoch's worth of the mixture."""
    counts = np.array([np.load(folder / "frequencies.npy") for folder in settings.corpora])
    if not settings.data_shares:
        return counts.sum(axis=0)
    sizes = np.array([len(corpus) for corpus in split_of(settings, "train").corpora])
    return (np.array(settings.data_shares) / sum(settings.data_shares) * sizes.sum() / sizes) @ counts


class Interleaving:
    """Spreads the corpora evenly over the positions of one stream, so that even one batch has them in their shares."""

    def __init__(self, shares: Sequence[float]) -> None:
        self._slots = np.maximum(1, np.round(np.array(shares) / sum(shares) * PERIOD)).astype(np.int64)
        corpora, turns = np.repeat(np.arange(len(shares)), self._slots), offsets_within(self._slots)
        order = np.argsort((turns + 0.5) / self._slots[corpora], kind="stable")
        self._corpora, self._turns = corpora[order], turns[order]

    def locate(self, positions: Integers) -> tuple[Integers, Integers]:
        """Return the corpus at each position, and how many of its sequences came before."""
        periods, slots = np.divmod(positions, len(self._corpora))
        return self._corpora[slots], periods * self._slots[self._corpora[slots]] + self._turns[slots]


def leaked_heldout(settings: PretrainSettings, context: Context) -> list[Integers]:
    """Return, for each corpus, its held-out examples that another corpus trains on. Every rank must call this."""
    train, heldout = split_of(settings, "train"), split_of(settings, "heldout")
    if len(train.corpora) == 1 or not len(heldout):
        return [np.zeros(0, np.int64) for _ in train.corpora]
    wanted, cache = _hashes(heldout, range(len(heldout))), ArrayCache(context.work / "leaks", context)
    blocks = {
        str(start): (own, range(start, min(start + BLOCK_EXAMPLES, corpus.stop)))
        for corpus, own in zip(train.corpora, heldout.corpora, strict=True)
        for start in corpus[::BLOCK_EXAMPLES]
    }

    def search(name: str) -> NDArray[np.bool_]:
        own, examples = blocks[name]
        found = np.isin(wanted, _hashes(train, examples))
        found[own.start : own.stop] = False
        return found

    cache.fill(cache.missing(list(blocks)), search, "the held-out tweets that another corpus has")
    leaked = np.any([cache.load(name) for name in blocks], axis=0)
    return [np.flatnonzero(leaked[own.start : own.stop]) for own in heldout.corpora]


def _hashes(examples: Examples, rows: range) -> NDArray[np.uint64]:
    ids, lengths = examples.read_whole(np.array(rows))
    totals = np.append(np.uint64(0), np.cumsum(random_bits(ids.astype(np.int64), offsets_within(lengths))))
    return np.diff(totals[np.append(0, np.cumsum(lengths))])
