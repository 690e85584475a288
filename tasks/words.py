"""Sliding windows for tagging a text of any length, and the alignment of token logits with the words of the raw text.

It works with any backend that computes logits from token ids.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..tokenizer.encoding import Tokens

if TYPE_CHECKING:
    from tokenizers import Encoding, Tokenizer

Offsets = tuple[int, int]  # The start and end of some characters in the raw text.
OVERLAP = 4  # Neighbouring windows share a quarter of their tokens.
MAX_CHARACTERS = 100_000  # A longer text is tagged in parts, since tokenizing takes 200 bytes for each character.
# The smallest unit of a word: a run of letters and digits, or any other symbol with its modifiers.
UNIT = re.compile(r"(?:[^\W_]|[\u0300-\u036f])+|\S(?:[\ufe0f\u20e3\U0001f3fb-\U0001f3ff]|\u200d\S)*")


class Window(NamedTuple):
    """One input of the model. Each token takes its logits from the window in which it has the most context."""

    sequence: Tokens  # It includes the special tokens.
    positions: slice  # The positions in `sequence` whose logits are used.
    tokens: slice  # The same tokens, as positions in the whole text.


class WindowedText(NamedTuple):
    offsets: list[Offsets]  # One for each token.
    windows: list[Window]


class WordLogits(NamedTuple):
    text: str
    offsets: list[Offsets]  # One for each word.
    logits: NDArray  # The logits of each word's first token, as [words, labels].


def split_into_windows(tokenizer: "Tokenizer", texts: Sequence[str], max_length: int) -> list[WindowedText]:
    """Tokenize each text into overlapping windows of at most `max_length` tokens that cover it to its end."""
    tokenizer.no_truncation()
    return [_windows(encoding, max_length) for encoding in tokenizer.encode_batch(list(texts))]


def word_logits(
    tokenizer: "Tokenizer", texts: Sequence[str], max_length: int, forward: Callable[[list[Tokens]], Sequence[NDArray]]
) -> list[WordLogits]:
    """Run a model on every window, and return the logits of each text's words.

    `forward` returns logits of shape [tokens, labels] for each sequence. They may end in rows of padding.
    """
    if any(len(text) > MAX_CHARACTERS for text in texts):
        return [_in_parts(text, lambda part: word_logits(tokenizer, [part], max_length, forward)[0]) for text in texts]
    windowed = split_into_windows(tokenizer, texts, max_length)
    sequences = [window.sequence for _, windows in windowed for window in windows]
    outputs, results = iter(forward(sequences) if sequences else []), []
    for text, (token_offsets, windows) in zip(texts, windowed, strict=True):
        parts = [next(outputs)[window.positions] for window in windows]
        offsets, first_tokens = align_words(text, token_offsets)
        results.append(WordLogits(text, offsets, np.concatenate(parts)[first_tokens] if parts else np.zeros((0, 1))))
    return results


def align_words(text: str, token_offsets: Sequence[Offsets]) -> tuple[list[Offsets], list[int]]:
    """Return the offsets of each word, and the index of its first token.

    The token of a normalised mention or link points only at its last character, and a stretched letter has no token at
    all. So words are found in the raw text, and characters that no token covers join the word that they touch.
    """
    units = [match.span() for match in UNIT.finditer(text)]
    starts, ends = [start for start, _ in units], [end for _, end in units]
    words: list[list[int]] = []  # The first and last unit of each word.
    first_tokens = []
    for token, (start, end) in enumerate(token_offsets):
        if (first := bisect_right(ends, start)) == len(units):
            continue
        last = max(first, bisect_left(starts, end) - 1)
        if words and first <= words[-1][1]:
            words[-1][1] = max(words[-1][1], last)
        else:
            words.append([first, last])
            first_tokens.append(token)
    for before, word in pairwise([[-1, -1], *words]):
        while word[0] - 1 > before[1] and ends[word[0] - 1] == starts[word[0]]:
            word[0] -= 1
    for word, after in pairwise([*words, [len(units), len(units)]]):
        while word[1] + 1 < after[0] and ends[word[1]] == starts[word[1] + 1]:
            word[1] += 1
    return [(starts[first], ends[last]) for first, last in words], first_tokens


def whitespace_words(text: str) -> list[Offsets]:
    """Return the offsets of the words between spaces, which is how a CoNLL file divides a text."""
    return [match.span() for match in re.finditer(r"[^ \t\r\n]+", text)]


def _in_parts(text: str, tag: Callable[[str], WordLogits]) -> WordLogits:
    offsets, logits = [], []
    for part in re.finditer(rf"(?s).{{1,{MAX_CHARACTERS}}}(?:(?<=\s)|\Z)|.{{{MAX_CHARACTERS}}}", text):
        if (words := tag(part[0])).offsets:
            offsets += [(part.start() + start, part.start() + end) for start, end in words.offsets]
            logits.append(words.logits)
    return WordLogits(text, offsets, np.concatenate(logits) if logits else np.zeros((0, 1)))


def _windows(encoding: "Encoding", max_length: int) -> WindowedText:
    content = [position for position, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
    if not content:
        return WindowedText([], [])
    ids, first, end = encoding.ids, content[0], content[-1] + 1
    prefix, body, suffix = ids[:first], ids[first:end], ids[end:]
    size = max(1, max_length - len(prefix) - len(suffix))
    starts = [*range(0, len(body) - size, size - size // OVERLAP), max(0, len(body) - size)]
    # One window takes over from the next in the middle of their overlap.
    cuts = [0, *((before + size + after) // 2 for before, after in pairwise(starts)), len(body)]
    windows = []
    for start, (low, high) in zip(starts, pairwise(cuts), strict=True):
        positions = slice(first + low - start, first + high - start)
        window = prefix + body[start : start + size] + suffix
        windows.append(Window(Tokens(window, [0] * len(window)), positions, slice(low, high)))
    return WindowedText(encoding.offsets[first:end], windows)
