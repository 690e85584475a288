"""What every reader yields."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...tasks.given import ONE_LABEL, Columns, Votes, majority
from . import limits
from .layout import Layout, plain
from .source import Source

_ROUNDED_ID = re.compile(r"\d[.,]\d+[eE]\+\d+")
_WHOLE_WITH_POINT = re.compile(r"-?\d+\.0")  # pandas writes a column of integers so once it has a gap
_WRITTEN_LIST_OF_ONE = re.compile(r"""\[(['"])([^'"]*)\1\]""")
_NOT_ANNOTATED = frozenset({"", "0", "0.0", "false", "no", "null", "na", "nan", "none"})
_PROSE = frozenset({"text", "long_text", "summary", "context", "label"})


@dataclass(slots=True)
class Row:
    line: int
    file: str = field(default="", kw_only=True)  # set by `read_rows`; may name a member of an archive

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"


@dataclass(slots=True)
class Record(Row):
    id: str | None = None
    text: str | None = None  # None in a file of labels
    label: Any = None  # a name; or with a task, whatever the file holds until that has read it
    reply_to: str | None = None
    summary: str | None = None
    context: str | None = None  # a second text, such as a topic or the parent tweet
    group: str | None = None  # any column to count or to cross-validate by
    round: str | None = None  # of `suggest`, if that chose the row
    votes: list[Any] | None = None  # each annotator's label, once a task has read them
    # What a corpus filters by, as the source spells it. Read only on request, and never stored.
    language: str | None = None
    author: str | None = None
    date: str | None = None
    retweet: str | None = None
    parent: "Record | None" = None  # the tweet replied to, where the source sends it along
    cells: Mapping[str, Any] | None = None  # every column as it stands, if the layout keeps them


@dataclass(slots=True)
class Broken(Row):
    """A line that could not be read. Whoever reads the file decides whether that is fatal."""

    reason: str
    cells: list[str] = field(default_factory=list)  # of a table's row, as far as they can be told apart


Rows = Iterable[Record | Broken]


def label_from(cells: dict[str, Any], layout: Layout) -> Any:
    """From the columns that make it up."""
    if not layout.annotators:
        spelt = {plain(name): name for name in layout.label_columns}
        return Columns(
            {
                name if name in layout.label_columns else spelt.get(plain(name), name): cell
                for name, cell in cells.items()
            }
        )
    return Votes(vote for cell in cells.values() for vote in (_listed(cell) if len(cells) == 1 else [cell]))


def _listed(cell: Any) -> list[Any]:
    """The votes in one cell."""
    if isinstance(cell, str):
        return [vote.strip(" '\"") for vote in re.split("[;|]" if re.search("[;|]", cell) else ",", cell.strip(" []"))]
    return cell if isinstance(cell, list) else [cell]


def record_from(line: int, values: Mapping[str, Any], source: Source | None = None) -> Record | Broken:
    """A record from values keyed by field, with its texts repaired as `source` needs."""
    fields: dict[str, Any] = {}
    for name, value in values.items():
        if name == "annotated":
            continue
        if name == "label" and source and source.layout.task:
            if _is_too_deep(value):
                return Broken(line, limits.TOO_DEEP)
            annotated = str(values.get("annotated", True)).strip().lower() not in _NOT_ANNOTATED
            fields[name] = _as_given(value, source) if annotated else None
            continue
        if type(value) is not str:
            value = _as_text(name, _agreed(value, source) if name == "label" else value)
            if value is None:
                advice = f". {ONE_LABEL}" if name == "label" else ""
                return Broken(line, f"the {name} is not a single value{advice}")
        if source and name == "text" and source.layout.verbatim:
            cell = value.rstrip()
        else:
            cell = source.repaired(value).strip() if source and name in _PROSE else value.strip()
        if not cell.isascii():
            cell = _whole_characters(cell)
        if name in ("id", "reply_to", "label") and not cell.isdecimal():
            if name != "label" and _ROUNDED_ID.fullmatch(cell):
                remedy = f"export that column as text, or leave it out with an empty `{name}` under columns"
                return Broken(line, f"the id {cell} was rounded, as spreadsheets do; {remedy}")
            if _WHOLE_WITH_POINT.fullmatch(cell):
                cell = cell.removesuffix(".0")
            elif name == "reply_to" and cell.startswith(("[", "@")):  # twint lists the users replied to there
                cell = ""
            elif only := _WRITTEN_LIST_OF_ONE.fullmatch(cell):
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


def _as_given(value: Any, source: Source) -> Any:
    """With every name tidied. An empty cell stays apart from a missing one, since it may mean that no label applies."""
    if isinstance(value, dict):
        quoted = {"text": value["text"]} if source.layout.verbatim and "text" in value else {}  # a span's own words
        return type(value)({key: _as_given(each, source) for key, each in value.items()} | quoted)
    if isinstance(value, list):
        return type(value)(_as_given(each, source) for each in value)
    if value is None:
        return None
    cell = unicodedata.normalize("NFC", _whole_characters(source.repaired(_as_text("label", value) or "").strip()))
    if only := _WRITTEN_LIST_OF_ONE.fullmatch(cell):
        return only[2]
    return cell.removesuffix(".0") if _WHOLE_WITH_POINT.fullmatch(cell) else cell


def _agreed(labels: Any, source: Source | None) -> Any:
    """A list of one label is that label. One that repeats a label holds votes, since a set of labels would not."""
    if not isinstance(labels, list):
        return labels
    votes: list[Any] = [each[0] if isinstance(each, list) and len(each) == 1 else each for each in labels]
    if any(isinstance(each, list | dict) for each in votes):
        return labels
    cast = [each for each in votes if each is not None]
    if len(votes) > 1:
        flags = {*votes} == {0, 1}  # one for each class
        if not isinstance(labels, Votes) and (flags or len(set(cast)) == len(votes)):
            return labels
        if source:
            source.mention("a text has several annotators' labels. The commonest is read, and none where they tie")
    return majority(cast)


def _as_text(name: str, value: Any) -> str | None:
    if not isinstance(value, list | dict):
        return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value)
    if name in ("text", "summary") and isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n".join(value)  # already split into sentences
    return None if name in ("id", "text", "summary", "label") else ""


def _whole_characters(text: str) -> str:
    """An emoji may come as a surrogate pair, or cut to half of one. UTF-8 can hold neither."""
    try:
        text.encode()  # several times quicker than searching
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def author_name(written: str | None) -> str | None:
    """The same for `@Ana` and `ana`."""
    return (written or "").lstrip("@").casefold() or None
