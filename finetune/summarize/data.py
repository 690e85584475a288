"""Summarization data: documents split into sentences, their references, the oracle, and the stored summaries."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from ...core.errors import UserError
from ...inference.summarizers.base import Summarizer
from ...modeling.packing import Integers
from ...scoring.overlap import words_of
from ..splits import Columns, rows_by_variant

MAX_ORACLE_SENTENCES = 3
HARD_NEGATIVES = 10
SEARCH_BLOCK = 2000  # neighbours are sought among this many documents at a time, which keeps the time linear


class Reference:
    """A reference summary with its n-grams counted once, because training scores many candidates against it."""

    def __init__(self, summary: str) -> None:
        words = words_of(summary)
        self.unigrams, self.bigrams = Counter(words), Counter(pairwise(words))

    def rouge(self, sentences: Iterable[Sequence[str]]) -> tuple[float, float]:
        """Return the ROUGE-1 and ROUGE-2 F1 of tokenized sentences, from 0 to 1."""
        words = [word for sentence in sentences for word in sentence]
        return _overlap_f1(self.unigrams, Counter(words)), _overlap_f1(self.bigrams, Counter(pairwise(words)))

    def oracle(self, sentences: Sequence[Sequence[str]], k: int | None = None) -> list[int]:
        """Return the greedy oracle: add the sentence that most raises ROUGE-1 plus ROUGE-2, while one does."""
        chosen, best = [], -1.0
        while len(chosen) < min(k or MAX_ORACLE_SENTENCES, len(sentences)):
            options = (sorted([*chosen, index]) for index in range(len(sentences)) if index not in chosen)
            scored = ((sum(self.rouge(sentences[index] for index in option)), option) for option in options)
            score, option = max(scored, key=lambda pair: pair[0])
            if score <= best:
                break
            chosen, best = option, score
        return chosen


def oracle_summary(sentences: list[str], reference: str, k: int | None = None) -> list[str]:
    return [sentences[index] for index in Reference(reference).oracle(list(map(words_of, sentences)), k)]


def _overlap_f1(reference: Counter, candidate: Counter) -> float:
    return 2 * (reference & candidate).total() / max(1, reference.total() + candidate.total())


class SummaryDataset:
    """The (document, summary) pairs of one split, without those that have no words on one side."""

    def __init__(self, split: Columns, summarizer: Summarizer) -> None:
        rows = zip(split["text"], map(summarizer.sentences, split["text"]), split["summary"], strict=True)
        usable = [row for row in rows if any(map(words_of, row[1])) and words_of(row[2])]
        if len(usable) < 2:
            raise UserError("Train and dev each need at least two documents with a summary.")
        self.texts, self.sentences, self.summaries = map(list, zip(*usable, strict=True))
        self.words = [[words_of(sentence) for sentence in sentences] for sentences in self.sentences]
        self.references = list(map(Reference, self.summaries))

    def selection_score(self, summaries: Sequence[list[str]]) -> float:
        """Return the geometric mean of ROUGE-1 and ROUGE-2, which weighs a relative gain in either alike."""
        rows = zip(self.references, summaries, strict=True)
        scores = [reference.rouge(map(words_of, summary)) for reference, summary in rows]
        return 100 * float(np.sqrt(np.mean(scores, axis=0).prod()))

    def hard_negatives(self) -> Integers:
        """Return, for each document, its nearest neighbours by TF-IDF that have a different summary.

        A random summary would be on another subject, and too easy to tell apart.
        """
        rows, nearest = np.arange(len(self.words)), []
        _, summary_ids = np.unique(self.summaries, return_inverse=True)
        for block in np.array_split(rows, -(-len(rows) // SEARCH_BLOCK)):
            bags = [list(chain.from_iterable(self.words[row])) or [""] for row in block]
            vectors = TfidfVectorizer(analyzer=list, sublinear_tf=True).fit_transform(bags)  # pyright: ignore[reportArgumentType]
            similarity = (vectors @ vectors.T).toarray()  # pyright: ignore[reportAttributeAccessIssue]
            similarity[summary_ids[block, None] == summary_ids[block]] = -1
            count = min(HARD_NEGATIVES, len(block) - 1)
            nearest.append(block[np.argsort(-similarity, axis=1, kind="stable")[:, :count]])
        return np.concatenate(nearest)


def write_predictions(chosen: list[list[str]], name: str, split: Columns, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for variant, rows in rows_by_variant(split).items():
        lines = (
            {"id": split["id"][row] or str(number), "sentences": chosen[row]} for number, row in enumerate(rows, 1)
        )
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        (folder / f"{name}.{variant}.jsonl").write_text(text, encoding="utf-8")


def read_predictions(name: str, split: Columns, folder: Path) -> list[list[str]]:
    """Return the stored summaries in the order of the split's rows."""
    summaries = {}
    for variant, rows in rows_by_variant(split).items():
        lines = (folder / f"{name}.{variant}.jsonl").read_bytes().splitlines()
        summaries |= {row: json.loads(line)["sentences"] for row, line in zip(rows, lines, strict=True)}
    return [summaries[row] for row in range(len(summaries))]
