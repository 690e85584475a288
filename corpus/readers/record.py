"""The records and broken lines that every reader yields, and how a record is built from a file's values."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from statistics import multimode
from typing import Any

from . import limits
from .heuristics.repairs import fix_surrogates
from .layout import ONE_LABEL_HINT, FileLayout, normalize_name
from .source import Source

_ROUNDED_ID = re.compile(r"\d[.,]\d+[eE]\+\d+")
_FLOAT_INTEGER = re.compile(r"-?\d+\.0")  # pandas writes integers so in a column with a missing value
_SINGLETON_LIST = re.compile(r"""\[(['"])([^'"]*)\1\]""")
_NOT_ANNOTATED = frozenset({"", "0", "0.0", "false", "no", "null", "na", "nan", "none"})
_REPAIRED_FIELDS = frozenset({"text", "long_text", "summary", "context", "label"})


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


Rows = Iterable[Record | BrokenLine]


def texts_of(records: Iterable[Record]) -> list[str]:
    return [record.text or "" for record in records]


class Votes(list):
    """Each annotator's label for one text."""


class LabelColumns(dict):
    """The cells of a label that is spread over several columns, by column name."""


def majority_vote(votes: Iterable[Hashable]) -> Any:
    """Return the most common vote, or None if there is a tie or no vote."""
    modes = multimode(votes)
    return modes[0] if len(modes) == 1 else None


def unwrap(vote: Any) -> Any:
    """Return the only item of a list of one, which is how annotation tools store a single choice."""
    return vote[0] if isinstance(vote, list) and len(vote) == 1 else vote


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


def combine_label_cells(cells: dict[str, Any], layout: FileLayout) -> Any:
    """Return the raw label that several columns make up: multi-label flags, or annotators' votes."""
    if not layout.annotators:
        spelt = {normalize_name(name): name for name in layout.label_columns}
        names = (name if name in layout.label_columns else spelt.get(normalize_name(name), name) for name in cells)
        return LabelColumns(zip(names, cells.values(), strict=True))
    return Votes(vote for cell in cells.values() for vote in (_split_votes(cell) if len(cells) == 1 else [cell]))


def _split_votes(cell: Any) -> list[Any]:
    if isinstance(cell, str):
        return [vote.strip(" '\"") for vote in re.split("[;|]" if re.search("[;|]", cell) else ",", cell.strip(" []"))]
    return cell if isinstance(cell, list) else [cell]


def build_record(line: int, values: Mapping[str, Any], source: Source | None = None) -> Record | BrokenLine:
    """Return the record with these values, keyed by field. Given a source, its texts are repaired."""
    fields: dict[str, Any] = {}
    annotated = "annotated" not in values or str(values["annotated"]).strip().lower() not in _NOT_ANNOTATED
    for name, value in values.items():
        if name == "annotated":
            fields[name] = annotated
            continue
        if name == "label" and source and source.layout.task:
            if _is_too_deep(value):
                return BrokenLine(line, limits.TOO_DEEP)
            fields[name] = _raw_label(value, source) if annotated else None
            continue
        if type(value) is not str:
            value = _as_text(name, _single_label(value, source) if name == "label" else value)
            if value is None:
                advice = f". {ONE_LABEL_HINT}" if name == "label" else ""
                return BrokenLine(line, f"the {name} is not a single value{advice}")
        if source and name == "text" and source.layout.verbatim:
            cell = value.rstrip()
        else:
            cell = source.repair(value).strip() if source and name in _REPAIRED_FIELDS else value.strip()
        if not cell.isascii():
            cell = fix_surrogates(cell)
        if name in ("id", "reply_to", "label") and not cell.isdecimal():
            if name != "label" and _ROUNDED_ID.fullmatch(cell):
                remedy = f"export that column as text, or leave it out with an empty `{name}` under columns"
                return BrokenLine(line, f"the id {cell} was rounded, as spreadsheets do; {remedy}")
            if _FLOAT_INTEGER.fullmatch(cell):
                cell = cell.removesuffix(".0")
            elif name == "reply_to" and cell.startswith(("[", "@")):  # twint lists the users replied to there
                cell = ""
            elif only := _SINGLETON_LIST.fullmatch(cell):
                cell = only[2]
        fields[name] = cell if name == "text" else cell or None
    if whole := fields.pop("long_text", None):
        fields["text"] = whole
    if (label := fields.get("label")) and isinstance(label, str):
        fields["label"] = None if label == "?" else unicodedata.normalize("NFC", label)
    return Record(line, **fields)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING + 1):
        nested = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if not (level := [inner for each in nested for inner in each]):
            return False
    return True


def _raw_label(value: Any, source: Source) -> Any:
    """Return a label with its strings tidied. An empty cell is kept, since it may mean that no label applies."""
    if isinstance(value, dict):
        quoted = {"text": value["text"]} if source.layout.verbatim and "text" in value else {}  # a span's text
        return type(value)({key: _raw_label(each, source) for key, each in value.items()} | quoted)
    if isinstance(value, list):
        return type(value)(_raw_label(each, source) for each in value)
    if value is None:
        return None
    cell = unicodedata.normalize("NFC", fix_surrogates(source.repair(_as_text("label", value) or "").strip()))
    if only := _SINGLETON_LIST.fullmatch(cell):
        return only[2]
    return cell.removesuffix(".0") if _FLOAT_INTEGER.fullmatch(cell) else cell


def _single_label(labels: Any, source: Source | None) -> Any:
    """Reduce a list to one label if it has only one, or holds votes. Return any other value as it is.

    A list that repeats a label holds votes, because a set of labels would not repeat one.
    """
    if not isinstance(labels, list):
        return labels
    votes: list[Any] = list(map(unwrap, labels))
    if any(isinstance(each, list | dict) for each in votes):
        return labels
    cast = [each for each in votes if each is not None]
    if len(votes) > 1:
        flags = {*votes} == {0, 1}  # a multi-hot vector
        if not isinstance(labels, Votes) and (flags or len(set(cast)) == len(votes)):
            return labels
        if source:
            source.warn_once("a text has several annotators' labels. The majority's is read, and none if they tie")
    return majority_vote(cast)


def _as_text(name: str, value: Any) -> str | None:
    """Return a field's value as a string, or None if the field needs a single value and this is not one."""
    if not isinstance(value, list | dict):
        return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value)
    if name in ("text", "summary") and isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n".join(value)  # already split into sentences
    return None if name in ("id", "text", "summary", "label") else ""


def normalize_author(written: str | None) -> str | None:
    """Return a name that is the same for `@Ana` and `ana`."""
    return (written or "").lstrip("@").casefold() or None
