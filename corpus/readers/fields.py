"""Builds a record from the cells of a row or the values of an object, with a function that cleans each field."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

from ...tasks import MULTI_LABEL, REGRESSION
from ..dates import is_numeric_date, parse_date
from ..numbers import spell_unambiguously
from . import limits
from .heuristics.repairs import fix_surrogates, may_be_damaged
from .layout import LABEL_NAMES_OPTION, ONE_LABEL_HINT, FileLayout, renames_words
from .paths import normalize_name, parse_cell
from .record import BrokenLine, LabelColumns, Record, Tags, Unreadable, Votes, has_spans, is_span, majority_vote, unwrap
from .source import Source, normalize_newlines

# Label Studio's answers about a whole text. Any other answer is a span.
ANSWER_KEYS = ("choices", "taxonomy", "rating", "number")
MAX_CACHED_LABELS = 1024

_ROUNDED_ID = re.compile(r"\d([.,]\d+)?[eE]\+\d+|\d{17,}[.,]0+")  # both forms have been a float
# Exports guard a long id from spreadsheets with quotes or a formula. pandas adds `.0` in a column with a gap.
_DECORATED_INTEGER = re.compile(r"""=?["']*(-?\d+)(?:["']*|\.0)""")
_FLOAT_INTEGER = re.compile(r"-?\d+\.0")
_LABEL_NUMBERS = re.compile(r"-?\d+([\s,;|]+\d+)*")
_NOT_ANNOTATED = frozenset({"", "0", "0.0", "false", "no", "null", "na", "nan", "none"})


class Cleaner:
    """Cleans the values whose reading depends on the file or on the options."""

    def __init__(self, source: Source, plain_newlines: bool, has_tokens: bool) -> None:
        self.source, self.layout = source, source.layout
        self.plain_newlines, self.has_tokens = plain_newlines, has_tokens
        self.classes: dict[str, str] = {}

    def text(self, value: Any, field: str = "text") -> str:
        if type(value) is not str:
            value = _joined_text(value, field)
        if self.plain_newlines and "\r" in value:
            value = normalize_newlines(value)
        if self.source.repairs or may_be_damaged(value):
            value = self.source.repair(value)
        return fix_surrogates(value.strip())

    def verbatim_text(self, value: Any) -> str:
        return fix_surrogates(_joined_text(value, "text").rstrip())

    def date(self, value: Any) -> str | None:
        cell, day_first = _plain(value), self.layout.day_first
        if not cell or day_first is None or not is_numeric_date(cell):
            return cell
        if day := parse_date(cell, month_first=not day_first):
            return day.isoformat()
        raise Unreadable(f"{cell} is no date with its {'day' if day_first else 'month'} first")

    def cached_label(self, value: Any) -> Any:
        """Clean each of a file's few different classes once."""
        if type(value) is not str:
            return self.label(value)
        if (label := self.classes.get(value)) is None:
            label = self.label(value)
            if isinstance(label, str) and len(self.classes) < MAX_CACHED_LABELS:
                self.classes[value] = label
        return label

    def label(self, value: Any) -> Any:
        """Return the raw label if there is a task to parse it, and otherwise one class."""
        label = self._tidy(value, 0)
        if self.layout.label_names:
            label = _with_names(label, self.layout)
        if not self.layout.task and not self.has_tokens and isinstance(label, list | dict):
            label = self._single_label(label)
        if label == "?" or (label == "" and not self.layout.task):
            return None
        return label

    def _tidy(self, value: Any, depth: int) -> Any:
        """Return a label with its JSON decoded and its strings tidied. An empty cell may mean that no label applies."""
        if depth > limits.NESTING:
            raise Unreadable(limits.TOO_DEEP)
        value = unpack_answer(parse_cell(value))
        if isinstance(value, dict):
            if is_span(value):  # its text must match the record's, which is not repaired either
                return value
            return type(value)({key: self._tidy(each, depth + 1) for key, each in value.items()})
        if isinstance(value, list):
            return value if depth and is_span(value) else type(value)([self._tidy(each, depth + 1) for each in value])
        if value is None:
            return None
        cell = unicodedata.normalize("NFC", self.text(_scalar(value)))
        if self.layout.task == REGRESSION:
            return spell_unambiguously(cell, "." if isinstance(value, float) else self.layout.decimal)
        return cell.removesuffix(".0") if _FLOAT_INTEGER.fullmatch(cell) else cell

    def _single_label(self, labels: list[Any] | dict[str, Any]) -> Any:
        """Reduce a list to one label if it has only one, or holds votes.

        A list that repeats a label holds votes, because a set of labels would not repeat one.
        """
        votes = list(map(unwrap, labels))
        if isinstance(labels, list) and not any(isinstance(each, list | dict) for each in votes):
            cast = [each for each in votes if each]
            if len(votes) < 2:
                return majority_vote(cast)
            is_multi_hot = {*votes} == {"0", "1"}
            if isinstance(labels, Votes) or not (is_multi_hot or len(set(cast)) == len(votes)):
                self.source.warn_once(
                    "a text has several annotators' labels. The majority's is read, and none if they tie"
                )
                return majority_vote(cast)
        if self.layout.any_task:
            return labels
        raise Unreadable(f"the label is not a single value. {ONE_LABEL_HINT}")


class RecordBuilder:
    """Builds the records of the rows that have the same columns. A column is an index or a key, as the rows take it."""

    def __init__(
        self,
        source: Source,
        columns: Mapping[str, Any],
        label_columns: Mapping[str, Any] = {},
        *,
        plain_newlines: bool = False,
        has_tokens: bool = False,
    ) -> None:
        self.layout, self.label_columns = source.layout, label_columns
        self.clean = clean = Cleaner(source, plain_newlines, has_tokens)
        self.layout.seen.update(columns, (f"label {normalize_name(name)}" for name in label_columns))
        self.columns = {field: column for field, column in columns.items() if self.layout.wants(field)}
        cleaners: dict[str, Callable[[Any], Any]] = {
            "text": clean.verbatim_text if self.layout.verbatim else clean.text,
            "id": clean_id,
            "reply_to": _clean_parent_id,
            "label": clean.cached_label,
            "summary": lambda value: clean.text(value, "summary") or None,
            "context": lambda value: clean.text(_scalar(value)) or None,
            "date": clean.date,
        }
        later = {"long_text", "annotated", *(["label"] if label_columns else [])}
        self.steps = [(name, at, cleaners.get(name, _plain)) for name, at in self.columns.items() if name not in later]
        self.is_simple = len(self.steps) == len(self.columns) and not label_columns and not self.layout.reads_tags

    def __call__(self, line: int, cells: Any) -> Record | BrokenLine:
        record = Record(line)
        try:
            for field, column, clean in self.steps:
                setattr(record, field, clean(cells[column]))
            if not self.is_simple:
                self._combine_fields(record, cells)
        except Unreadable as error:
            return BrokenLine(line, str(error))
        return record

    def build_all(self, lines: Iterable[int], rows: Sequence[Any]) -> list[Record] | None:
        """Build many records a column at a time, which is quicker, or return None if any needs a closer look."""
        if not self.is_simple or self.clean.source.repairs:
            return None
        columns = {field: list(map(itemgetter(column), rows)) for field, column, _ in self.steps}
        try:
            texts = columns.pop("text")
            joined = "".join(texts)
            if "b'" in joined or 'b"' in joined or may_be_damaged(joined) or fix_surrogates(joined) != joined:
                return None
            texts = map(normalize_newlines, texts) if self.clean.plain_newlines and "\r" in joined else texts
            records = list(map(Record, lines, repeat(None), map(str.strip, texts)))
            for field, _, clean in self.steps:
                for record, value in zip(records, columns.get(field, ()), strict=False):
                    setattr(record, field, clean(value))
        except (KeyError, TypeError, Unreadable):
            return None
        return records

    def _combine_fields(self, record: Record, cells: Any) -> None:
        """Set what depends on more than one cell."""
        values, clean = {field: cells[column] for field, column in self.columns.items()}, self.clean
        if self.label_columns:
            label_cells = {name: cells[column] for name, column in self.label_columns.items()}
            record.label = clean.label(_combine_label_cells(label_cells, self.layout))
        if "annotated" in values:
            record.annotated = str(values["annotated"]).strip().lower() not in _NOT_ANNOTATED
            record.label = record.label if record.annotated or not self.layout.task else None
        if self.layout.reads_tags and has_spans(record.label):
            record.text = clean.verbatim_text(values["text"]) if "text" in values else None
        elif clean.has_tokens and isinstance(words := parse_cell(values.get("text")), list):
            record.text = fix_surrogates(" ".join(re.sub(r"\s", "\xa0", str(word)) for word in words))
            if record.label:
                record.label = Tags(record.label.split() if isinstance(record.label, str) else record.label)
        elif whole := clean.text(_scalar(values.get("long_text"))):
            record.text = whole


def unpack_answer(value: Any) -> Any:
    """Return what Label Studio has wrapped, as in `{"choices": ["a", "b"]}` or `[{"rating": 4}]`."""
    answer = value[0] if type(value) is list and len(value) == 1 else value
    if type(answer) is not dict or "start" in answer or not (keys := answer.keys() & ANSWER_KEYS):
        return value
    given = answer[key := min(keys)]
    if key == "taxonomy" and isinstance(given, list):
        return ["/".join(map(str, path)) if isinstance(path, list) else path for path in given]
    return given


def _with_names(label: Any, layout: FileLayout) -> Any:
    """Replace a label, or the numbers in it, with the names that the user gave them."""
    names = layout.label_names

    def name(spelt: str) -> str:
        if spelt not in names:
            raise Unreadable(f"the label {spelt} has no name. Add it to {LABEL_NAMES_OPTION}")
        return names[spelt]

    if isinstance(label, list) and not is_span(label):
        is_vector = type(label) is list and len(label) == len(names) and all(each in ("0", "1") for each in label)
        if is_vector and layout.task == MULTI_LABEL:
            return [each for each, flag in zip(names.values(), label, strict=True) if flag == "1"]
        return type(label)([_with_names(each, layout) for each in label])
    if isinstance(label, str) and _LABEL_NUMBERS.fullmatch(label):
        return None if label == "-1" and label not in names else re.sub(r"-?\d+", lambda n: name(n[0]), label)
    if isinstance(label, str) and label not in ("", "?") and renames_words(names):
        return name(label)
    return label


def _combine_label_cells(cells: dict[str, Any], layout: FileLayout) -> Any:
    """Return the raw label that several columns make up: multi-label flags, or annotators' votes."""
    if not layout.annotators:
        spelt = {normalize_name(name): name for name in layout.label_columns}
        names = (name if name in layout.label_columns else spelt.get(normalize_name(name), name) for name in cells)
        return LabelColumns(zip(names, cells.values(), strict=True))
    return Votes(vote for cell in cells.values() for vote in (_split_votes(cell) if len(cells) == 1 else [cell]))


def _split_votes(cell: Any) -> list[Any]:
    if isinstance(cell := parse_cell(cell), str):
        return [vote.strip(" '\"") for vote in re.split("[;|]" if re.search("[;|]", cell) else ",", cell.strip(" []"))]
    return cell if isinstance(cell, list) else [cell]


def clean_id(value: Any, field: str = "id") -> str | None:
    if type(value) is int or (type(value) is str and (value.isdecimal() or not value)):
        return str(value) or None
    if isinstance(value, list | dict):
        raise Unreadable(f"the {field} is not a single value")
    if not (cell := _plain(value)) or cell.isdecimal():
        return cell
    if _ROUNDED_ID.fullmatch(cell):
        raise Unreadable(rounded_id_reason(cell, field))
    return number[1] if (number := _DECORATED_INTEGER.fullmatch(cell)) else cell


def rounded_id_reason(cell: str, field: str) -> str:
    return (
        f"the id {cell} was rounded, as spreadsheets do; export that column as text, or leave it out with "
        f"--column {field}= (in a recipe, an empty `{field}` under columns)"
    )


def _clean_parent_id(value: Any) -> str | None:
    cell = clean_id(_scalar(value), "reply_to") if value else None
    return None if cell and cell.startswith(("[", "@")) else cell  # twint lists the users replied to there


def _plain(value: Any) -> str | None:
    return fix_surrogates(_scalar(value).strip()) or None


def _scalar(value: Any) -> str:
    """Return a value as a string, which is empty for a missing value, a list or an object."""
    if type(value) is str:
        return value
    is_missing = value is None or isinstance(value, list | dict) or (isinstance(value, float) and math.isnan(value))
    return "" if is_missing else str(value)


def _joined_text(value: Any, field: str) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return "\n".join(value)  # already split into sentences
    if isinstance(value, list | dict):
        raise Unreadable(f"the {field} is not a single value")
    return _scalar(value)


def builder_for(source: Source, *fields: str, plain_newlines: bool = False) -> RecordBuilder:
    """Return a builder for values that are keyed by the fields' own names."""
    return RecordBuilder(source, dict(zip(fields, fields, strict=True)), plain_newlines=plain_newlines)
