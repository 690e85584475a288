"""What a summarizer is trained on: sentence labels from the ROUGE oracle, or whether a pair matches."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.errors import UserError
from ...core.keyed import below
from ...core.stage import Metrics
from ...inference.selection import Lead, Ranking
from ...inference.summarizer import WINDOWS_AT_ONCE, Passage
from ...inference.summarizer_folder import save_summarizer
from ...modeling.packing import Integers
from ...scoring.overlap import Reference, words_of
from ...tokenizer.documents import split_reference
from ..splits import Columns
from .settings import SummarizeSettings

CANDIDATE_KS = range(1, 6)
CANDIDATE_LENGTHS = (1.5, 2, 2.5, 3, 3.5, 4)  # times the median length of a reference
NEIGHBOURS = 10
NEIGHBOURHOOD = 2000  # documents searched together, which keeps the time linear


class Pairs:
    """A split, read into sentences. Pairs with nothing on one side are left out."""

    def __init__(self, split: Columns, summarizer: Any, frozen: bool) -> None:
        self.summarizer, self.frozen = summarizer, frozen
        read = zip(split["text"], map(summarizer.sentences, split["text"]), split["summary"], strict=True)
        usable = [each for each in read if any(map(words_of, each[1])) and words_of(each[2])]
        if len(usable) < 2:
            raise UserError("Train and dev each need at least two documents with a summary.")
        self.texts, self.sentences, self.summaries = map(list, zip(*usable, strict=True))
        self.words = [[words_of(sentence) for sentence in sentences] for sentences in self.sentences]
        self.references = list(map(Reference, self.summaries))

    def passages(self, texts: Sequence[list[str]], windows: int | None = None) -> list[list[Passage]]:
        read = [self.summarizer.windows(sentences)[:windows] for sentences in texts]
        if not self.frozen:
            return read
        encoded = iter(self.summarizer.with_vectors(list(chain.from_iterable(read))))
        return [list(islice(encoded, len(each))) for each in read]

    def summary_passages(self) -> list[Passage]:
        split = [split_reference(summary, self.summarizer.language) or [summary] for summary in self.summaries]
        return [first for [first] in self.passages(split, windows=1)]

    def quality(self, chosen: Sequence[Sequence[int]]) -> float:
        """The geometric mean of ROUGE-1 and ROUGE-2, which weighs a relative gain in either alike."""
        triples = zip(self.references, self.words, chosen, strict=True)
        scores = [reference.rouge(words[index] for index in indices) for reference, words, indices in triples]
        return 100 * float(np.sqrt(np.mean(scores, axis=0).prod()))

    def wrong_summaries(self) -> Integers:
        """For each document, the pairs most like it in words that have another summary.

        A random summary is on another subject, and telling it apart needs no reading.
        """
        rows, nearest = np.arange(len(self.words)), []
        _, summary_ids = np.unique(self.summaries, return_inverse=True)
        for block in np.array_split(rows, -(-len(rows) // NEIGHBOURHOOD)):
            bags = [list(chain.from_iterable(self.words[row])) or [""] for row in block]
            vectors = TfidfVectorizer(analyzer=list, sublinear_tf=True).fit_transform(bags)  # pyright: ignore[reportArgumentType]
            similarity = (vectors @ vectors.T).toarray()  # pyright: ignore[reportAttributeAccessIssue]
            similarity[summary_ids[block, None] == summary_ids[block]] = -1
            nearest.append(block[np.argsort(-similarity, axis=1, kind="stable")[:, : min(NEIGHBOURS, len(block) - 1)]])
        return np.concatenate(nearest)


class Summarization:
    """Judging on dev, and choosing the length there."""

    enough_steps = 50  # a document holds many labels, and hundreds of steps on a few documents only overfit

    def __init__(self, train: Pairs, dev: Pairs, settings: SummarizeSettings, lengths: Integers) -> None:
        self.train, self.dev, self.settings = train, dev, settings
        self.lengths, self.weights = lengths, np.ones(len(lengths))

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        raise NotImplementedError

    def dev_rankings(self) -> Sequence[Ranking]:
        raise NotImplementedError

    def dev_score(self, network: nn.Module) -> float:
        return max(self._quality_by_length(self.dev_rankings(), self.settings.k, self.settings.max_words or 0).values())

    def save(self, folder: Path) -> Metrics:
        """With the `k` and `max_words` that do best on dev, of those that the settings leave open."""
        summarizer, k, max_words = self.train.summarizer, self.settings.k, self.settings.max_words
        quality = self._quality_by_length(self.dev_rankings(), k, (max_words or 0) if k else max_words)
        k, max_words = max(quality, key=quality.__getitem__)
        summarizer.reading = replace(summarizer.reading, k=k, max_words=max_words)
        save_summarizer(summarizer, folder)
        return {"k": k, "max_words": max_words, "sentences_cut": summarizer.texts_cut}

    def best_lead(self) -> Lead:
        """With every length that a model may choose from, so that none of a model's gain is only its length."""
        rankings = Lead(self.settings.language).rankings(self.dev.sentences)
        quality = self._quality_by_length(rankings, None, None)
        quality |= self._quality_by_length(rankings, self.settings.k, self.settings.max_words or 0)
        return Lead(self.settings.language, *max(quality, key=quality.__getitem__))

    def _quality_by_length(
        self, rankings: Sequence[Ranking], k: int | None, max_words: int | None
    ) -> dict[tuple[int, int], float]:
        usual = np.median([reference.unigrams.total() for reference in self.train.references])
        limits = [0, *(round(usual * each) for each in CANDIDATE_LENGTHS)] if max_words is None else [max_words]
        rules = product([k] if k else CANDIDATE_KS, limits)
        return {rule: self.dev.quality([each.select(*rule) for each in rankings]) for rule in rules}


