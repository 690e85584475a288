"""Turns an object with named fields, as JSON and Parquet hold them, into records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ....core.errors import how_to_name, listed
from .. import limits
from ..layout import FileLayout, column_warnings, find_columns, label_columns, label_conflict
from ..record import BrokenLine, Record, build_record, combine_label_cells
from ..source import Source
from . import twitter
from .annotations import extract_token_labels, extract_votes, frame_rows, is_label_studio_task, label_studio_answers


@dataclass
class ObjectReader:
    source: Source
    questions: dict[str, None] = field(default_factory=dict)  # those seen so far in a Label Studio project

    def __post_init__(self) -> None:
        self.layout = self.source.layout

    def rows(
        self, line: int, item: Any, included: Mapping[str, twitter.Object] = {}, depth: int = 0
    ) -> list[Record | BrokenLine]:
        """Return the rows of an object: none for an API notice, and many for a page of tweets or a data frame."""
        if not isinstance(item, dict):
            return [BrokenLine(line, "expected a JSON object")]
        if depth > limits.NESTING:
            return [BrokenLine(line, limits.TOO_DEEP)]
        if "annotations" in item or "annotators" in item or "data" in item:
            item = self._read_annotations(line, item)
        if self.layout.verbatim:
            item = extract_token_labels(item, self.layout)
        flat, parent = twitter.flatten_tweet(item, included)
        keys = tuple(flat)
        columns, wanted, label_keys, conflict, warnings = _match_keys(keys, self.layout)
        text_key = columns.get("text")
        if text_key is None or isinstance(flat[text_key], dict | list):
            if (inner := self._wrapped_objects(item, columns)) is not None:
                return [row for each in inner[0] for row in self.rows(line, each, inner[1], depth + 1)]
            if text_key is None and "label" not in columns:
                reason = f"no 'text' among the keys ({listed(keys)}); name it with {how_to_name('text')}"
                return [BrokenLine(line, reason)]
        if conflict:
            return [BrokenLine(line, conflict)]
        for warning in warnings:
            self.source.warn_once(warning)
        if flat.get("truncated") is True and text_key == "text":
            self.source.warn_once("some tweets are marked as truncated, and the file lacks their whole text")
        values = {name: flat[key] for name, key in wanted}
        if label_keys:
            values["label"] = combine_label_cells({key: flat[key] for key in label_keys}, self.layout)
        row = build_record(line, values, self.source)
        if self.layout.keeps_cells and isinstance(row, Record):
            row.cells = flat
        if parent and isinstance(row, Record):
            parents = self.rows(line, parent, {}, depth + 1)
            row.parent = next((each for each in parents if isinstance(each, Record)), None)
        return [row]

    def _wrapped_objects(
        self, item: twitter.Object, columns: dict[str, str]
    ) -> tuple[list[Any], Mapping[str, Any]] | None:
        """Return the objects that this one wraps and, by id, the tweets that they refer to, if any."""
        text_key = columns.get("text")
        if "summary" in columns and isinstance(item.get(text_key or ""), list):  # a document split into sentences
            return None
        is_frame = "columns" in item or (text_key and len(item) > 1)
        if not is_frame and (page := twitter.unwrap_page(item)):
            return page
        if not is_frame and twitter.is_notice(item):
            return [], {}
        return twitter.unwrap_page(item) if (rows := frame_rows(item, text_key)) is None else (rows, {})

    def _read_annotations(self, line: int, item: twitter.Object) -> twitter.Object:
        if isinstance(item.get("data"), str) and "label" in item:  # doccano 1.3 to 1.6
            return {"content": item["data"]} | item
        if not is_label_studio_task(item):
            return extract_votes(item)
        data, answers = item["data"], label_studio_answers(item)
        if len(data) == 1 and "text" not in find_columns(tuple(data), self.layout):
            data = {"text": next(iter(data.values()))}
        flat = {"id": item.get("id")} | data
        if "label" in self.layout.named:
            return flat | answers
        self.questions |= dict.fromkeys(answers)
        if len(self.questions) > 1 and self.layout.wants("label"):
            problem = f"the project asks several questions ({listed(self.questions)})"
            raise self.source.refusal(line, f"{problem}. Choose one with {how_to_name('label')}")
        # A label that was imported with the task may be a model's prediction, so only annotations are read.
        others = {key: value for key, value in flat.items() if "label" not in find_columns((key,), self.layout)}
        return others | {"label": next(iter(answers.values()), None)}


@lru_cache(maxsize=1024)
def _match_keys(
    keys: tuple[str, ...], layout: FileLayout
) -> tuple[dict[str, str], list[tuple[str, str]], list[str], str | None, list[str]]:
    """Return everything that depends on the keys alone. It is cached because millions of objects share their keys."""
    columns = find_columns(keys, layout)
    wanted = [(name, key) for name, key in columns.items() if layout.wants(name)]
    return columns, wanted, label_columns(keys, layout), label_conflict(keys, layout), column_warnings(keys, layout)
