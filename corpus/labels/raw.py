"""The forms in which the readers hand over a label that has not been parsed yet."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

ONE_LABEL_HINT = (
    "Multi-label data needs task: multi-label, and annotators' votes need annotators; or keep one label a text"
)


class Votes(list):
    """Each annotator's label for one text."""


class LabelColumns(dict):
    """The cells of a label that is spread over several columns, by column name."""


def majority_vote(votes: Iterable[Hashable]) -> Any:
    """Return the most common vote, or None if there is a tie or no vote."""
    ranked = Counter(votes).most_common(2)
    if not ranked or (len(ranked) == 2 and ranked[0][1] == ranked[1][1]):
        return None
    return ranked[0][0]


def has_spans(label: Any) -> bool:
    """Return whether a label is a list with span annotations in it, at any depth."""
    return isinstance(label, list) and any(_is_span(item) or has_spans(item) for item in label)


def _is_span(item: Any) -> bool:
    """Return whether this is an object with a start offset, or a `[start, end, label]` triple."""
    if isinstance(item, dict):
        return "start" in item or "start_offset" in item
    if isinstance(item, list):
        return [str(part).removeprefix("-").isdecimal() for part in item] == [True, True, False]
    return False
