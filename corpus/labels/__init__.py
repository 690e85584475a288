"""Turns the labels in files into gold labels.

Each task has a module here, which can `parse` raw labels, `combine` several annotators' and `validate` the result.
"""

from collections.abc import Sequence

from ...core.errors import UserError
from ...tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TAGGING, TASKS
from ...tasks.task import Task
from ..readers.record import Record, has_spans
from . import multi_label, regression, single_label, tagging
from .annotators import annotated_copies, cast_votes
from .checks import RecordsBySplit, require_one_label_per_id

LABEL_MODULES = {SINGLE_LABEL: single_label, MULTI_LABEL: multi_label, REGRESSION: regression, TAGGING: tagging}


def parse_labels(task_name: str, records: Sequence[Record], model: Task | None = None) -> None:
    """Replace each record's raw label with a gold label, or with None if it is missing, and keep any `votes`.

    `model` is the task of a trained model that will be scored on the records. Its labels settle ambiguous cells.
    """
    for record in records:
        if task_name != TAGGING and has_spans(record.label):
            raise UserError(f"{record.place}: the label marks parts of the text. For that, set task: tagging.")
    LABEL_MODULES[task_name].parse(records, model)


def merge_annotators(task_name: str, records: Sequence[Record]) -> list[Record]:
    """Return the parsed records of one split, with one for each text that has a row for each annotator."""
    texts, names_in = annotated_copies(records), TASKS[task_name].task.names_in
    voters = cast_votes(texts, marks_nothing=lambda label: isinstance(label, list) and not names_in(label))
    merged: dict[int, Record | None] = {}
    for copies, rows in zip(texts, voters, strict=True):
        merged |= dict.fromkeys(map(id, copies)) | {id(copies[0]): (rows or copies)[0]}
        if len(rows) > 1:
            LABEL_MODULES[task_name].combine(rows[0], [record.label for record in rows])
    return [kept for record in records if (kept := merged.get(id(record), record))]


def validate_labels(task_name: str, splits: RecordsBySplit) -> None:
    """Raise a `UserError` that names the first doubtful label. Every row of the train split must have a label."""
    LABEL_MODULES[task_name].validate(splits)
    # Ids are compared only within a split, because TASS itself labels a tweet differently in train and in dev.
    for records in splits.values():
        require_one_label_per_id(records)
