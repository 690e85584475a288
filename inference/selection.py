"""From sentence scores to a summary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ..scoring.overlap import words_of
from ..tokenizer.documents import Language, split_sentences

SAME_SENTENCE = 0.85  # of two sentences' distinct words, the share that both have


@dataclass(frozen=True)
class Reading:
    """How documents are read and summaries chosen."""

    language: Language
    window: int = 0
    max_length: int = 0
    block_trigrams: bool = False
    k: int = 1
    max_words: int = 0
    mended: bool = True  # joins wrapped lines and never repeats a sentence


@dataclass
class Ranking:
    """One document's sentences, with the score of each."""

    sentences: Sequence[str]
    scores: Sequence[float]
    reading: Reading

    @cached_property
    def words(self) -> list[list[str]]:
        return list(map(words_of, self.sentences))

    def select(self, k: int, max_words: int = 0, exactly: bool = False) -> list[int]:
        """The best `k` in document order, or fewer if the next would go over `max_words`; always at least one."""
        chosen, length = [], 0
        for index in islice(self.best_first(), k):
            length += len(self.words[index])
            if chosen and 0 < max_words < length:
                break
            chosen.append(index)
        return sorted(chosen)

    def best_first(self) -> Iterator[int]:
        """Without repeats. Blocking also passes over a sentence that shares three consecutive words with a better."""
        earlier, used = list[set[str]](), set()
        for index in sorted(range(len(self.sentences)), key=lambda index: -self.scores[index]):
            words = self.words[index]
            distinct, trigrams = (
                set(words or [self.sentences[index]]),
                set(zip(words, words[1:], words[2:], strict=False)),
            )
            repeats = any(len(distinct & other) >= SAME_SENTENCE * len(distinct | other) for other in earlier)
            if not (self.reading.mended and repeats) and not (self.reading.block_trigrams and trigrams & used):
                yield index
                earlier.append(distinct)
                used |= trigrams


class Summarizing:
    reading: Reading
    reads = "sentences"  # the texts that it may have to cut
    texts_cut = 0

    @property
    def language(self) -> Language:
        return self.reading.language

    def sentences(self, document: str) -> list[str]:
        return split_sentences(document, self.language, self.reading.mended)

    def summarize(self, documents: Sequence[str], k: int | None = None) -> list[list[str]]:
        raise NotImplementedError


class Extractor(Summarizing):
    """What a summarizer does once it can rank sentences."""

    def rankings(self, documents: Sequence[list[str]]) -> Sequence[Ranking]:
        raise NotImplementedError

    def summarize(self, documents: Sequence[str], k: int | None = None) -> list[list[str]]:
        """Given `k`, exactly that many sentences where there are so many; otherwise the length chosen in training."""
        rule = (k, 0, True) if k else (self.reading.k, self.reading.max_words, False)
        rankings = self.rankings(list(map(self.sentences, documents)))
        return [[each.sentences[index] for index in each.select(*rule)] for each in rankings]


class Lead(Extractor):
    """The baseline that every summarizer has to beat: a document's first sentences."""

    def __init__(self, language: Language, k: int = 3, max_words: int = 0) -> None:
        self.reading = Reading(language, k=k, max_words=max_words)

    def rankings(self, documents: Sequence[list[str]]) -> list[Ranking]:
        return [Ranking(each, range(len(each), 0, -1), self.reading) for each in documents]
