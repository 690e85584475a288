"""Copies and near copies among labelled texts, which must never be on both sides of a split.

The corpus stage finds them by MinHash, which misses a few. A score cannot afford that, so this search is exact.
"""

import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from .minhash import MOST_WORDS, text_keys, without_noise

# Each way of being near copies: the fewest words that two texts share, and the least Jaccard index of their words.
# The second is for a tweet that is cut short, or quoted with a comment.
ALIKE = ((3, 0.7), (8, 0.5))
COMMON_SHARE = 0.2  # a word in more of the texts than this is no sign that one was copied from another
ALIKE_IN_COMMON_WORDS = ((8, 0.8),)  # unless nearly all are the same, as when one tweet fills much of a file
ROWS_AT_ONCE = 1024

_HASHTAG = re.compile(r"#[^\W\d]\w*")
_ACCENT = re.compile("[\u0300-\u036f]")

Integers = NDArray[np.int64]
Ways = Sequence[tuple[int, float]]


def copies_in(texts: Sequence[str], others: Sequence[str]) -> NDArray[np.bool_]:
    """Whether each of `texts` has a copy or a near copy among `others`."""
    found = np.zeros(len(texts), bool)
    if texts and others:
        forms, owners = _forms([*texts, *others])
        keys, ours = text_keys(forms), owners < len(texts)
        theirs = {key for key, own in zip(keys, ours, strict=True) if not own}
        found[owners[ours & np.array([key in theirs for key in keys])]] = True
        for rows, _ in _similar_pairs(forms, owners, np.flatnonzero(ours), np.flatnonzero(~ours)):
            found[owners[rows]] = True
    return found


def groups_of(texts: Sequence[str], *columns: Sequence[Hashable]) -> Integers:
    """A group number for each text. Copies and near copies share one, and so do rows with one value in a column."""
    forms, owners = _forms(texts)
    everything = np.arange(len(forms))
    pairs = [_equal_pairs(text_keys(forms)), *_similar_pairs(forms, owners, everything, everything)]
    return _components(len(texts), [*(owners[each] for each in pairs), *map(_equal_pairs, columns)])


def exact_groups_of(texts: Sequence[str], *columns: Sequence[Hashable]) -> Integers:
    """Like `groups_of`, but without near copies."""
    return _components(len(texts), list(map(_equal_pairs, (text_keys(texts), *columns))))


def several_authors(authors: Sequence[str | None] | None) -> list[Sequence[str | None]]:
    """The columns to group by. One person's timeline can only be scored on that person's other texts."""
    return [authors] if authors and len(set(authors) - {None}) > 1 else []


def _forms(texts: Sequence[str]) -> tuple[list[str], Integers]:
    """Each text, and again without its hashtags, with the row that each form belongs to."""
    bare = {row: _HASHTAG.sub(" ", text) for row, text in enumerate(texts) if "#" in text}
    bare = {row: text for row, text in bare.items() if _words(text)}
    return [*texts, *bare.values()], np.array([*range(len(texts)), *bare], np.int64)


def _words(text: str) -> set[str]:
    """Long documents share most of their words by chance, so there it is pairs of words that count."""
    words = re.findall(r"[^\W_]+", _ACCENT.sub("", unicodedata.normalize("NFKD", without_noise(text))).lower())
    return set(map(" ".join, pairwise(words))) if len(words) > MOST_WORDS else set(words)


def _similar_pairs(forms: list[str], owners: Integers, left: Integers, right: Integers) -> Iterator[Integers]:
    """Batches of [2, pairs], each of a form in `left` and one in `right`."""
    texts, words = int(owners.max()) + 1, list(map(_words, forms))
    counts = Counter(word for each in words[:texts] for word in each)
    ranks = {word: rank for rank, (_, word) in enumerate(sorted((count, word) for word, count in counts.items()))}
    rare = sum(count <= max(2, COMMON_SHARE * texts) for count in counts.values())
    ranked = [sorted(ranks[word] for word in each if word in ranks) for each in words]
    yield from _search([each[: bisect_left(each, rare)] for each in ranked], ALIKE, left, right)
    yield from _search(ranked, ALIKE_IN_COMMON_WORDS, left, right)


def _search(ranked: list[list[int]], ways: Ways, left: Integers, right: Integers) -> Iterator[Integers]:
    """Similar texts share some of their rarest words (Bayardo et al., 2007), so few pairs are compared."""
    sizes, width = np.array(list(map(len, ranked))), 1 + max((each[-1] for each in ranked if each), default=0)
    least = np.min([np.maximum(fewest, jaccard * sizes) for fewest, jaccard in ways], axis=0).astype(int)
    # The fewer of the commonest words are left aside, the more of the others a similar pair must share.
    aside = np.clip(least - 2 - sizes // 8, 0, sizes)
    prefixes = [each[: len(each) - count] for each, count in zip(ranked, aside, strict=True)]
    whole, rarest = _incidence(ranked, width), _incidence(prefixes, width)
    candidates = csr_array(rarest[right].T)
    for start in range(0, len(left), ROWS_AT_ONCE):
        rows = left[start : start + ROWS_AT_ONCE]
        met = coo_array(rarest[rows] @ candidates)
        pairs = np.array([rows[met.row], right[met.col]])
        pairs = pairs[:, met.data + aside[pairs].max(axis=0) >= least[pairs].max(axis=0)]
        shared = whole[pairs[0]].multiply(whole[pairs[1]]).sum(axis=1)
        either = sizes[pairs].sum(axis=0) - shared
        yield pairs[:, np.any([(shared >= fewest) & (shared >= jaccard * either) for fewest, jaccard in ways], axis=0)]


def _incidence(rows: list[list[int]], width: int) -> csr_array:
    columns = np.array([column for row in rows for column in row], np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(len(columns), np.int32), columns, starts), (len(rows), width))


def _equal_pairs(values: Sequence[Hashable]) -> Integers:
    firsts: dict[Hashable, int] = {}
    return np.array([(row, row if each is None else firsts.setdefault(each, row)) for row, each in enumerate(values)]).T


def _components(size: int, pairs: list[Integers]) -> Integers:
    edges = np.hstack(pairs)
    return connected_components(coo_array((np.ones(edges.shape[1]), edges), (size, size)), directed=False)[1]
