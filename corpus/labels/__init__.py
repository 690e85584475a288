"""Turns the labels in files into gold labels. Each task has a module here, with a `parse` and a `validate`."""

from collections.abc import Sequence

from ...core.errors import UserError
from ...tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TAGGING
from ...tasks.task import Task
from ..readers.record import Record, has_spans
from . import multi_label, regression, single_label, tagging
from .checks import RecordsBySplit

LABEL_MODULES = {SINGLE_LABEL: single_label, MULTI_LABEL: multi_label, REGRESSION: regression, TAGGING: tagging}


def parse_labels(task_name: str, records: Sequence[Record], model: Task | None = None) -> None:
    """Replace each record's raw label with a gold label, or with None if it is missing, and keep any `votes`.

    `model` is the task of a trained model that will be scored on the records. Its labels settle ambiguous cells.
    """
    for record in records:
        if task_name != TAGGING and has_spans(record.label):
            raise UserError(f"{record.place}: the label marks parts of the text. For that, set task: tagging.")
    LABEL_MODULES[task_name].parse(records, model)


def validate_labels(task_name: str, splits: RecordsBySplit) -> None:
    """Raise a `UserError` that names the first doubtful label. Every row of the train split must have a label."""
    LABEL_MODULES[task_name].validate(splits)
