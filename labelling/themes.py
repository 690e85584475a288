"""Finds the themes of a sample of tweets, and then gives any tweet its theme.

Tweets share few words, so they are compared by their neighbourhoods in a nearest-neighbour graph, and those are
clustered by average linkage. The constants were chosen on IroSvA's training files, with `benchmarks/digest.py`'s
measures.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from ..corpus.copies import duplicate_groups

NO_THEME = -1
STEM_LETTERS = 7
MAX_WORD_FREQUENCY = 1e-3  # a word that is commoner than this in the language is a stop word
MAX_DOCUMENT_SHARE = 0.7  # a word in more of the tweets, such as the hashtag searched for, tells none apart
NEIGHBOUR_SHARE, MIN_NEIGHBOURS = 0.02, 4
CORE_SHARE = 0.75  # only the tweets with the most coherent neighbourhoods are clustered
MIN_THEME_SHARE = 0.01
ENCODER_WEIGHT = 0.5
# A tweet whose cosine with every theme is below this fits none. Any two vectors of an encoder are a little alike.
MIN_SIMILARITY, MIN_ENCODER_SIMILARITY = 0.06, 0.12
KEYWORDS = 5

_LINK = re.compile(r"https?://\S+|pic\.twitter\.com/\S+|^RT @\w+:?|&\w+;")
_HASHTAG_WORD = re.compile(r"[A-ZÁÉÍÓÚÑ]?[^\W\d_A-ZÁÉÍÓÚÑ]+|[A-ZÁÉÍÓÚÑ]+(?![^\W\d_A-ZÁÉÍÓÚÑ])|\d+")
_FILLER = re.compile(r"\w|[aeij]?(?:[jh]{1,3}[aei]{1,3}){2}[aehijks]*|xd+")  # a single letter, or laughter
Vectors = NDArray[np.float32] | None


def without_addresses(text: str) -> str:
    """Return what an encoder should read, which is the tweet without its links and mentions."""
    return re.sub(r"@\w+", " ", _LINK.sub(" ", text)).strip()


@lru_cache(1 << 16)
def _stem(word: str) -> str:
    """Drop the accents, the endings of gender and number, and whatever follows the first letters."""
    if word.startswith("@"):
        return word
    folded = re.sub("[\u0300-\u0302\u0304-\u036f]", "", unicodedata.normalize("NFD", word))
    return (re.sub("(?:[aeo]s|[aeos])$", "", folded) if len(folded) > 4 else folded)[:STEM_LETTERS]


@cache
def _stem_frequencies(language: str) -> Counter[str]:
    from wordfreq import get_frequency_dict

    frequencies: Any = Counter()
    for word, frequency in get_frequency_dict(language, "small").items():
        frequencies[_stem(word)] += frequency
    return frequencies


def _words(text: str) -> list[str]:
    """Return the words and mentions in lower case. A hashtag is split at its capitals."""
    tokens = re.findall(r"[@#]?\w+", _LINK.sub(" ", unicodedata.normalize("NFC", text)))
    return [word.lower() for each in tokens for word in (_HASHTAG_WORD.findall(each) if each[0] == "#" else [each])]


def _terms(text: str, language: str) -> dict[str, str]:
    """Return the spelling of each stem that is no stop word. A text that has none is one term, for its copies."""
    frequencies, words = _stem_frequencies(language), filterfalse(_FILLER.fullmatch, _words(text))
    terms = {stem: word for word in words if frequencies[stem := _stem(word)] < MAX_WORD_FREQUENCY}
    return terms or {f" {text}": ""}


def _unit(rows: NDArray) -> NDArray:
    return rows / np.maximum(1e-9, np.linalg.norm(rows, axis=1, keepdims=True))


class _SoftNormaliser:
    """Scales rows to nearly unit length, but leaves a row with little evidence in it short."""

    def __init__(self, sample: csr_array) -> None:
        self.prior = 0.5 * float(np.median(sample.power(2).sum(axis=1))) + 1e-9

    def __call__(self, rows: csr_array) -> csr_array:
        return csr_array(rows / np.sqrt(rows.power(2).sum(axis=1) + self.prior)[:, None])


@dataclass(frozen=True)
class Cluster:
    representative: int  # a row of the sample
    keywords: dict[str, str]  # the spelling of each stem


class ThemeModel:
    """Up to `k` themes of different texts, each of which stands for its number of `copies`."""

    def __init__(self, texts: Sequence[str], copies: NDArray, vectors: Vectors, k: int, language: str) -> None:
        self.language, terms = language, [_terms(text, language) for text in texts]
        occurrences, in_texts = Counter(), Counter(stem for each in terms for stem in each)
        for each, count in zip(terms, copies, strict=True):
            occurrences.update(dict.fromkeys(each, 1 + np.log2(count)))
        limit = max(2, MAX_DOCUMENT_SHARE * len(texts))
        stems = sorted(stem for stem, count in occurrences.items() if count >= 2 and in_texts[stem] <= limit)
        self.columns = {stem: column for column, stem in enumerate(stems)}
        # Keyness is the log ratio of a word's count to the count that its frequency in the language would give.
        words, frequencies = sum(len(_words(text)) for text in texts), _stem_frequencies(language)
        ratios = [occurrences[stem] / ((frequencies[stem] + 1e-6) * words + 0.2) for stem in stems]
        self.keyness = np.log(np.maximum(1, np.array(ratios, np.float32)))
        self.mean_vector = None if vectors is None else _unit(vectors).mean(axis=0)

        counts, centred = self._counts(terms), self._centred(vectors, len(texts))
        rooted = csr_array(counts * np.sqrt(self.keyness))
        rooted = _SoftNormaliser(rooted)(rooted)
        similarity = (rooted @ rooted.T).toarray() + ENCODER_WEIGHT * centred @ centred.T
        np.fill_diagonal(similarity, 0)
        members = _cluster(np.maximum(similarity, 0, out=similarity), copies, k)
        members = _without_repeats(members, [texts[row] for row in _representatives(members, similarity, copies)])

        self.normalise = _SoftNormaliser(csr_array(counts * self.keyness))
        weights, (lexical, semantic) = members * (1 + np.log(copies))[:, None], self._features(counts, centred)
        self.centroids = _unit(np.hstack([(lexical.T @ weights).T, weights.T @ semantic]))
        themes, rows = self._nearest(counts, centred), _representatives(members, similarity, copies)
        self.clusters = [
            Cluster(row, self._keywords(themes == theme, terms, counts, copies)) for theme, row in enumerate(rows)
        ]

    def assign(self, texts: Sequence[str], vectors: Vectors) -> tuple[list[int], list[bool]]:
        """Return each text's theme or NO_THEME, and whether it has one of that theme's keywords."""
        terms = [_terms(text, self.language) for text in texts]
        themes = self._nearest(self._counts(terms), self._centred(vectors, len(texts))).tolist()
        keywords = [self.clusters[theme].keywords if theme != NO_THEME else {} for theme in themes]
        return themes, [not own.keys().isdisjoint(each) for own, each in zip(terms, keywords, strict=True)]

    def _counts(self, terms: list[dict[str, str]]) -> csr_array:
        rows = [[self.columns[stem] for stem in each if stem in self.columns] for each in terms]
        columns, starts = np.array([at for row in rows for at in row], np.int64), np.cumsum([0, *map(len, rows)])
        return csr_array((np.ones(len(columns), np.float32), columns, starts), shape=(len(rows), len(self.columns)))

    def _centred(self, vectors: Vectors, rows: int) -> NDArray:
        return np.zeros((rows, 0), np.float32) if vectors is None else _unit(_unit(vectors) - self.mean_vector)

    def _features(self, counts: csr_array, centred: NDArray) -> tuple[csr_array, NDArray]:
        return self.normalise(csr_array(counts * self.keyness)), ENCODER_WEIGHT * centred

    def _nearest(self, counts: csr_array, centred: NDArray) -> NDArray:
        lexical, semantic = self._features(counts, centred)
        of_words, of_vectors = np.split(self.centroids.T, [len(self.columns)])
        threshold = MIN_SIMILARITY if self.mean_vector is None else MIN_ENCODER_SIMILARITY
        scores = np.column_stack([np.full(len(centred), threshold), lexical @ of_words + semantic @ of_vectors])
        return scores.argmax(axis=1) + NO_THEME

    def _keywords(self, inside: NDArray, terms: list[dict[str, str]], counts: csr_array, copies: NDArray) -> dict:
        """Return the words that most exceed their count in as many other tweets, weighted by their keyness."""
        weights = 1 + np.log2(copies)
        observed, expected = (weights * inside) @ counts, weights @ counts * (weights @ inside / weights.sum())
        excess = observed * np.log(np.maximum(1, observed / np.maximum(1e-9, expected))) * (observed >= 2)
        scores, stems, keywords = excess * self.keyness, list(self.columns), {}
        for column in np.argsort(-scores, kind="stable")[: min(KEYWORDS, np.count_nonzero(scores))]:
            stem = stems[column]
            spellings = Counter(terms[row][stem] for row in np.flatnonzero(inside) if stem in terms[row])
            keywords[stem] = spellings.most_common(1)[0][0]
        return keywords


def _cluster(similarity: NDArray, copies: NDArray, k: int) -> NDArray[np.bool_]:
    """Return which tweets are at the core of each of up to `k` clusters, as [tweets, clusters]."""
    count = len(similarity)
    neighbours = min(count - 1, max(MIN_NEIGHBOURS, round(NEIGHBOUR_SHARE * count)))
    edges = similarity * (similarity >= np.partition(similarity, -neighbours, axis=1)[:, [-neighbours]])
    edges += edges.T
    scale = (edges.sum(axis=1) + 1e-6) ** -0.5
    edges *= scale * scale[:, None]
    graph, is_linked = csr_array(edges), edges.any(axis=1)
    # A tweet's profile is where two more steps along the graph lead. One with no neighbour is only like itself.
    profiles = _unit(graph @ (graph @ (edges + np.diag(edges.max(axis=1)))))
    profiles = np.where(is_linked[:, None], _unit(profiles - profiles.mean(axis=0)), np.eye(count, dtype=np.float32))
    alike = profiles @ profiles.T

    min_size = max(2, MIN_THEME_SHARE * copies.sum())
    is_core = np.zeros(count, bool)
    is_core[np.argsort(-(edges * alike).sum(axis=1), kind="stable")[: round(CORE_SHARE * count)]] = True
    # A few tweets cannot spare any, and a much copied tweet is a theme even if no other is like it.
    core = np.flatnonzero((is_core | (count < 10 * k)) & is_linked | (copies >= min_size))
    cuts = [np.zeros(len(core), np.int64)]
    if len(core) > 1:
        distances = np.sqrt(np.maximum(0, 1 - alike[np.ix_(core, core)]))
        # Tweets that no path links are as far apart as can be. So is one whose copies fill half of a mean theme.
        component, is_viral = connected_components(graph)[1][core], copies[core] >= max(2, copies.sum() / (2 * k))
        distances[(component[:, None] != component) | is_viral[:, None] | is_viral] = 2
        tree = linkage(squareform(distances, checks=False), "average")
        heights = np.unique([0, *tree[:, 2].round(6)])[::-1][: 4 * k + 20]
        cuts = [fcluster(tree, height + 1e-6, "distance") for height in heights if height < 2]

    def large_clusters(labels: NDArray) -> NDArray:
        sizes = np.bincount(labels, copies[core])
        return np.argsort(-sizes, kind="stable")[: min(k, np.count_nonzero(sizes >= min_size))]

    # Average linkage splits outliers off first, so the cut is the highest one that has the most clusters of some size.
    labels = max(cuts, key=lambda each: len(large_clusters(each)))
    members = np.zeros((count, len(chosen := large_clusters(labels))), bool)
    members[core] = labels[:, None] == chosen
    return members


def _representatives(members: NDArray, similarity: NDArray, copies: NDArray) -> list[int]:
    """Return, for each cluster, the member that is most like the others and least like the other clusters."""
    weights = members * copies[:, None]
    # A tweet is wholly like its own copies.
    affinity = (similarity @ weights + members * (copies - 1)[:, None]) / weights.sum(axis=0)
    elsewhere = (affinity.sum(axis=1, keepdims=True) - affinity) / max(1, members.shape[1] - 1)
    return np.where(members, affinity - 2 * elsewhere, -np.inf).argmax(axis=0).tolist()


def _without_repeats(members: NDArray, representatives: list[str]) -> NDArray:
    """Merge the clusters whose representatives are near copies of each other."""
    if not representatives:
        return members
    groups = duplicate_groups(representatives)
    return members @ (groups[:, None] == np.unique(groups))
