"""The summarizer interface, the selection of sentences from their scores, and the lead baseline. It needs no torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ...scoring.overlap import words_of
from ...tokenizer.documents import Language, split_sentences

DUPLICATE_JACCARD = 0.85  # two sentences whose sets of words overlap this much count as the same


@dataclass(frozen=True)
class SummaryOptions:
    """How documents are split and truncated, and how long summaries are. config.json stores it under `reading`."""

    language: Language
    window: int = 0
    max_length: int = 0
    block_trigrams: bool = False
    k: int = 1
    max_words: int = 0
    cut_clauses: bool = False
    # The splitter version. The first one, False, neither joined wrapped lines nor skipped duplicate sentences.
    mended: bool = True


@dataclass
class Ranking:
    """One document's sentences, with the score of each."""

    sentences: Sequence[str]
    scores: Sequence[float]
    options: SummaryOptions

    @cached_property
    def words(self) -> list[list[str]]:
        return list(map(words_of, self.sentences))

    def select(self, k: int, max_words: int = 0, exactly: bool = False) -> list[int]:
        """Return the indices of the best `k` sentences, in document order.

        It stops early, though never before the first sentence, if the next one would exceed `max_words`. `exactly`
        matters only to a subclass that may prefer fewer than `k`.
        """
        chosen, length = [], 0
        for index in islice(self.best_first(), k):
            length += len(self.words[index])
            if chosen and 0 < max_words < length:
                break
            chosen.append(index)
        return sorted(chosen)

    def summary(self, k: int, max_words: int = 0, exactly: bool = False) -> list[str]:
        """Return the selected sentences."""
        return [self.sentences[index] for index in self.select(k, max_words, exactly)]

    def best_first(self) -> Iterator[int]:
        """Yield sentence indices by falling score, skipping duplicates and, with trigram blocking, overlaps."""
        earlier, used_trigrams = list[set[str]](), set()
        for index in sorted(range(len(self.sentences)), key=lambda index: -self.scores[index]):
            words = self.words[index]
            distinct = set(words or [self.sentences[index]])
            trigrams = set(zip(words, words[1:], words[2:], strict=False))
            duplicate = any(len(distinct & other) >= DUPLICATE_JACCARD * len(distinct | other) for other in earlier)
            if (self.options.mended and duplicate) or (self.options.block_trigrams and trigrams & used_trigrams):
                continue
            yield index
            earlier.append(distinct)
            used_trigrams |= trigrams


class Summarizer(ABC):
    options: SummaryOptions
    truncation_unit = "sentences"  # what it truncates to `max_length`, as a warning names it
    texts_cut = 0

    @property
    def language(self) -> Language:
        return self.options.language

    def sentences(self, document: str) -> list[str]:
        return split_sentences(document, self.language, version=2 if self.options.mended else 1)

    @abstractmethod
    def summarize(self, documents: Sequence[str], k: int | None = None) -> list[list[str]]:
        """Return the sentences of each document's summary."""


class ExtractiveSummarizer(Summarizer):
    @abstractmethod
    def rankings(self, documents: Sequence[list[str]]) -> Sequence[Ranking]:
        """Score the sentences of documents that are already split."""

    def summarize(self, documents: Sequence[str], k: int | None = None) -> list[list[str]]:
        """Return exactly `k` sentences of each document that has so many, or by default the length chosen on dev."""
        length = (k, 0, True) if k else (self.options.k, self.options.max_words, False)
        return [each.summary(*length) for each in self.rankings(list(map(self.sentences, documents)))]


class Lead(ExtractiveSummarizer):
    """The lead-k baseline, which takes a document's first sentences."""

    def __init__(self, language: Language, k: int = 3, max_words: int = 0) -> None:
        self.options = SummaryOptions(language, k=k, max_words=max_words)

    def rankings(self, documents: Sequence[list[str]]) -> list[Ranking]:
        return [Ranking(each, range(len(each), 0, -1), self.options) for each in documents]
