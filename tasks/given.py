"""Labels as files give them, before a task has read them. The readers import this, so it needs no numpy."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

from ..core.errors import UserError

if TYPE_CHECKING:
    from .task import Labelled

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?%?")
ONE_LABEL = "Multi-label data needs task: multi-label, and annotators' votes need annotators; or keep one label a text"


class Votes(list):
    """Each annotator's label for one text."""


class Columns(dict):
    """The cells of the several columns that make up a label, by their names."""


def majority(votes: Iterable[Hashable]) -> Any:
    """None where they tie."""
    ranked = Counter(votes).most_common(2)
    return ranked[0][0] if ranked and (len(ranked) == 1 or ranked[0][1] > ranked[1][1]) else None


def is_marks(label: Any) -> bool:
    """Whether it marks stretches of the text, as objects or as `[start, end, label]`."""
    return isinstance(label, list) and any(
        (isinstance(each, dict) and not each.keys().isdisjoint({"start", "start_offset"}))
        or (isinstance(each, list) and is_marks(each))
        or (
            isinstance(each, list) and [str(part).removeprefix("-").isdecimal() for part in each] == [True, True, False]
        )
        for each in label
    )


def refuse_marks(record: "Labelled") -> None:
    if is_marks(record.label):
        raise UserError(f"{record.place}: the label marks parts of the text. For that, set task: tagging.")
