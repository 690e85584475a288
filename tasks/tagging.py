"""Each word has a tag: of the entity that it is in, or of its own, such as a part of speech."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from . import TAGGING, labels_in
from .classes import MOST_CLASSES
from .given import Votes, is_marks
from .marks import marks_in
from .task import Answer, Cell, Floats, Labelled, Task, by_label, f1_of, rarest_labels
from .words import UNIT, Bounds, Words

if TYPE_CHECKING:
    from torch import Tensor

OUTSIDE = "O"
IGNORED = -100  # the target of a token that is not judged
_PREFIXED = re.compile(r"([BIESLU])-(.+)")

Entity = tuple[int, int, str]  # its first word, the word after its last, and its type


class Word(TypedDict):
    start: int
    end: int
    tag: str  # in IOB2, unless each word stands alone


class Span(TypedDict):
    start: int
    end: int
    text: str
    label: str


@dataclass(frozen=True)
class Tagging(Task):
    by_word: bool = False  # each word stands alone, and none is outside

    name, field = TAGGING, "spans"

    @classmethod
    def of(cls, truths: Sequence[list[Word]]) -> Self:
        tags = {word["tag"] for truth in truths for word in truth}
        if tags != {OUTSIDE} and not any(map(_PREFIXED.fullmatch, tags)):
            return cls(sorted(tags), by_word=True)
        kinds = sorted(set(map(_type_of, tags - {OUTSIDE})))
        return cls([OUTSIDE, *(f"{prefix}-{kind}" for kind in kinds for prefix in "BI")])

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        labels = labels_in(config)
        return cls(labels, config.get("by_word", OUTSIDE not in labels and not any(map(_PREFIXED.fullmatch, labels))))

    def config(self) -> dict[str, Any]:
        return super().config() | {"by_word": self.by_word}

    @classmethod
    def read(cls, records: Sequence[Labelled], model: Task | None = None) -> None:
        tagged = [(record, _words_of(record)) for record in records if record.label not in (None, "") and record.text]
        counts = Counter(tag for _, words in tagged for _, tag in words)
        # Some sets of parts of speech have an O too, but not as their commonest tag.
        entities = any(map(_PREFIXED.fullmatch, counts)) or counts[OUTSIDE] == max(counts.values(), default=0)
        by_word = model.by_word if isinstance(model, Tagging) else not entities
        for record in records:
            record.label = None
        for record, words in tagged:
            tags = [tag for _, tag in words]
            tags = tags if by_word else _in_iob2(entities_in(tags), len(tags))
            record.label = [Word(start=at[0], end=at[1], tag=tag) for (at, _), tag in zip(words, tags, strict=True)]

    @classmethod
    def check(cls, splits: Mapping[str, Sequence[Labelled]]) -> None:
        tags = cls.of([record.label for record in splits["train"]]).labels
        if not 1 < len(tags) <= MOST_CLASSES:
            raise UserError(
                f"{splits['train'][0].file} has {len(tags):,} different tags, and it takes from 2 to {MOST_CLASSES:,}. "
                "Name the column of tags by its number under columns, or for whole texts set task: single-label."
            )
        super().check(splits)

    @staticmethod
    def names_in(truth: list[Word]) -> list[str]:
        """One for each entity."""
        return [_type_of(word["tag"]) for word in truth if word["tag"] != OUTSIDE and not word["tag"].startswith("I-")]

    @classmethod
    def strata(cls, truths: Sequence[list[Word]]) -> list[Hashable]:
        return rarest_labels(list(map(cls.names_in, truths)))

    @property
    def names(self) -> list[str]:
        return self.labels if self.by_word else sorted({_type_of(label) for label in self.labels if label != OUTSIDE})

    def targets(self, truths: Sequence[list[Word]]) -> NDArray:
        """They depend on the tokenizer; see `token_targets`."""
        return np.zeros(len(truths), np.int64)

    def token_targets(self, truth: list[Word], offsets: Sequence[Bounds]) -> list[int]:
        """A word's later tokens are inside its entity, so that stock pipelines group them however they aggregate."""
        numbers, ends = {label: at for at, label in enumerate(self.labels)}, [word["end"] for word in truth]
        owners = [bisect_right(ends, start) for start, _ in offsets]
        tags = (
            None if owner == len(truth) else re.sub("^B-", "I-" if owner == before else "B-", truth[owner]["tag"])
            for before, owner in pairwise([-1, *owners])
        )
        return [IGNORED if tag is None else numbers[tag] for tag in tags]

    def losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, targets, ignore_index=IGNORED, reduction="none")

    def guesses(
        self, learnt: Sequence[tuple[str, list[Word]]], asked: Sequence[tuple[str, list[Word] | None]]
    ) -> dict[str, list]:
        """The type that each word most often had, and the commonest of all, which is also a new word's."""
        seen, overall = defaultdict(Counter), Counter()
        for text, truth in learnt:
            for word in truth:
                for counts in (seen[text[word["start"] : word["end"]]], overall):
                    counts[_type_of(word["tag"])] += 1
        found = {"frequent_tag": [], "majority": []}
        for text, truth in asked:
            bounds = [(word["start"], word["end"]) for word in truth] if truth else _spaced(text)
            tags = [seen.get(text[start:end], overall).most_common(1)[0][0] for start, end in bounds]
            found["frequent_tag"].append(self._spans(text, bounds, tags))
            found["majority"].append(self._spans(text, bounds, [overall.most_common(1)[0][0]] * len(bounds)))
        return found

    def answers(self, logits: Sequence[Words]) -> list[Answer]:
        return [
            {"spans": self._spans(text, bounds, [self.labels[at] for at in rows.argmax(axis=1)])}
            for text, bounds, rows in logits
        ]

    def blank(self, texts: Sequence[str]) -> list[Words]:
        return [Words(text, [], np.zeros((0, 1))) for text in texts]

    def _spans(self, text: str, bounds: list[Bounds], tags: list[str]) -> list[Span]:
        if self.by_word:  # only the parts of `EE.UU.` or `:D` join
            joined = [False, *(before[1] == after[0] for before, after in pairwise(bounds))]
            tags = [f"{'I' if touches else 'B'}-{tag}" for touches, tag in zip(joined, tags, strict=False)]
        edges = ((bounds[first][0], bounds[end - 1][1], kind) for first, end, kind in entities_in(tags))
        return [Span(start=start, end=end, text=text[start:end], label=kind) for start, end, kind in edges]

    def cells(self, answer: Answer) -> list[Cell]:
        return [_in_a_cell(answer["spans"])]

    @property
    def metric(self) -> str:
        return "accuracy" if self.by_word else super().metric

    def tallies(self, predictions: Sequence[list[Span]], truths: Sequence[list[Word]]) -> Floats:
        numbers = {name: at for at, name in enumerate(self.names)}
        counts, words = np.zeros((len(truths), 3, len(numbers))), np.zeros((len(truths), 2))
        for row, (spans, truth) in enumerate(zip(predictions, truths, strict=True)):
            actual, claimed = self._entities(truth), self._on_words(spans, truth)
            for kind, entities in enumerate((set(actual) & set(claimed), actual, claimed)):
                for *_, name in entities:
                    counts[row, kind, numbers[name]] += 1
            sides = zip(_in_iob2(actual, len(truth)), _in_iob2(claimed, len(truth)), strict=True)
            words[row] = sum(one == other for one, other in sides), len(truth)
        return np.column_stack([counts.reshape(len(truths), -1), words])

    def metrics(self, sums: Floats) -> dict[str, Floats]:
        counts = np.split(sums[..., :-2], 3, axis=-1)
        return {
            **{f"entity_{name}": each for name, each in f1_of(*(each.sum(axis=-1) for each in counts)).items()},
            "accuracy": 100 * sums[..., -2] / np.maximum(1, sums[..., -1]),
            **by_label(self.names, *counts),
        }

    def shown(self, text: str, truth: list[Word], predicted: list[Span]) -> tuple[str, str, float]:
        """Only what they differ in."""
        actual, claimed = set(self._entities(truth)), set(self._on_words(predicted, truth))
        missed, false = (
            "; ".join(
                f"{text[truth[first]['start'] : truth[end - 1]['end']]} [{kind}]" for first, end, kind in sorted(each)
            )
            for each in (actual - claimed, claimed - actual)
        )
        return missed or "–", false or "–", len(actual ^ claimed)

    def _entities(self, truth: list[Word]) -> list[Entity]:
        return entities_in([f"B-{word['tag']}" if self.by_word else word["tag"] for word in truth])

    def _on_words(self, spans: list[Span], truth: list[Word]) -> list[Entity]:
        """The spans as entities of the file's own words. A word goes to the span that covers most of it."""
        ends, tags, before = [span["end"] for span in spans], [], None
        for word in truth:
            overlaps, at = {}, bisect_right(ends, word["start"])
            while at < len(spans) and spans[at]["start"] < word["end"]:
                overlaps[at] = min(ends[at], word["end"]) - max(spans[at]["start"], word["start"])
                at += 1
            owner = max(overlaps, key=overlaps.__getitem__, default=None)
            prefix = "I" if owner == before and not self.by_word else "B"
            tags.append(OUTSIDE if owner is None else f"{prefix}-{spans[owner]['label']}")
            before = owner
        return entities_in(tags)


