"""Hand-crafted features of sentences and words: position, length, inverse document frequency and repetition."""

import math
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...scoring.overlap import words_of

SURFACE_FEATURES = 20  # for each sentence
WORD_BUCKETS = 1 << 18  # words and bigrams are hashed, so a stored model holds none of its training text
_GAP_AND_WORD = re.compile(r"([\W_]*+)([^\W_]+|$)")
STEM_LETTERS, OPENING_WORDS = 5, 100
PUNCTUATION = ("(", ")", "«", "»", "“”", '"', "'‘’", "-–—", ":;", "¿¡")  # each is a feature of the word after it


def _bucket(word: str) -> int:
    return zlib.crc32(word.encode()) % WORD_BUCKETS


def hashed_idf(documents: Sequence[str]) -> NDArray[np.float32]:
    """Return each hash bucket's inverse document frequency, from 0 for the commonest words to 1 for unseen ones."""
    counts = np.ones(WORD_BUCKETS)
    for document in documents:
        counts[list(set(map(_bucket, words_of(document))))] += 1
    return (1 - np.log(counts) / math.log(len(documents) + 2)).astype(np.float32)


def surface_features(sentences: Sequence[str], idf_table: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a row of features for each sentence, each scaled to be of the order of 1."""
    words = [words_of(sentence) for sentence in sentences]
    sentence_counts = Counter(word for sentence in words for word in set(sentence))
    bigram_counts = Counter(bigram for sentence in words for bigram in set(pairwise(sentence)))
    idf = {word: float(idf_table[_bucket(word)]) for word in sentence_counts}
    lead = {word for sentence in words[:2] for word in sentence}
    document_norm = math.hypot(*(count * idf[word] for word, count in sorted(sentence_counts.items()))) + 1e-6

    def weight(chosen: Iterable[str]) -> float:
        # fsum is exact, so the iteration order of a set cannot change the result.
        return math.fsum(idf[word] for word in chosen)

    rows, seen, offset = [], set(), 0
    for index, (text, sentence) in enumerate(zip(sentences, words, strict=True)):
        distinct, length = set(sentence), max(1, len(sentence))
        total, norm = weight(distinct) + 1e-6, math.sqrt(math.fsum(idf[word] ** 2 for word in distinct)) + 1e-6
        overlap = math.fsum((sentence_counts[word] - 1) * idf[word] ** 2 for word in distinct)
        centrality = overlap / (norm * document_norm)
        position = [
            2 / (1 + index),
            math.log1p(index) - 2,
            2 * index / len(words) - 1,
            math.log(len(words)) - 3,
            math.log1p(offset / 30) - 2,
        ]
        size = [math.log(length) - 3, min(length, 100) / 25 - 1, 8 * total / length - 3]
        repetition = [
            8 * centrality - 1,
            3 * weight(distinct & lead) / total - 1,
            3 * weight(distinct - seen) / total - 2,
            5 * weight(word for word in distinct - seen if sentence_counts[word] > 1) / total - 1,
            5 * sum(bigram_counts[bigram] > 1 for bigram in pairwise(sentence)) / length - 1,
            5 * sum(idf[word] < 0.02 for word in sentence) / length - 1.5,
        ]
        form = [
            any(mark in text for mark in '"«“'),
            text[0] in '"«“-—¿',
            text[-1] == ".",
            math.log1p(sum(map(str.isdigit, text))),
            min(3, 4 * sum(map(str.isupper, text)) / length),
            min(3, 10 * text.count(",") / length),
        ]
        rows.append([*position, *size, *repetition, *form])
        seen |= distinct
        offset += length
    return np.array(rows, np.float32).reshape(-1, SURFACE_FEATURES)


def _gaps_and_words(sentence: str) -> list[tuple[str, str]]:
    return [each for each in _GAP_AND_WORD.findall(unicodedata.normalize("NFC", sentence)) if each[1]]


def punctuation_features(sentences: Sequence[str]) -> NDArray[np.float32]:
    """Return, for each word, which kinds of `PUNCTUATION` stand before it."""
    gaps = [gap for sentence in sentences for gap, _ in _gaps_and_words(sentence)]
    rows = {gap: [not set(gap).isdisjoint(marks) for marks in PUNCTUATION] for gap in set(gaps)}
    return np.array([rows[gap] for gap in gaps], np.float32).reshape(-1, len(PUNCTUATION))


class WordFeatures(NamedTuple):
    """The features of each word of a document. Its bigram ends in it, and is empty at the start of a sentence."""

    features: NDArray[np.float32]
    sentence: NDArray[np.int64]  # the index of its sentence
    word: NDArray[np.int64]  # its index in `distinct_words`
    bigram: NDArray[np.int64]  # its bigram's index in `distinct_bigrams`
    distinct_words: list[str]
    distinct_bigrams: list[tuple[str, str]]
    word_buckets: NDArray[np.int64]  # the hash of each distinct word
    bigram_buckets: NDArray[np.int64]


def word_features(sentences: Sequence[str], idf_table: NDArray[np.float32]) -> WordFeatures:
    """Return a row of features for each word, each scaled to be of the order of 1."""
    words, bigrams, stems = dict[str, int](), dict[tuple[str, str], int](), dict[str, int]()
    indices, forms, repeats = [], [], Counter[str]()
    for number, sentence in enumerate(sentences):
        tokens, before, quotes = _gaps_and_words(sentence), "", 0
        for position, (gap, spelling) in enumerate(tokens):
            word, quotes = spelling.lower(), quotes + sum(map(gap.count, '"«»“”'))
            keys = ((words, word), (bigrams, (before, word) if position else ("", "")), (stems, word[:STEM_LETTERS]))
            indices.append([number, *(known.setdefault(key, len(known)) for known, key in keys)])  # pyright: ignore[reportArgumentType]
            shape = [spelling[0].isupper(), spelling.isupper(), spelling.isdigit(), min(len(word), 14) / 4 - 1]
            context = [
                math.log1p(position) - 2.5,
                math.log(len(tokens) - position) - 2.5,
                not position,
                "," in gap,
                quotes % 2,
            ]
            forms.append([*shape, *context, math.log1p(repeats[word])])
            before = word
            repeats[word] += 1
    sentence, word, bigram, stem = np.array(indices, np.int64).reshape(-1, 4).T.copy()
    word_buckets = np.array(list(map(_bucket, words)), np.int64)
    bigram_buckets = np.array([_bucket(" ".join(each)) for each in bigrams], np.int64)

    def log_count(ids: NDArray) -> NDArray:
        return np.log(np.bincount(ids)[ids])

    def first_position(ids: NDArray) -> NDArray:
        return np.log1p(np.unique(ids, return_index=True)[1][ids] / 10)

    idf = idf_table[word_buckets][word]
    sentence_counts = np.bincount(np.unique(word * len(sentences) + sentence) // max(1, len(sentences)))
    repetition = [
        log_count(word),
        log_count(stem) - log_count(word),
        np.log(sentence_counts[word]),
        3 * idf - 1.5,
        idf * log_count(word),
        np.log1p(np.bincount(word[:OPENING_WORDS], minlength=len(words))[word]),
        log_count(bigram) * (bigram > 0),
    ]
    positions = [first_position(word) - 2, first_position(bigram) - 3, np.log1p(np.arange(len(word)) / 10) - 3]
    length = np.full(len(word), math.log1p(len(word)) - 6.3)
    features = np.column_stack([np.reshape(forms, (-1, 10)), *repetition, *positions, length]).astype(np.float32)
    return WordFeatures(features, sentence, word, bigram, list(words), list(bigrams), word_buckets, bigram_buckets)
