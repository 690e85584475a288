"""Token classification: each word has a tag, either of the entity it is in or of its own, such as a part of speech."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..scoring.entities import IGNORE_INDEX, OUTSIDE, Entity, EntityScorer, entities_in, entity_type, has_prefix
from . import TAGGING, labels_in
from .task import Answer, LabelledTexts, PredictionError, Task
from .words import Offsets, WordLogits, whitespace_words

if TYPE_CHECKING:
    from torch import Tensor


class Word(TypedDict):
    """A word of a gold label, with its character offsets."""

    start: int
    end: int
    tag: str  # In IOB2, unless the task is `by_word`.


class Span(TypedDict):
    """A predicted entity, with its character offsets."""

    start: int
    end: int
    text: str
    label: str


@dataclass(frozen=True)
class Tagging(Task):
    by_word: bool = False  # Whether each word has a class of its own, as opposed to being inside or outside an entity.

    name = TAGGING
    field = "spans"

    @classmethod
    def from_references(cls, references: Sequence[list[Word]]) -> Self:
        tags = {word["tag"] for words in references for word in words}
        if tags != {OUTSIDE} and not any(map(has_prefix, tags)):
            return cls(sorted(tags), by_word=True)
        types = sorted(set(map(entity_type, tags - {OUTSIDE})))
        return cls([OUTSIDE, *(f"{prefix}-{name}" for name in types for prefix in "BI")])

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        labels = labels_in(config)
        return cls(labels, config.get("by_word", OUTSIDE not in labels and not any(map(has_prefix, labels))))

    def config(self) -> dict[str, Any]:
        return super().config() | {"by_word": self.by_word}

    @property
    def names(self) -> list[str]:
        return self.labels if self.by_word else sorted({entity_type(tag) for tag in self.labels if tag != OUTSIDE})

    @staticmethod
    def names_in(reference: list[Word]) -> list[str]:
        """Return the type of each entity."""
        tags = (word["tag"] for word in reference)
        return [entity_type(tag) for tag in tags if tag != OUTSIDE and not tag.startswith("I-")]

    def targets(self, references: Sequence[list[Word]]) -> NDArray:
        """Return placeholders. The real targets depend on the tokenizer, and come from `token_targets`."""
        return np.zeros(len(references), np.int64)

    def token_targets(self, reference: list[Word], offsets: Sequence[Offsets]) -> list[int]:
        """Align the tags of words with the tokens at `offsets`.

        A word's later tokens get `I-` tags, so that stock pipelines group them under any aggregation strategy.
        """
        ids, ends = {tag: index for index, tag in enumerate(self.labels)}, [word["end"] for word in reference]
        word_ids, targets = [bisect_right(ends, start) for start, _ in offsets], []
        for previous, word_id in pairwise([-1, *word_ids]):
            if word_id == len(reference):
                targets.append(IGNORE_INDEX)
            else:
                tag = reference[word_id]["tag"]
                targets.append(ids[re.sub("^B-", "I-", tag) if word_id == previous else tag])
        return targets

    def losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, targets, ignore_index=IGNORE_INDEX, reduction="none")

    def decode(self, logits: Sequence[WordLogits]) -> list[Answer]:
        return [
            {"spans": self._spans(text, offsets, [self.labels[index] for index in rows.argmax(axis=1)])}
            for text, offsets, rows in logits
        ]

    def spans_of(self, text: str, reference: list[Word]) -> list[Span]:
        """Return a gold label in the form of a prediction."""
        offsets = [(word["start"], word["end"]) for word in reference]
        return self._spans(text, offsets, [word["tag"] for word in reference])

    def _spans(self, text: str, offsets: list[Offsets], tags: list[str]) -> list[Span]:
        if self.by_word:  # Only words that touch form one span, such as the parts of `EE.UU.` or `:D`.
            touching = [False, *(before[1] == after[0] for before, after in pairwise(offsets))]
            tags = [f"{'I' if touches else 'B'}-{tag}" for touches, tag in zip(touching, tags, strict=False)]
        spans = ((offsets[first][0], offsets[end - 1][1], label) for first, end, label in entities_in(tags))
        return [Span(start=start, end=end, text=text[start:end], label=label) for start, end, label in spans]

    @property
    def scorer(self) -> "SpanScorer":
        return SpanScorer(self.names, self.by_word)

    @property
    def metric(self) -> str:
        return "accuracy" if self.by_word else super().metric

    def require_metric(self, metric: str, references: Sequence[list[Word]]) -> None:
        self.scorer.score(metric, [[]], [[]])

    def agreement(self, first: Sequence[list[Span]], second: Sequence[list[Span]]) -> float:
        """Return the F1 of one model's spans against the other's."""
        one, other = (
            {(row, *span.values()) for row, spans in enumerate(side) for span in spans} for side in (first, second)
        )
        return 2 * len(one & other) / (len(one) + len(other)) if one or other else 1.0

    def dummy_baselines(self, train: LabelledTexts, test: LabelledTexts) -> dict[str, list]:
        """Tag each word with its most frequent type in `train`, or tag every word with the most frequent of all."""
        by_form, overall = defaultdict(Counter), Counter()
        for text, words in train:
            for word in words:
                by_form[text[word["start"] : word["end"]]][entity_type(word["tag"])] += 1
                overall[entity_type(word["tag"])] += 1
        baselines = {"frequent_tag": [], "majority": []}
        for text, words in test:
            offsets = [(word["start"], word["end"]) for word in words] if words else whitespace_words(text)
            tags = [by_form.get(text[start:end], overall).most_common(1)[0][0] for start, end in offsets]
            baselines["frequent_tag"].append(self._spans(text, offsets, tags))
            baselines["majority"].append(self._spans(text, offsets, [overall.most_common(1)[0][0]] * len(offsets)))
        return baselines

    def describe_error(self, text: str, reference: list[Word], prediction: list[Span]) -> PredictionError:
        """Describe only the missed and the spurious entities."""

        def describe(entities: set[Entity]) -> str:
            return "; ".join(
                f"{text[reference[first]['start'] : reference[end - 1]['end']]} [{label}]"
                for first, end, label in sorted(entities)
            )

        predicted, gold = (set(entities_in(tags)) for tags in self.scorer.to_tags(prediction, reference))
        missed, spurious = gold - predicted, predicted - gold
        return PredictionError(describe(missed) or "–", describe(spurious) or "–", len(missed) + len(spurious))


@dataclass(frozen=True)
class SpanScorer(EntityScorer):
    """Scores predicted spans on the words of the gold label, which the model may have split differently."""

    by_word: bool = False

    def to_tags(self, prediction: list[Span], reference: list[Word]) -> tuple[list[str], list[str]]:
        """Give each word the label of the span that covers most of it."""
        ends, tags, previous = [span["end"] for span in prediction], [], None
        for word in reference:
            overlaps, index = {}, bisect_right(ends, word["start"])
            while index < len(prediction) and prediction[index]["start"] < word["end"]:
                overlaps[index] = min(ends[index], word["end"]) - max(prediction[index]["start"], word["start"])
                index += 1
            best = max(overlaps, key=overlaps.__getitem__, default=None)
            prefix = "I" if best == previous and not self.by_word else "B"
            tags.append(OUTSIDE if best is None else f"{prefix}-{prediction[best]['label']}")
            previous = best
        return tags, [f"B-{word['tag']}" if self.by_word else word["tag"] for word in reference]
