"""Token, whole-word and span masking, vectorised over a packed batch."""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Self

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerFast

from ...core.stateless_random import randint, uniform
from ...modeling.packing import Integers, starts_of
from ...tokenizer.serialization import continuation_mask
from ..settings import MaskingSettings

# Spans of 1, 2 and 3 pieces are drawn in the ratio 6:3:2, as in TWilBERT. These are the chances of exceeding 1 and 2.
SPAN_CONTINUES = (5 / 11, 2 / 11)


class RandomStream(IntEnum):
    """Gives each kind of decision its own random numbers. Changing a value would change the data of every seed."""

    SHUFFLE = auto()
    PAIR_LABEL = auto()
    NEGATIVE = auto()
    BUDGET = auto()
    PRIORITY = auto()
    SPAN = auto()
    TREATMENT = auto()
    REPLACEMENT = auto()
    DROPOUT = auto()
    SOFTMAX = auto()


@dataclass(frozen=True)
class Vocabulary:
    """What a collator needs to know of a tokenizer. The two boolean arrays are indexed by token id."""

    cls: int
    sep: int
    mask: int
    special: NDArray[np.bool_]
    continues_word: NDArray[np.bool_]
    ordinary_ids: Integers

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerFast) -> Self:
        special = np.isin(np.arange(len(tokenizer)), tokenizer.all_special_ids)
        first, separator, mask = (getattr(tokenizer, f"{role}_token_id") for role in ("cls", "sep", "mask"))
        return cls(first, separator, mask, special, np.array(continuation_mask(tokenizer)), np.flatnonzero(~special))


def choose_targets(
    ids: Integers,
    lengths: Integers,
    keys: NDArray[np.uint64],
    vocabulary: Vocabulary,
    settings: MaskingSettings,
) -> Integers:
    """Return the ascending rows of the tokens to predict. `keys` holds one random key for each token.

    Every token gets a random priority, which is shared within a word or span. Each sequence then takes its tokens in
    that order until its budget is spent.
    """
    ordinary = ~vocabulary.special[ids]
    starts, owners = starts_of(lengths), np.repeat(np.arange(len(lengths)), lengths)
    available = np.add.reduceat(ordinary.astype(np.int64), starts)
    # The rounding is stochastic, because always rounding up would mask a fifth of a short tweet at a rate of 15%.
    rounded = np.floor(settings.rate * available + uniform(keys[starts], RandomStream.BUDGET))
    budgets = np.minimum(np.maximum(rounded, 1), available)

    priority = uniform(keys, RandomStream.PRIORITY)
    # The length of each token's word, and the token's offset in it. Only whole-word masking tells words from tokens.
    size, offset = np.ones(len(ids), np.int64), np.zeros(len(ids), np.int64)
    if settings.strategy == "span":
        priority = _spread_over_spans(priority, ordinary, uniform(keys, RandomStream.SPAN))
    elif settings.strategy == "word":
        begins = ~(vocabulary.continues_word[ids] & ordinary & np.roll(ordinary, 1))
        word, firsts = np.cumsum(begins) - 1, np.flatnonzero(begins)
        priority, size, offset = priority[firsts][word], np.bincount(word)[word], np.arange(len(ids)) - firsts[word]

    # The sort key is one integer, since adding a float to the sequence's number would round by the batch.
    order = np.argsort((owners << 33) + np.where(ordinary, priority * 2**32, 2**32).astype(np.int64), kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(ids)) - starts[owners]
    spent = rank - offset
    # A word that overshoots the budget is taken in proportion to how much of it fits, which keeps the rate true.
    word_draws = np.take(uniform(keys, RandomStream.SPAN), np.arange(len(ids)) - offset)
    fits = (spent == 0) | (spent + size * word_draws < budgets[owners])
    return np.flatnonzero(ordinary & fits)


def _spread_over_spans(priority: NDArray, ordinary: NDArray[np.bool_], draws: NDArray) -> NDArray:
    """Let each token start a span, whose tokens inherit its priority. A special token ends any span."""
    spread, reaches = priority.copy(), ordinary
    for distance, chance in enumerate(SPAN_CONTINUES, 1):
        reaches = reaches[:-1] & ordinary[distance:] & (draws[:-distance] < chance)
        np.minimum(spread[distance:], np.where(reaches, priority[:-distance], 1), out=spread[distance:])
    return spread


def corrupt(originals: Integers, keys: NDArray[np.uint64], vocabulary: Vocabulary) -> Integers:
    """Return the targets as BERT shows them: 80% as `[MASK]`, 10% as a random token and 10% unchanged."""
    treatment = uniform(keys, RandomStream.TREATMENT)
    replacements = vocabulary.ordinary_ids[randint(len(vocabulary.ordinary_ids), keys, RandomStream.REPLACEMENT)]
    return np.select([treatment < 0.8, treatment < 0.9], [vocabulary.mask, replacements], originals)
