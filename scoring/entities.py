"""Tag schemes, and the entity-level metrics of sequence tagging."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .metrics import TAGGING_METRICS
from .scorers import Scorer

OUTSIDE = "O"
IGNORE_INDEX = -100  # The label id of a token that is left out of the loss and the metrics.
_PREFIXED = re.compile(r"([BIESLU])-(.+)")


class Entity(NamedTuple):
    start: int  # The index of its first word.
    end: int  # The index after its last word.
    label: str


def has_prefix(tag: str) -> bool:
    """Return whether a tag has a prefix of the IOB, IOBES or BILOU schemes."""
    return bool(_PREFIXED.fullmatch(tag))


def entity_type(tag: str) -> str:
    return match[2] if (match := _PREFIXED.fullmatch(tag)) else tag


def are_entity_tags(tags: Iterable[str]) -> bool:
    """Return whether the tags of a data set mark entities, as opposed to classifying each word."""
    counts = Counter(tags)
    # Some sets of parts of speech have an O too, but it is not their most common tag.
    return any(map(has_prefix, counts)) or counts[OUTSIDE] == max(counts.values(), default=0)


def entities_in(tags: Iterable[str]) -> list[Entity]:
    """Decode tags as conlleval does: an `I-` that continues nothing begins an entity. A bare type counts as `I-`."""
    entities: list[Entity] = []
    is_open = False
    for index, tag in enumerate(tags):
        prefix, label = match.groups() if (match := _PREFIXED.fullmatch(tag)) else ("I", tag)
        if tag != OUTSIDE:
            continues = is_open and prefix in "IEL" and entities[-1].label == label
            entities.append(Entity(entities.pop().start if continues else index, index + 1, label))
        is_open = tag != OUTSIDE and prefix in "BI"
    return entities


def to_iob2(entities: Iterable[Entity], words: int) -> list[str]:
    tags = [OUTSIDE] * words
    for start, end, label in entities:
        tags[start:end] = [f"B-{label}"] + [f"I-{label}"] * (end - start - 1)
    return tags


class EntityScorer(Scorer):
    """Scores a list of tags for each row. An entity is correct only if its type and both its ends are."""

    main_metrics = TAGGING_METRICS

    def to_tags(self, prediction: Any, reference: Any) -> tuple[Sequence[str], Sequence[str]]:
        """Return a row's predicted and gold tags. A subclass overrides this to score another form."""
        return prediction, reference

    def row_statistics(self, predictions: Sequence[Any], references: Sequence[Any]) -> NDArray:
        ids = {label: index for index, label in enumerate(self.labels)}
        entity_counts, word_counts = np.zeros((len(references), 3, len(ids))), np.zeros((len(references), 2))
        for row, pair in enumerate(zip(predictions, references, strict=True)):
            predicted_tags, gold_tags = self.to_tags(*pair)
            predicted, gold, words = set(entities_in(predicted_tags)), set(entities_in(gold_tags)), len(gold_tags)
            for block, entities in enumerate((predicted & gold, gold, predicted)):
                for entity in entities:
                    entity_counts[row, block, ids[entity.label]] += 1
            correct = sum(a == b for a, b in zip(to_iob2(predicted, words), to_iob2(gold, words), strict=True))
            word_counts[row] = correct, words
        return np.column_stack([entity_counts.reshape(len(references), -1), word_counts])

    def metrics(self, sums: NDArray) -> dict[str, NDArray]:
        micro, correct, words = self.class_counts(sums).pooled().scores(), sums[..., -2], sums[..., -1]
        accuracy = 100 * correct / np.maximum(1, words)
        return {f"entity_{kind}": score for kind, score in micro.items()} | {"accuracy": accuracy}
