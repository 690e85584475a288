"""Turns an object with named fields, as JSON and Parquet hold them, into records."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count, islice
from typing import Any

from ....core.errors import how_to_name, listed
from .. import limits
from ..fields import RecordBuilder
from ..layout import COLUMN_ALIASES, column_warnings, find_columns, holds_tokens, label_columns, label_conflict
from ..paths import MISSING, KeyPath, enter, first_step, lookup, normalize_name, walk
from ..record import BrokenLine, Record, Unreadable
from ..source import Source
from . import twitter
from .annotations import Project, frame_rows, with_spans_as_label
from .known import ENVELOPES, KNOWN_LAYOUTS, X_RESULT, KnownLayout
from .twitter import Object

MAX_SHAPES = 1024  # objects that are keyed by id never repeat their keys
MAX_SEARCHED_VALUES = 2000  # for the path that an error suggests

Included = Mapping[str, Object]


class Shape:
    """Everything that depends on an object's keys alone, which millions of objects share."""

    def __init__(self, keys: tuple[str, ...], source: Source) -> None:
        self.keys, self.source, layout = keys, source, source.layout
        self.columns = find_columns(keys, layout)
        self.text_key, self.conflict = self.columns.get("text"), label_conflict(keys, layout)
        self.has_tokens = holds_tokens(self.text_key, layout)
        self.candidates = [known for known in KNOWN_LAYOUTS.values() if any(key in keys for key in known.keys)]
        is_nested = self.candidates or layout.paths or layout.reads_tags or not twitter.NESTED_KEYS.isdisjoint(keys)
        self.is_plain = self.text_key is not None and not (is_nested or self.conflict or layout.keeps_cells)

    @cached_property
    def build(self) -> RecordBuilder:
        """It is made on first use, because the keys of an envelope deserve no warning."""
        layout = self.source.layout
        for warning in column_warnings(self.keys, layout):
            self.source.warn_once(warning)
        label_keys = {key: key for key in label_columns(self.keys, layout)}
        return RecordBuilder(self.source, self.columns, label_keys, has_tokens=self.has_tokens)


