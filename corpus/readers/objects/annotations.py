"""Converts the exports of annotation tools and of data frames to objects with plain keys."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ....core.errors import how_to_name, listed
from ..fields import unpack_answer
from ..layout import FileLayout, find_columns
from ..record import Unreadable, Votes, has_spans
from .twitter import Object, as_object, as_objects

Annotation = dict[str, Any]  # one annotator's answer to each question
_UNFINISHED = ("discarded", "draft")  # the states of a response in Argilla that is no vote


class Project:
    """The tasks of one file from an annotation tool. It notices a project that asks more than one question."""

    def __init__(self, layout: FileLayout) -> None:
        self.layout, self.questions = layout, dict[str, None]()

    def flatten(self, id: Any, data: Object, annotations: list[Annotation]) -> Object:
        """Return a task's data, with the annotators' answers as its label."""

        def votes(question: str) -> Votes:
            return Votes(annotation.get(question, []) for annotation in annotations)

        if len(data) == 1 and "text" not in find_columns(tuple(data), self.layout):
            data = data | {"text": next(iter(data.values()))}
        flat = {"id": id} | data
        asked = dict.fromkeys(question for annotation in annotations for question in annotation)
        if "label" in self.layout.named:
            # An annotator who found nothing to mark has left no answer, but has voted.
            unanswered = [name for name in self.layout.named["label"][:1] if name not in flat and not asked]
            return flat | {question: votes(question) for question in (*asked, *unanswered)}
        self.questions |= asked
        if len(self.questions) > 1 and self.layout.wants("label"):
            problem = f"the project asks several questions ({listed(self.questions)})"
            raise Unreadable(f"{problem}. Choose one with {how_to_name('label')}")
        # A label that was imported with the task may be a model's prediction, so only annotations are read.
        others = {key: value for key, value in flat.items() if "label" not in find_columns((key,), self.layout)}
        return others | {"label": votes(next(iter(self.questions), "")) or None}


def label_studio_task(task: Object, project: Project) -> Object:
    """Read the annotations that are marked as ground truth, or else all. Predictions are never read."""
    given = as_objects(task.get("annotations") or task.get("completions"))
    done = [each for each in given if not each.get("was_cancelled")]
    chosen = [each for each in done if each.get("ground_truth")] or done
    return project.flatten(task.get("id"), task["data"], list(map(_label_studio_answers, chosen)))


def _label_studio_answers(annotation: Object) -> Annotation:
    answers: Annotation = {}
    spans = defaultdict(list)
    for result in as_objects(annotation.get("result")):
        if isinstance(value := result.get("value"), dict) and result.get("type") != "textarea":
            if "start" in value:
                spans[str(result.get("from_name"))].append(value)
            else:
                answers[str(result.get("from_name"))] = unpack_answer(value)
    return answers | spans


def argilla_record(record: Object, project: Project) -> Object:
    """Read the responses, which are listed by question or, before Argilla 2, by annotator. Suggestions are not read."""
    by_user = [
        {question: as_object(answer).get("value") for question, answer in as_object(response.get("values")).items()}
        for response in as_objects(record.get("responses"))
        if response.get("status") not in _UNFINISHED
    ]
    by_question = (
        (response.get("user_id") or number, question, response.get("value"), response.get("status"))
        for question, responses in as_object(record.get("responses")).items()
        for number, response in enumerate(as_objects(responses))
    )
    id = record.get("external_id") or record.get("id")
    return project.flatten(id, record["fields"], by_user or _by_annotator(by_question))


def flat_argilla_record(record: Object, project: Project) -> Object:
    """Read a record as Argilla exports it to a data set, with a list under `QUESTION.responses`."""

    def responses() -> Iterator[tuple[Any, str, Any, Any]]:
        for key, values in record.items():
            if key.endswith(".responses") and isinstance(values, list):
                states = dict(enumerate(found)) if isinstance(found := record.get(f"{key}.status"), list) else {}
                for number, value in enumerate(values):
                    yield number, key.removesuffix(".responses"), value, states.get(number)

    return project.flatten(record.get("id"), record, _by_annotator(responses()))


def _by_annotator(responses: Iterator[tuple[Any, str, Any, Any]]) -> list[Annotation]:
    annotations = defaultdict(dict)
    for annotator, question, value, status in responses:
        if status not in _UNFINISHED:
            annotations[str(annotator)][question] = value
    return list(annotations.values())


def prodigy_task(task: Object) -> Object:
    """Read the options or the spans that were accepted. A task that was rejected or ignored has no label."""
    label = task.get("accept", task.get("spans", task.get("label")))
    return task | {"label": label if task["answer"] == "accept" else None, "annotator": task.get("_annotator_id")}


def doccano_annotations(item: Object) -> Object:
    """Read doccano 1.0 to 1.2, which lists every user's labels or spans together."""
    by_user = defaultdict(list)
    for each in as_objects(item["annotations"]):
        by_user[str(each.get("user"))].append(each if "start_offset" in each else each["label"])
    return item | {"label": Votes(by_user.values())}


def listed_votes(item: Object) -> Object:
    """Read the shared tasks that list the annotators, and a label for each of them."""
    size = len(item["annotators"])
    lists = {key: value for key, value in item.items() if isinstance(value, list) and len(value) == size}
    return item | {key: Votes(value) for key, value in lists.items() if not has_spans(value)}


def with_spans_as_label(item: Object, layout: FileLayout) -> Object:
    """Take the spans for the label, in the objects that keep them under a key of their own."""
    for name in ("spans", "entities"):
        if has_spans(item.get(name)) or (item.get(name) == [] and layout.verbatim):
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
