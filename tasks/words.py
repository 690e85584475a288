"""A tagger's view of a raw text: windows that cover it to its end, and its words with their logits.

Any backend will do that gives logits for token ids.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from tokenizers import Encoding, Tokenizer

Bounds = tuple[int, int]
OVERLAP = 4  # neighbouring windows share a quarter
# A run of letters and digits, or any other sign with what modifies it.
UNIT = re.compile(r"(?:[^\W_]|[\u0300-\u036f])+|\S(?:[\ufe0f\u20e3\U0001f3fb-\U0001f3ff]|\u200d\S)*")


class Window(NamedTuple):
    ids: list[int]  # with the special tokens
    places: slice  # of the tokens that this window answers for, being the one in which they have most context
    tokens: slice  # where those are among the text's


class Reading(NamedTuple):
    offsets: list[Bounds]  # of each token in the raw text
    windows: list[Window]


class Words(NamedTuple):
    text: str
    bounds: list[Bounds]
    logits: NDArray  # [words, labels], of each word's first token


def readings(tokenizer: "Tokenizer", texts: Sequence[str], max_length: int) -> list[Reading]:
    tokenizer.no_truncation()
    return [_reading(encoding, max_length) for encoding in tokenizer.encode_batch(list(texts))]


def tagged(
    texts: Sequence[str], read: Sequence[Reading], logits_of: Callable[[list[list[int]]], Sequence[NDArray]]
) -> list[Words]:
    """`logits_of` gives [tokens, labels] for each sequence of ids. Rows of padding after those do no harm."""
    sequences = [window.ids for reading in read for window in reading.windows]
    outputs, found = iter(logits_of(sequences) if sequences else []), []
    for text, reading in zip(texts, read, strict=True):
        parts = [next(outputs)[window.places] for window in reading.windows]
        bounds, firsts = words_in(text, reading.offsets)
        found.append(Words(text, bounds, np.concatenate(parts)[firsts] if parts else np.zeros((0, 1))))
    return found


def words_in(text: str, offsets: Sequence[Bounds]) -> tuple[list[Bounds], list[int]]:
    """Each word, and its first token.

    The token of a normalised mention or link points only at its last character, and a stretched letter has no token at
    all. So words are found in the raw text, and what no token claims joins the word that it touches.
    """
    units = [match.span() for match in UNIT.finditer(text)]
    starts, ends = [start for start, _ in units], [end for _, end in units]
    spans: list[list[int]] = []  # the first and last unit of each word
    firsts = []
    for token, (start, end) in enumerate(offsets):
        if (first := bisect_right(ends, start)) == len(units):
            continue
        last = max(first, bisect_left(starts, end) - 1)
        if spans and first <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], last)
        else:
            spans.append([first, last])
            firsts.append(token)
    edges = [[-1, -1], *spans, [len(units)] * 2]
    for before, span in pairwise(edges[:-1]):
        while span[0] - 1 > before[1] and ends[span[0] - 1] == starts[span[0]]:
            span[0] -= 1
    for span, after in pairwise(edges[1:]):
        while span[1] + 1 < after[0] and ends[span[1]] == starts[span[1] + 1]:
            span[1] += 1
    return [(starts[first], ends[last]) for first, last in spans], firsts


def _reading(encoding: "Encoding", max_length: int) -> Reading:
    own = [place for place, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
    if not own:
        return Reading([], [])
    ids, first, end = encoding.ids, own[0], own[-1] + 1
    head, body, tail = ids[:first], ids[first:end], ids[end:]
    room = max(1, max_length - len(head) - len(tail))
    starts = [*range(0, len(body) - room, room - room // OVERLAP), max(0, len(body) - room)]
    cuts = [0, *((before + room + after) // 2 for before, after in pairwise(starts)), len(body)]
    windows = [
        Window(head + body[at : at + room] + tail, slice(first + low - at, first + high - at), slice(low, high))
        for at, (low, high) in zip(starts, pairwise(cuts), strict=True)
    ]
    return Reading(encoding.offsets[first:end], windows)