class ObjectReader:
    def __init__(self, source: Source) -> None:
        self.source, self.layout, self.project = source, source.layout, Project(source.layout)
        self.shapes: dict[tuple[str, ...], Shape] = {}
        self.text_paths = [name for name in self.layout.named.get("text", []) if name in self.layout.paths]
        self.outermost: Any = None

    def rows(self, line: int, item: Any) -> list[Record | BrokenLine]:
        """Return the rows of an object: none for an API notice, and many for a page of tweets or a data frame."""
        if type(item) is dict:
            shape = self.shapes.get(tuple(item))
            if shape and shape.is_plain and type(item[shape.text_key]) is str:
                return [shape.build(line, item)]
        self.outermost = item
        return self._rows(line, item, {}, 0)

    def plain_records(self, first_line: int, items: list[Any]) -> list[Record] | None:
        """Return the records of consecutive lines, if all are flat objects with the same keys and nothing to repair."""
        if set(map(type, items)) != {dict} or len(set(map(tuple, items))) > 1:
            return None
        return shape.build.build_all(count(first_line), items) if (shape := self._shape(items[0])).is_plain else None

    def _shape(self, item: Object) -> Shape:
        if not (shape := self.shapes.get(keys := tuple(item))):
            if len(self.shapes) == MAX_SHAPES:
                self.shapes.clear()
            shape = self.shapes[keys] = Shape(keys, self.source)
        return shape

    def _known_layout(self, item: Object) -> KnownLayout | None:
        for known in self._shape(item).candidates:
            if known.detect(item):
                return known
        return None

    def _rows(self, line: int, item: Any, included: Included, depth: int) -> list[Record | BrokenLine]:
        if not isinstance(item, dict):
            return [BrokenLine(line, "expected a JSON object")]
        if depth > limits.NESTING:
            return [BrokenLine(line, limits.TOO_DEEP)]
        try:
            for name in self.text_paths:
                if _leads_into(item, self.layout.paths[name]):
                    return [self._record(line, flat, item) for flat in self._follow(item, name, self.layout.paths, {})]
            flat, parent = self._flatten(item, self._known_layout(item), included)
            if flat is None:
                return []
            if self.layout.paths:
                flat = flat | _values_at(flat, self.layout.paths) | _values_at(item, self.layout.paths)
        except Unreadable as error:
            return [BrokenLine(line, str(error))]
        shape = self._shape(flat)
        is_wrapper = shape.text_key is None or isinstance(flat[shape.text_key], dict | list)
        if is_wrapper and (inner := self._wrapped_objects(flat, shape)) is not None:
            included = twitter.included_tweets(flat)
            return [row for each in inner for row in self._rows(line, each, included, depth + 1)]
        row = self._record(line, flat, item)
        if parent and isinstance(row, Record):
            parents = self._rows(line, parent, {}, depth + 1)
            row.parent = next((each for each in parents if isinstance(each, Record)), None)
        return [row]

    def _flatten(
        self, item: Object, known: KnownLayout | None, included: Included
    ) -> tuple[Object | None, Object | None]:
        """Return the object with its fields as plain keys, or None if it is no post, and any parent that it has."""
        if not known:
            return twitter.flatten_tweet(item, included)
        if (flat := known.flatten(item, self.project)) is None:
            return item if self._shape(item).text_key else None, None
        if known.html and isinstance(item.get(known.text_key), str):
            flat[known.text_key] = flat["full_text"]  # in case the user names that key
        return flat, None

    def _follow(self, item: Any, text: str, paths: Mapping[str, KeyPath], outer: Object) -> Iterator[Object]:
        """Yield a flat object for each text on the path named `text`. `paths` has what is left of the user's paths.

        The other fields are the usual ones nearest to the text. An item of a list inherits only those that were named.
        """
        if not isinstance(item, dict):
            yield {}
            return
        step, named = first_step(tuple(item), paths[text]), _values_at(item, paths)
        known = self._known_layout(item)
        if (flat := self._flatten(item, known, {})[0]) is None:
            return
        if known and step and step[0] == known.text_key:
            yield outer | flat | named | ({text: flat.get("full_text")} if known.html else {})
            return
        if not step or not step[1]:
            yield outer | flat | named
            return
        steps = {name: first_step(tuple(item), path) for name, path in paths.items()}
        entered = {name: enter(item[step[0]], each[1]) for name, each in steps.items() if each and each[0] == step[0]}
        inner, rest = entered[text]
        if not rest:
            yield outer | flat | named
            return
        # The paths that go the text's way are read further in, and the others here.
        onward = {name: path for name, (value, path) in entered.items() if path and (value is inner or value == inner)}
        outer = outer | flat | {name: value for name, value in named.items() if name not in onward}
        if not isinstance(inner, list):
            yield from self._follow(inner, text, onward, outer)
            return
        given = {normalize_name(name) for names in self.layout.named.values() for name in names}
        outer = {key: value for key, value in outer.items() if normalize_name(key) in given}
        for each in inner:
            yield from self._follow(each, text, onward, outer)

    def _record(self, line: int, flat: Object, item: Object) -> Record | BrokenLine:
        if self.layout.reads_tags:
            flat = with_spans_as_label(flat, self.layout)
        shape = self._shape(flat)
        needs_text = "label" not in shape.columns or (self.layout.named.get("text") and not self.layout.or_usual)
        if shape.text_key is None and needs_text:
            return BrokenLine(line, self._missing_text(shape.keys))
        if shape.conflict:
            return BrokenLine(line, shape.conflict)
        if flat.get("truncated") is True and shape.text_key == "text":
            self.source.warn_once("some tweets are marked as truncated, and the file lacks their whole text")
        row = shape.build(line, flat)
        if self.layout.keeps_cells and isinstance(row, Record):
            row.cells = item | flat
        return row

    def _wrapped_objects(self, item: Object, shape: Shape) -> list[Any] | None:
        """Return the objects that this one wraps, or None if it is a record itself."""
        text_key = shape.text_key
        if text_key and isinstance(item[text_key], list) and ("summary" in shape.columns or shape.has_tokens):
            return None  # a text that is split into sentences or words
        if "columns" in item or (text_key and len(item) > 1):
            return _unwrap(item) if (rows := frame_rows(item, text_key)) is None else rows
        if (inner := _unwrap(item)) is not None:
            return inner
        if twitter.is_notice(item):
            return []
        if "label" not in shape.columns:
            buried = [value for path, value in walk(item, stop_at=X_RESULT) if path[-1] == X_RESULT]
            if buried:
                return list(filter(None, buried))
        return frame_rows(item, text_key)

    def _missing_text(self, keys: tuple[str, ...]) -> str:
        given = self.layout.named.get("text")
        problem = f"no text at {given[0]}" if given else f"no 'text' among the keys ({listed(keys)})"
        wanted = {*COLUMN_ALIASES["text"], "body", *(normalize_name(name.rpartition(".")[2]) for name in given or [])}
        values = islice(walk(self.outermost), MAX_SEARCHED_VALUES)
        paths = (path for path, value in values if isinstance(value, str) and normalize_name(path[-1]) in wanted)
        example = f", as in text={'.'.join(path)}" if (path := next(paths, None)) else ""
        return f"{problem}; name its key or path with {how_to_name('text')}{example}"


def _leads_into(item: Object, path: KeyPath) -> bool:
    """Return whether a path leads to a nested value, or to a list that is empty."""
    step = first_step(tuple(item), path)
    return bool(step and step[1] and (item[step[0]] == [] or lookup(item, path) is not MISSING))


def _values_at(item: Object, paths: Mapping[str, KeyPath]) -> Object:
    return {name: value for name, path in paths.items() if (value := lookup(item, path)) is not MISSING}


def _unwrap(item: Object) -> list[Any] | None:
    """Return the posts of a page, a stream message or an archive entry."""
    for key in ENVELOPES:
        if isinstance(inner := item.get(key), dict):
            return [inner]
        if isinstance(inner, list) and not any(isinstance(each, str) for each in inner):
            return inner
    return None
