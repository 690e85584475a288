"""The emoji and emoticons of encoded tweets, which are hidden to serve as free labels (Felbo et al., 2017)."""

import numpy as np
from emoji import EMOJI_DATA, STATUS
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerFast

from ...core.array_cache import ArrayCache
from ...core.stage import Context
from ...core.stateless_random import random_bits
from ...modeling.packing import Integers
from ...tokenizer.serialization import continuation_mask
from .examples import Examples

Mask = NDArray[np.bool_]

CLASSES = 96
MIN_PIECES_LEFT = 4  # with fewer, there is little to predict from
BLOCK_EXAMPLES = 1 << 18
PRIOR_EXAMPLES = 1 << 15
# Each string holds the spellings of one class. A spelling may also repeat its last character.
EMOTICONS = (
    *(":) :-) =)", ":( :-( =(", ":D :-D :d =D", ":P :-P :p", ";) ;-) ;D", ":/ :-/ =/", ":S :s", ":C :c", ":* :-*"),
    *(":v :V", ":'( T_T", ":')", ":|", "xD XD xd Xd", "<3", "</3", "^^ ^_^ ^.^", "-.- -_- ¬¬", "._.", "*-* *_* *.*"),
    *("u.u u_u", "n.n n_n"),
)
# Some emoji are also written with a variation selector.
EMOJI = [
    [each, f"{each}\ufe0f"] if data.get("variant") else [each]
    for each, data in EMOJI_DATA.items()
    if len(each) == 1 and data["status"] != STATUS["component"]
]
# These include the skin tones, joiners and flag letters. A byte-level tokenizer's fragments decode to U+FFFD.
EMOJI_CHARACTERS = {each for each in "".join(EMOJI_DATA) if not each.isascii()} | {"♡", "\ufffd"}


class EmojiMatcher:
    """Finds emoji and emoticons among the ids of any tokenizer, and sorts the commonest into classes."""

    def __init__(self, tokenizer: PreTrainedTokenizerFast, frequencies: Integers) -> None:
        texts = tokenizer.backend_tokenizer.decode_batch([[index] for index in range(len(tokenizer))])
        self._is_emoji = np.array([not EMOJI_CHARACTERS.isdisjoint(text) for text in texts])
        self._is_space = np.array([not text.strip() for text in texts])
        self._is_space[tokenizer.all_special_ids] = False
        self._in_word = np.array(continuation_mask(tokenizer)) & [text.lstrip("#")[:1].isalnum() for text in texts]

        emoticons = [[each + each[-1] * more for each in row.split() for more in range(3)] for row in EMOTICONS]
        # Normalisation turns a few emoji into plain text, such as ™ into "tm".
        emoji = {
            spellings[0]: {ids for ids in _encodings(tokenizer, spellings) if self._is_emoji[list(ids)].any()}
            for spellings in EMOJI
        }
        for index in np.flatnonzero(self._is_emoji).tolist():  # a piece with a skin tone has the class of its emoji
            emoji.get(texts[index].strip()[:1], set()).add((index,))
        # A pattern is no more frequent than its rarest piece, which is close enough to choose the classes by.
        commonest = sorted(emoji.values(), key=lambda each: -sum(frequencies[list(ids)].min() for ids in each))
        classes = [*(_encodings(tokenizer, spellings) for spellings in emoticons), *commonest][:CLASSES]

        patterns = {ids: label for label, each in enumerate(classes) for ids in each}
        hashes, labels = zip(*sorted((random_bits(*ids)[0], label) for ids, label in patterns.items()), strict=True)
        self._hashes, self._labels, self._longest = np.array(hashes), np.array(labels), max(map(len, patterns))
        self._starts_pattern = np.isin(np.arange(len(texts)), [ids[0] for ids in patterns])

    def match(self, ids: NDArray, lengths: Integers) -> tuple[Mask, Mask]:
        """Return which tokens are part of any emoji or emoticon, and [sequences, CLASSES] with each one's classes."""
        marked, classes = self._is_emoji[ids], np.zeros((len(lengths), CLASSES), bool)
        starts, ends, padded = np.flatnonzero(self._starts_pattern[ids]), np.cumsum(lengths), np.append(ids, 0)
        owners = np.searchsorted(ends, starts, side="right")
        for size in range(1, self._longest + 1):
            fits = starts + size <= ends[owners]
            starts, owners = starts[fits], owners[fits]
            rows = starts + np.arange(size)[:, None]
            hashes = random_bits(*ids[rows])
            slots = np.searchsorted(self._hashes, hashes) % len(self._hashes)
            # The pieces ":", "d" and "##ale" hold no emoticon.
            goes_on = self._in_word[padded[starts + size]] & (starts + size < ends[owners])
            found = (self._hashes[slots] == hashes) & ~goes_on
            marked[rows[:, found]], classes[owners[found], self._labels[slots[found]]] = True, True
        # Some emoji's first pieces include the space before them, so one that is left would tell of the others.
        marked[:-1] |= marked[1:] & self._is_space[ids[:-1]]
        return marked, classes


