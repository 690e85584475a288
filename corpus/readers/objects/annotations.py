"""Converts the exports of annotation tools (Label Studio, doccano) and of data frames to objects with plain keys."""

from collections import defaultdict
from typing import Any

from ..layout import FileLayout
from ..record import Votes, has_spans
from .twitter import Object, as_objects

# Label Studio's answers about a whole text. Any other answer is a span, and is kept as a list of objects.
_ANSWER_KEYS = ("choices", "taxonomy", "rating", "number", "text")
_TAG_KEYS = ("ner_tags", "tags", "labels", "pos_tags", "upos")


def is_label_studio_task(item: Object) -> bool:
    return isinstance(item.get("data"), dict) and isinstance(item.get("annotations", item.get("completions")), list)


def label_studio_answers(task: Object) -> dict[str, Votes]:
    """Return each question's answers: those marked as ground truth, or else all. Predictions are never read."""
    done = [
        each for each in as_objects(task.get("annotations") or task.get("completions")) if not each.get("was_cancelled")
    ]
    answers = defaultdict(Votes)
    for annotation in [each for each in done if each.get("ground_truth")] or done:
        for result in as_objects(annotation.get("result")):
            value = result.get("value")
            if isinstance(value, dict) and result.get("type") != "textarea":
                given = None if "start" in value else next((value[key] for key in _ANSWER_KEYS if key in value), None)
                if result.get("type") == "taxonomy" and isinstance(given, list):
                    given = ["/".join(map(str, path)) if isinstance(path, list) else path for path in given]
                answers[str(result.get("from_name"))].append([value] if given is None else given)
    return answers


def extract_votes(item: Object) -> Object:
    """Read the labels of older doccano exports, and of shared tasks that list a label for each annotator."""
    annotations = as_objects(item.get("annotations"))
    if annotations and "label" not in item and all("label" in each for each in annotations):
        if any("start_offset" in each for each in annotations):
            return item | {"label": annotations}
        labels, users = [each["label"] for each in annotations], {str(each.get("user")) for each in annotations}
        return item | {"label": Votes(labels) if len(users) == len(labels) else labels}
    if isinstance(annotators := item.get("annotators"), list):
        return item | {
            key: Votes(value)
            for key, value in item.items()
            if isinstance(value, list) and len(value) == len(annotators)
        }
    return item


def extract_token_labels(item: Object, layout: FileLayout) -> Object:
    """Read the labels for tagging: a list of tokens with a list of tags, as on the hub, or a text with its spans."""
    key = next(iter(layout.named.get("text") or []), "tokens")
    if isinstance(words := item.get(key), list) and all(isinstance(word, str) and word for word in words):
        text, named = " ".join("\xa0".join(word.split(" ")) for word in words), layout.named.get("label", _TAG_KEYS)
        tags = next(({"label" if named is _TAG_KEYS else name: item[name]} for name in named if name in item), {})
        return {"id": item.get("id"), key if "text" in layout.named else "text": text, **tags}
    for name in ("spans", "entities"):
        if has_spans(item.get(name)) or item.get(name) == []:
            return {"label": item[name]} | item
    return item


def frame_rows(item: Object, text_key: str | None) -> list[Any] | None:
    """Return the rows of a data frame saved in pandas' `split`, `index`, `columns` or `list` orientation."""
    columns, rows = item.get("columns"), item.get("data")
    if isinstance(columns, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        return [dict(zip(map(str, columns), row, strict=False)) for row in rows]
    if item and all(isinstance(value, dict) for value in item.values()):
        if text_key is None:
            return [{"id": key} | row for key, row in item.items()]
        if all(value.keys() == item[text_key].keys() for value in item.values()):
            return [{name: column[key] for name, column in item.items()} for key in item[text_key]]
    lengths = {len(value) if isinstance(value, list) else None for value in item.values()}
    if text_key and len(item) > 1 and len(lengths) == 1 and None not in lengths:
        return [dict(zip(item, row, strict=True)) for row in zip(*item.values(), strict=True)]
    return None