class PassageReading(Summarization):
    def __init__(self, train: Pairs, dev: Pairs, settings: SummarizeSettings) -> None:
        self.documents = [first for [first] in train.passages(train.sentences, windows=1)]
        self.dev_windows = dev.passages(dev.sentences)
        super().__init__(train, dev, settings, np.array([len(passage.ids) for passage in self.documents]))

    def dev_rankings(self) -> list[Ranking]:
        scored = zip(self.dev.sentences, self.dev.summarizer.scores(self.dev_windows), strict=True)
        return [Ranking(*each, self.dev.summarizer.reading) for each in scored]

    def save(self, folder: Path) -> Metrics:
        longer = sum(len(each) > self.settings.window for each in self.train.sentences)
        return super().save(folder) | {"train_documents_beyond_window": longer}


class SentenceLabelling(PassageReading):
    """Learns whether the oracle takes a sentence and, as a denser signal, the ROUGE that it scores alone."""

    def __init__(self, train: Pairs, dev: Pairs, settings: SummarizeSettings) -> None:
        super().__init__(train, dev, settings)
        self.targets = []
        for reference, words, length in zip(train.references, train.words, self.lengths, strict=True):
            rouge1, rouge2 = np.array([reference.rouge([sentence]) for sentence in words[:length]]).T
            # Weighted so that the two count about equally, and the result is of the order of a logit.
            gain = 4 * rouge1 + 12 * rouge2
            labels = np.isin(np.arange(length), reference.oracle(words[:length]))
            self.targets.append(torch.tensor(np.stack([labels, gain], axis=1), dtype=torch.float32))

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        logits, gains = network([self.documents[row] for row in rows], keys=rows).float().T
        labels, true_gains = torch.cat([self.targets[row] for row in rows]).to(logits.device).T
        losses = F.binary_cross_entropy_with_logits(logits, labels, reduction="none") + (gains - true_gains) ** 2
        return torch.stack([part.mean() for part in losses.split(self.lengths[rows].tolist())])


class PairMatching(PassageReading):
    """Learns to tell a document's summary from that of a similar document, drawn afresh each epoch."""

    def __init__(self, train: Pairs, dev: Pairs, settings: SummarizeSettings) -> None:
        super().__init__(train, dev, settings)
        self.summaries, self.wrong = train.summary_passages(), train.wrong_summaries()

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        wrong = self.wrong[rows, below(self.wrong.shape[1], self.settings.seed, epoch, rows)]
        candidates = ([self.summaries[row] for row in each] for each in (rows, wrong))
        logits = network([self.documents[row] for row in rows], *candidates, keys=rows).float()
        if self.settings.method == "siamese":
            return F.softplus(logits[:, 1] - logits[:, 0])
        targets = logits.new_tensor([0.9, 0.1] if self.settings.method == "shte" else [1.0, 0.0])
        return F.binary_cross_entropy_with_logits(logits, targets.expand_as(logits), reduction="none").mean(dim=1)

    def save(self, folder: Path) -> Metrics:
        return super().save(folder) | {"pair_accuracy": self.pair_accuracy()}

    @torch.no_grad()
    def pair_accuracy(self) -> float:
        """How often, on dev, the true summary outscores that of a similar document. Chance is 50."""
        summarizer, summaries, neighbours = (
            self.dev.summarizer.eval(),
            self.dev.summary_passages(),
            self.dev.wrong_summaries(),
        )
        every = np.arange(len(summaries))
        wrong, right = neighbours[every, below(neighbours.shape[1], every)], 0
        for rows in np.split(every, range(WINDOWS_AT_ONCE, len(every), WINDOWS_AT_ONCE)):
            candidates = ([summaries[row] for row in each] for each in (rows, wrong[rows]))
            logits = summarizer([self.dev_windows[row][0] for row in rows], *candidates)
            right += int((logits[:, 0] > logits[:, 1]).sum())
        return round(100 * right / len(every), 2)