def entities_in(tags: Iterable[str]) -> list[Entity]:
    """As conlleval and seqeval read them: an `I-` that continues nothing begins an entity. A bare type is an `I-`."""
    entities, is_open = list[Entity](), False
    for at, tag in enumerate(tags):
        prefix, kind = match.groups() if (match := _PREFIXED.fullmatch(tag)) else ("I", tag)
        if tag != OUTSIDE:
            continues = is_open and prefix in "IEL" and entities[-1][2] == kind
            entities.append((entities.pop()[0] if continues else at, at + 1, kind))
        is_open = tag != OUTSIDE and prefix in "BI"
    return entities


def _in_a_cell(spans: list[Span]) -> str:
    return "; ".join(
        f"{' '.join(each['text'].split())} [{each['label']} {each['start']}-{each['end']}]" for each in spans
    )


def _in_iob2(entities: list[Entity], words: int) -> list[str]:
    tags = [OUTSIDE] * words
    for first, end, kind in entities:
        tags[first:end] = [f"B-{kind}", *[f"I-{kind}"] * (end - first - 1)]
    return tags


def _type_of(tag: str) -> str:
    return match[2] if (match := _PREFIXED.fullmatch(tag)) else tag


def _spaced(text: str) -> list[Bounds]:
    return [match.span() for match in re.finditer(r"[^ \t\r\n]+", text)]


