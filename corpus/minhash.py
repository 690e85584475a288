"""Hashes for exact deduplication and MinHash signatures for near deduplication, computed a batch at a time."""

import re
import sys
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow.compute import call_function
from xxhash import xxh3_64_intdigest

from ..core.stateless_random import random_bits
from .readers.objects.twitter import RETWEET_PREFIX

# Locality-sensitive hashing: two texts that have 80% of their words in common share a band 96 times in 100.
BANDS, HASHES_PER_BAND = 8, 5
# The words also set bits of a 256-bit sketch, which estimates the Jaccard similarity of two such candidates.
SKETCH_PARTS = 4
# Shorter texts are alike by chance, and longer ones fill the sketch.
MIN_WORDS, MAX_WORDS = 5, 80

_NOISE = re.compile(r"https?://\S*|pic\.twitter\.com/\S*|@\w+|&(?:amp;|lt;|gt;|quot;|#39;)+")
_MULTIPLIERS = random_bits(np.arange(BANDS * HASHES_PER_BAND)).astype(np.uint32).reshape(BANDS, -1) | np.uint32(1)
_DROP, _SPACE, _NEWLINE = 0, ord(" "), ord("\n")
# Translation tables for keys and for words, indexed by code point and filled as characters are met.
_known = np.zeros(sys.maxunicode + 1, bool)
_in_key, _in_words = np.zeros((2, sys.maxunicode + 1), np.uint32)


def hash_strings(values: Sequence[str | None]) -> pa.Array:
    """Return a 64-bit hash of each string, or null for an empty or missing one."""
    return pa.array([xxh3_64_intdigest(value.encode()) if value else None for value in values], pa.uint64())


def text_keys(texts: Sequence[str]) -> list[int | str]:
    """Return a key for each text, which is equal for exact duplicates."""
    return [key or text for key, text in zip(TextHasher(texts).keys().to_pylist(), texts, strict=True)] if texts else []


class TextHasher:
    """A batch of texts without their retweet prefixes, links and mentions, ready to be hashed."""

    def __init__(self, texts: Sequence[str]) -> None:
        bodies = (RETWEET_PREFIX.sub("", text, 1) if text.startswith("RT @") else text for text in texts)
        lines = _NOISE.sub(" ", "\n".join([*(body.replace("\n", " ") for body in bodies), ""]))
        self.codes = np.frombuffer(lines.encode("utf-32-le"), np.uint32).astype(np.intp)
        for code in np.unique(self.codes[~_known.take(self.codes)]).tolist():
            _in_key[code], _in_words[code] = _fold(chr(code))
            _known[code] = True

    def keys(self) -> pa.Array:
        """Return hashes that ignore case, accents, punctuation and spacing. A text with nothing else gets null."""
        return pa.array([xxh3_64_intdigest(key) if key else None for key in self._translate(_in_key)], pa.uint64())

    def signatures(self) -> dict[str, NDArray]:
        """Return the MinHash bands and the sketch of each text's set of words. Numbers and emoji are not words."""
        lines = call_function("ascii_trim_whitespace", [pa.array(self._translate(_in_words), pa.string())])
        words = call_function("ascii_split_whitespace", [lines])
        distinct, starts = words.flatten().dictionary_encode(), words.offsets.to_numpy()[:-1].astype(np.intp)
        spellings = distinct.dictionary.cast(pa.binary()).to_numpy(zero_copy_only=False)
        hashes = np.fromiter(map(xxh3_64_intdigest, spellings), np.uint64, len(spellings))
        hashes[spellings == b""] = 0
        indices, bits = distinct.indices.to_numpy().astype(np.intp), hashes >> np.uint64(56)
        low, masks = hashes.astype(np.uint32).take(indices), np.uint64(1) << (bits % np.uint64(64))
        bands = [random_bits(*(np.minimum.reduceat(low * each, starts) for each in band)) for band in _MULTIPLIERS]
        parts = (masks * (bits // 64 == part) for part in range(SKETCH_PARTS))
        sketch = [np.bitwise_or.reduceat(part.take(indices), starts) for part in parts]
        size = np.bitwise_count(sketch).sum(axis=0)
        return {
            "comparable": (size >= MIN_WORDS) & (size <= MAX_WORDS),
            **{f"band{number}": band for number, band in enumerate(bands)},
            **{f"sketch{number}": part for number, part in enumerate(sketch)},
        }

    def _translate(self, table: NDArray[np.uint32]) -> list[bytes]:
        """Return each text in UTF-8, with its characters replaced or dropped as the table says."""
        text = str(table.take(self.codes).data, "utf-32-le")
        return text.encode().translate(None, bytes([_DROP])).split(b"\n")[:-1]


def _fold(character: str) -> tuple[int, int]:
    """Return the code point that a character becomes in a key, and the one that it becomes in a word."""
    if character == "\n":
        return _NEWLINE, _NEWLINE
    category = unicodedata.category(character)
    if category[0] == "M":
        return _DROP, _DROP
    if category[0] in "PZ" or category in ("Cc", "Cf") or character in "<>":
        return _DROP, _SPACE
    if category[0] != "L":
        return ord(character), _SPACE
    letters = [each for each in unicodedata.normalize("NFKD", character).lower() if each.isalpha()]
    code = ord(letters[0] if len(letters) == 1 else character)
    return code, code


def strip_links_and_mentions(text: str) -> str:
    return _NOISE.sub(" ", text)
