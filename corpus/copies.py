"""Finds duplicates and near duplicates among labelled texts, so that none leaks from one split into another.

The corpus stage uses MinHash, which misses a few. A missed duplicate would inflate a score, so this search is exact.
"""

import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from .minhash import MAX_WORDS, strip_links_and_mentions, text_keys

Integers = NDArray[np.int64]


class Threshold(NamedTuple):
    """The least overlap of two texts' sets of words that makes them near duplicates."""

    shared_words: int
    jaccard: float


COMMON_WORD_SHARE = 0.2  # A word that occurs in more of the texts than this is no evidence of copying.
# Either threshold is enough. The second is for a tweet that was truncated, or quoted with a comment.
RARE_WORD_THRESHOLDS = (Threshold(3, 0.7), Threshold(8, 0.5))
# Common words count only under this threshold, which is for one tweet whose variants fill much of a file.
ALL_WORD_THRESHOLDS = (Threshold(8, 0.8),)
BATCH_ROWS = 1024

_HASHTAG = re.compile(r"#[^\W\d]\w*")
_ACCENT = re.compile("[\u0300-\u036f]")


def has_duplicate_in(texts: Sequence[str], others: Sequence[str]) -> NDArray[np.bool_]:
    """Return whether each of `texts` has a duplicate or a near duplicate among `others`."""
    found = np.zeros(len(texts), bool)
    if texts and others:
        forms, row_of = _with_and_without_hashtags([*texts, *others])
        keys, is_query = text_keys(forms), row_of < len(texts)
        other_keys = {key for key, query in zip(keys, is_query, strict=True) if not query}
        found[row_of[is_query & np.array([key in other_keys for key in keys])]] = True
        for queries, _ in _near_duplicate_pairs(forms, row_of, np.flatnonzero(is_query), np.flatnonzero(~is_query)):
            found[row_of[queries]] = True
    return found


def duplicate_groups(texts: Sequence[str], *columns: Sequence[Hashable]) -> Integers:
    """Return a group id for each text. Duplicates, near duplicates and rows with one value in a column share an id."""
    forms, row_of = _with_and_without_hashtags(texts)
    everything = np.arange(len(forms))
    pairs = [_equal_pairs(text_keys(forms)), *_near_duplicate_pairs(forms, row_of, everything, everything)]
    return _connected_components(len(texts), [*(row_of[batch] for batch in pairs), *map(_equal_pairs, columns)])


def exact_duplicate_groups(texts: Sequence[str], *columns: Sequence[Hashable]) -> Integers:
    """Return group ids as `duplicate_groups` does, but leave near duplicates apart."""
    return _connected_components(len(texts), list(map(_equal_pairs, (text_keys(texts), *columns))))


def author_columns(authors: Sequence[str | None] | None) -> list[Sequence[str | None]]:
    """Return the authors as a column to group by, or no column if there is only one, whose texts must be split."""
    return [authors] if authors and len(set(authors) - {None}) > 1 else []


def _with_and_without_hashtags(texts: Sequence[str]) -> tuple[list[str], Integers]:
    """Return the texts followed by their forms without hashtags, and the row that each form comes from."""
    stripped = {row: _HASHTAG.sub(" ", text) for row, text in enumerate(texts) if "#" in text}
    stripped = {row: text for row, text in stripped.items() if _word_set(text)}
    return [*texts, *stripped.values()], np.array([*range(len(texts)), *stripped], np.int64)


def _word_set(text: str) -> set[str]:
    """Return a text's words or, since long documents share most words by chance, a long document's bigrams."""
    unaccented = _ACCENT.sub("", unicodedata.normalize("NFKD", strip_links_and_mentions(text)))
    words = re.findall(r"[^\W_]+", unaccented.lower())
    return set(map(" ".join, pairwise(words))) if len(words) > MAX_WORDS else set(words)


def _near_duplicate_pairs(forms: list[str], row_of: Integers, left: Integers, right: Integers) -> Iterator[Integers]:
    """Yield batches of shape [2, pairs]. Each pair is the index of a form in `left` and of one in `right`."""
    texts, word_sets = int(row_of.max()) + 1, list(map(_word_set, forms))
    frequency = Counter(word for words in word_sets[:texts] for word in words)
    rank_of = {word: rank for rank, word in enumerate(sorted(frequency, key=lambda word: (frequency[word], word)))}
    rare_words = sum(count <= max(2, COMMON_WORD_SHARE * texts) for count in frequency.values())
    ranked = [sorted(rank_of[word] for word in words if word in rank_of) for words in word_sets]
    rare_only = [ranks[: bisect_left(ranks, rare_words)] for ranks in ranked]
    yield from _similarity_join(rare_only, RARE_WORD_THRESHOLDS, left, right)
    yield from _similarity_join(ranked, ALL_WORD_THRESHOLDS, left, right)


def _similarity_join(
    ranked: list[list[int]], thresholds: Sequence[Threshold], left: Integers, right: Integers
) -> Iterator[Integers]:
    """Yield the pairs of sets that reach any threshold. Each set lists the ranks of its words, rarest first.

    Similar sets share some of their rarest words, so few pairs are compared (prefix filtering, Bayardo et al., 2007).
    """
    sizes, vocabulary = np.array(list(map(len, ranked))), 1 + max((ranks[-1] for ranks in ranked if ranks), default=0)
    min_overlap = np.min([np.maximum(words, jaccard * sizes) for words, jaccard in thresholds], axis=0).astype(int)
    # A longer prefix than the shortest possible lets the filter demand several shared words in it.
    suffix_sizes = np.clip(min_overlap - 2 - sizes // 8, 0, sizes)
    sets = _incidence_matrix(ranked, vocabulary)
    prefixes = _incidence_matrix(
        [ranks[: len(ranks) - suffix] for ranks, suffix in zip(ranked, suffix_sizes, strict=True)], vocabulary
    )
    inverted_index = csr_array(prefixes[right].T)
    for start in range(0, len(left), BATCH_ROWS):
        rows = left[start : start + BATCH_ROWS]
        prefix_overlap = coo_array(prefixes[rows] @ inverted_index)
        pairs = np.array([rows[prefix_overlap.row], right[prefix_overlap.col]])
        pairs = pairs[:, prefix_overlap.data + suffix_sizes[pairs].max(axis=0) >= min_overlap[pairs].max(axis=0)]
        shared = sets[pairs[0]].multiply(sets[pairs[1]]).sum(axis=1)
        union = sizes[pairs].sum(axis=0) - shared
        reached = [(shared >= words) & (shared >= jaccard * union) for words, jaccard in thresholds]
        yield pairs[:, np.any(reached, axis=0)]


def _incidence_matrix(rows: list[list[int]], width: int) -> csr_array:
    columns = np.array([column for row in rows for column in row], np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(len(columns), np.int32), columns, starts), (len(rows), width))


def _equal_pairs(values: Sequence[Hashable]) -> Integers:
    """Pair each row with the first that has its value. None equals nothing."""
    first_rows: dict[Hashable, int] = {}
    pairs = [(row, row if value is None else first_rows.setdefault(value, row)) for row, value in enumerate(values)]
    return np.array(pairs).T


def _connected_components(size: int, pairs: list[Integers]) -> Integers:
    edges = np.hstack(pairs)
    return connected_components(coo_array((np.ones(edges.shape[1]), edges), (size, size)), directed=False)[1]