def _encodings(tokenizer: PreTrainedTokenizerFast, spellings: list[str]) -> set[tuple[int, ...]]:
    """Return the ids of each spelling after a space and, unless it starts as a word does, right after a word."""
    texts = [f"a {each}" for each in spellings] + [f"a{each}" for each in spellings if not each[0].isalpha()]
    prefix, *encoded = (
        tokenizer.backend_tokenizer.encode(text, add_special_tokens=False).ids for text in ["a", *texts]
    )
    found = {tuple(ids[len(prefix) :]) for ids in encoded if ids[: len(prefix)] == prefix}
    return {ids for ids in found if ids and tokenizer.unk_token_id not in ids}


class EmojiExamples:
    """The training examples that have an emoji or an emoticon to predict. Every rank must build this.

    The corpus is searched once, in blocks that are cached in the work folder and memory-mapped.
    """

    def __init__(self, examples: Examples, matcher: EmojiMatcher, context: Context) -> None:
        self._examples, self.matcher, cache = examples, matcher, ArrayCache(context.work / "emoji", context)
        names = list(map(str, range(0, len(self._examples), BLOCK_EXAMPLES)))
        cache.fill(cache.missing(names), self._search_block, "the lists of tweets with emoji")
        self._blocks = [np.asarray(cache.load(name, mapped=True)) for name in names]
        self._bounds = np.cumsum([0, *map(len, self._blocks)])

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, indices: Integers) -> Integers:
        blocks = np.searchsorted(self._bounds, indices, side="right") - 1
        places = zip(blocks.tolist(), (indices - self._bounds[blocks]).tolist(), strict=True)
        return np.array([self._blocks[block][row] for block, row in places], np.int64)

    def among(self, examples: range) -> range:
        """Return the indices of those that are among these examples."""
        bounds = (examples.start, examples.stop)
        return range(*(sum(int(np.searchsorted(block, bound)) for block in self._blocks) for bound in bounds))

    def log_priors(self) -> NDArray[np.float64]:
        """Return the log of each class's smoothed share of the targets, in an even sample of the examples."""
        sample = self[np.arange(0, len(self), len(self) // PRIOR_EXAMPLES + 1)]
        _, classes = self.matcher.match(*self._examples.read_whole(sample))
        shares = (classes / classes.sum(axis=1, keepdims=True)).sum(axis=0) + 1
        return np.log(shares / shares.sum())

    def _search_block(self, name: str) -> Integers:
        examples = np.arange(int(name), min(int(name) + BLOCK_EXAMPLES, len(self._examples)))
        ids, lengths = self._examples.read_whole(examples)
        marked, classes = self.matcher.match(ids, lengths)
        return examples[classes.any(axis=1) & (count_by_sequence(~marked, lengths) >= MIN_PIECES_LEFT)]


def count_by_sequence(flags: Mask, lengths: Integers) -> Integers:
    """Return how many tokens of each sequence have the flag."""
    return np.diff(np.append(0, np.cumsum(flags))[np.append(0, np.cumsum(lengths))])