def _words_of(record: Labelled) -> list[tuple[Bounds, str]]:
    """From a tag for each word between spaces, or from marked stretches."""
    text, given = record.text or "", record.label
    if isinstance(given, Votes):  # Label Studio lists each mark as an answer
        given = [mark for each in given for mark in (each if isinstance(each, list) else [each])]
    if given == [] or is_marks(given):
        return _marked_words(record, given)
    tags, bounds = given.split() if isinstance(given, str) else list(given), _spaced(text)
    if len(tags) != len(bounds) or not all(tag and isinstance(tag, str) for tag in tags):
        raise UserError(
            f"{record.place}: the text has {len(bounds)} words, and its label is not a tag for each. Give a CoNLL "
            "file, or for labels of whole texts set task: single-label, task: multi-label or task: regression."
        )
    return list(zip(bounds, tags, strict=True))


def _marked_words(record: Labelled, given: list[Any]) -> list[tuple[Bounds, str]]:
    text, words, done = record.text or "", [], 0

    def units(start: int, end: int) -> list[Bounds]:
        return [match.span() for match in UNIT.finditer(text, start, end)]

    for start, end, kind in marks_in(record, given):
        if start < done:
            raise UserError(f"{record.place}: the span {start} to {end} overlaps another. Keep one of the two.")
        words += [(bounds, OUTSIDE) for bounds in units(done, start)]
        words += [(bounds, f"{'I' if at else 'B'}-{kind}") for at, bounds in enumerate(units(start, end))]
        done = end
    return words + [(bounds, OUTSIDE) for bounds in units(done, len(text))]
