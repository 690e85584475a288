"""From an object with named fields, as JSON and Parquet hold them, to its records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ....core.errors import how_to_name, listed
from .. import limits
from ..layout import Layout, doubts_about, find_columns, label_columns_in, rival_labels
from ..record import Broken, Record, label_from, record_from
from ..source import Source
from . import payloads
from .annotations import frame_rows, is_label_studio_task, label_studio_answers, with_tokens, with_votes


@dataclass
class Objects:
    source: Source
    layout: Layout
    questions: dict[str, None] = field(default_factory=dict)  # that a Label Studio project has been seen to ask

    def rows(
        self, line: int, item: Any, included: Mapping[str, payloads.Object] = {}, depth: int = 0
    ) -> list[Record | Broken]:
        """None for a notice, and many for a page."""
        if not isinstance(item, dict):
            return [Broken(line, "expected a JSON object")]
        if depth > limits.NESTING:
            return [Broken(line, limits.TOO_DEEP)]
        if "annotations" in item or "annotators" in item or "data" in item:
            item = self._annotated(line, item)
        if self.layout.verbatim:
            item = with_tokens(item, self.layout)
        flat, parent = payloads.flattened(item, included)
        keys = tuple(flat)
        columns, wanted, several, objection, doubts = _reading_of(keys, self.layout)
        text_key = columns.get("text")
        if text_key is None or isinstance(flat[text_key], dict | list):
            if (inner := self._inside(item, columns)) is not None:
                return [row for each in inner[0] for row in self.rows(line, each, inner[1], depth + 1)]
            if text_key is None and "label" not in columns:
                return [Broken(line, f"no 'text' among the keys ({listed(keys)}); name it with {how_to_name('text')}")]
        if objection:
            return [Broken(line, objection)]
        for doubt in doubts:
            self.source.mention(doubt)
        if flat.get("truncated") is True and text_key == "text":
            self.source.mention("some tweets are marked as truncated, and the file lacks their whole text")
        values = {name: flat[key] for name, key in wanted}
        if several:
            values["label"] = label_from({key: flat[key] for key in several}, self.layout)
        row = record_from(line, values, self.source)
        if self.layout.keeps_cells and isinstance(row, Record):
            row.cells = flat
        if parent and isinstance(row, Record):
            row.parent = next(
                (each for each in self.rows(line, parent, {}, depth + 1) if isinstance(each, Record)), None
            )
        return [row]

    def _inside(self, item: payloads.Object, columns: dict[str, str]) -> tuple[list[Any], Mapping[str, Any]] | None:
        """The objects that this one only wraps, and by id the tweets that they refer to."""
        text_key = columns.get("text")
        if "summary" in columns and isinstance(item.get(text_key or ""), list):  # a document in sentences
            return None
        is_frame = "columns" in item or (text_key and len(item) > 1)
        if not is_frame and (page := payloads.unwrapped(item)):
            return page
        if not is_frame and payloads.is_notice(item):
            return [], {}
        return payloads.unwrapped(item) if (rows := frame_rows(item, text_key)) is None else (rows, {})

    def _annotated(self, line: int, item: payloads.Object) -> payloads.Object:
        if isinstance(item.get("data"), str) and "label" in item:  # doccano 1.3 to 1.6
            return {"content": item["data"]} | item
        if not is_label_studio_task(item):
            return with_votes(item)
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
        # What was imported with the task may be a model's guess, so only an annotation is a label.
        others = {key: value for key, value in flat.items() if "label" not in find_columns((key,), self.layout)}
        return others | {"label": next(iter(answers.values()), None)}


@lru_cache(maxsize=1024)
def _reading_of(
    keys: tuple[str, ...], layout: Layout
) -> tuple[dict[str, str], list[tuple[str, str]], list[str], str | None, list[str]]:
    """All that depends on the keys alone, which millions of objects share."""
    columns = find_columns(keys, layout)
    wanted = [(name, key) for name, key in columns.items() if layout.wants(name)]
    return columns, wanted, label_columns_in(keys, layout), rival_labels(keys, layout), doubts_about(keys, layout)
