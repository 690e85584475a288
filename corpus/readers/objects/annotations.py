"""What labelling tools and data frames make of a record, as plain keys."""

from collections import defaultdict
from typing import Any

from ....tasks.given import Votes, is_marks
from ..layout import Layout
from .payloads import Object, objects_in

# Of Label Studio's kinds of answer. Any other marks spans, and stays a list that no label can be.
_ANSWERS = ("choices", "taxonomy", "rating", "number", "text")
_TAGS = ("ner_tags", "tags", "labels", "pos_tags", "upos")


def is_label_studio_task(item: Object) -> bool:
    return isinstance(item.get("data"), dict) and isinstance(item.get("annotations", item.get("completions")), list)


def label_studio_answers(task: Object) -> dict[str, Votes]:
    """For each question, the answer of each annotator, or of those marked as the truth. Never a model's."""
    done = [
        each for each in objects_in(task.get("annotations") or task.get("completions")) if not each.get("was_cancelled")
    ]
    answers = defaultdict(Votes)
    for annotation in [each for each in done if each.get("ground_truth")] or done:
        for result in objects_in(annotation.get("result")):
            value = result.get("value")
            if isinstance(value, dict) and result.get("type") != "textarea":
                given = None if "start" in value else next((value[key] for key in _ANSWERS if key in value), None)
                if result.get("type") == "taxonomy" and isinstance(given, list):
                    given = ["/".join(map(str, path)) if isinstance(path, list) else path for path in given]
                answers[str(result.get("from_name"))].append([value] if given is None else given)
    return answers


def with_votes(item: Object) -> Object:
    """Older doccano exports, and shared tasks that list a label for each annotator."""
    if (
        "label" not in item
        and (marks := objects_in(item.get("annotations")))
        and all("label" in each for each in marks)
    ):
        spans, users = any("start_offset" in each for each in marks), {str(each.get("user")) for each in marks}
        labels = [each["label"] for each in marks]
        return item | {"label": marks if spans else Votes(labels) if len(users) == len(marks) else labels}
    if isinstance(annotators := item.get("annotators"), list):
        return item | {
            key: Votes(value)
            for key, value in item.items()
            if isinstance(value, list) and len(value) == len(annotators)
        }
    return item


def with_tokens(item: Object, layout: Layout) -> Object:
    """A list of words beside a list of their tags, as the hub has them, or a text with its spans."""
    key = next(iter(layout.named.get("text") or []), "tokens")
    if isinstance(words := item.get(key), list) and all(isinstance(word, str) and word for word in words):
        text, named = " ".join("\xa0".join(word.split(" ")) for word in words), layout.named.get("label", _TAGS)
        tags = next(({"label" if named is _TAGS else name: item[name]} for name in named if name in item), {})
        return {"id": item.get("id"), key if "text" in layout.named else "text": text, **tags}
    return (
        next(
            (
                {"label": item[name]}
                for name in ("spans", "entities")
                if is_marks(item.get(name)) or item.get(name) == []
            ),
            {},
        )
        | item
    )


def frame_rows(item: Object, text_key: str | None) -> list[Any] | None:
    """The rows of a data frame that was saved by column, split, or keyed by id."""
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
