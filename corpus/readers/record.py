"""The records and broken lines that every reader yields, and the forms that a label has before it is parsed."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import multimode
from typing import Any


@dataclass(slots=True)
class Row:
    line: int
    file: str = field(default="", kw_only=True)  # set by `read_rows`; may name a member of an archive

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"


@dataclass(slots=True)
class Record(Row):
    """One text with its fields. A field is None if the file lacks it or the layout does not want it."""

    id: str | None = None
    text: str | None = None  # None in a file of labels
    label: Any = None  # a class name; if the layout has a task, the raw label until `corpus.labels` parses it
    reply_to: str | None = None
    summary: str | None = None
    context: str | None = None  # a second text, such as a topic or the parent tweet
    group: str | None = None  # any column to count or to cross-validate by
    round: str | None = None  # the round of active learning in which `suggest` chose the row
    annotated: bool | None = None  # None unless the row has the column that `columns` names for it
    annotator: str | None = None  # who gave the label, where each annotator has a row; it is never stored
    variant: str = ""  # set by the dataset stage, from the key that its file is listed under
    votes: list[Any] | None = None  # each annotator's label, once the label has been parsed
    # A corpus filters by these four. They are read only on request, as the source spells them, and never stored.
    language: str | None = None
    author: str | None = None
    date: str | None = None
    retweet: str | None = None
    parent: "Record | None" = None  # the tweet replied to, where the source sends it along
    cells: Mapping[str, Any] | None = None  # every column as it stands, if the layout keeps them


@dataclass(slots=True)
class BrokenLine(Row):
    """A line that could not be read. The caller decides whether that is fatal."""

    reason: str
    cells: list[str] = field(default_factory=list)  # in a table, the row split at each delimiter


class Unreadable(Exception):
    """A value cannot be read. The message is the reason of the broken line that its row becomes."""


Rows = Iterable[Record | BrokenLine]


def texts_of(records: Iterable[Record]) -> list[str]:
    return [record.text or "" for record in records]


def normalize_author(written: str | None) -> str | None:
    """Return a name that is the same for `@Ana` and `ana`."""
    return (written or "").lstrip("@").casefold() or None


class Votes(list):
    """Each annotator's label for one text."""


class LabelColumns(dict):
    """The cells of a label that is spread over several columns, by column name."""


class Tags(list):
    """A tag for each word. The words are those between spaces, unless their offsets are given."""

    def __init__(self, tags: Iterable[Any] = (), offsets: Sequence[tuple[int, int]] = ()) -> None:
        super().__init__(tags)
        self.offsets = offsets


def majority_vote(votes: Iterable[Hashable]) -> Any:
    """Return the most common vote, or None if there is a tie or no vote."""
    modes = multimode(votes)
    return modes[0] if len(modes) == 1 else None


def unwrap(vote: Any) -> Any:
    """Return the only item of a list of one, which is how annotation tools store a single choice, or None of none."""
    return next(iter(vote), None) if isinstance(vote, list) and len(vote) < 2 else vote


def has_spans(label: Any) -> bool:
    """Return whether a label is a list with span annotations in it, at any depth."""
    return isinstance(label, list) and any(is_span(item) or has_spans(item) for item in label)


def is_span(item: Any) -> bool:
    """Return whether this is an object with a start offset, or a list `[start, end, label]` that may add its text."""
    if isinstance(item, dict):
        return "start" in item or "start_offset" in item
    if isinstance(item, list) and len(item) in (3, 4):
        numbers = [isinstance(part, int | str) and str(part).removeprefix("-").isdecimal() for part in item[:3]]
        return numbers == [True, True, False]
    return False
