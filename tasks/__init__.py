"""The table of task types. This module imports nothing heavy, and no task's module imports torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

from ..scoring.metrics import CLASSIFICATION_METRICS, MULTI_LABEL_METRICS, REGRESSION_METRICS, TAGGING_METRICS

if TYPE_CHECKING:
    from .task import Task

SINGLE_LABEL, MULTI_LABEL, REGRESSION, TAGGING = "single-label", "multi-label", "regression", "tagging"
DECIMALS = 6  # The precision of a number in a spreadsheet.


@dataclass(frozen=True)
class TaskType:
    """What can be known of a task without importing its class."""

    source: str  # The `module:class` of its `Task`.
    problem_type: str | None  # Its name in a `transformers` config.
    arrow_type: str  # How the name of its labels' Arrow type begins, by which a stored dataset shows its task.
    metrics: tuple[str, ...]  # The metrics that are shown, with the primary one first.
    per_token: bool = False

    @property
    def stock_class(self) -> str:
        """The suffix of the `transformers` model classes for this task."""
        return "ForTokenClassification" if self.per_token else "ForSequenceClassification"

    @property
    def pipeline(self) -> str:
        """The name of the `transformers` pipeline for this task."""
        return "token-classification" if self.per_token else "text-classification"

    @property
    def task(self) -> "type[Task]":
        return resolve_name(f"{__package__}.{self.source}")


TASKS = {
    SINGLE_LABEL: TaskType("single_label:SingleLabel", "single_label_classification", "string", CLASSIFICATION_METRICS),
    MULTI_LABEL: TaskType(
        "multi_label:MultiLabel", "multi_label_classification", "list<item: string", MULTI_LABEL_METRICS
    ),
    REGRESSION: TaskType("regression:Regression", "regression", "double", REGRESSION_METRICS),
    TAGGING: TaskType("tagging:Tagging", None, "list<item: struct", TAGGING_METRICS, per_token=True),
}
if TYPE_CHECKING:
    TaskName = str
else:
    TaskName = Literal[*TASKS]


def task_name(config: Mapping[str, Any]) -> str:
    """Return the task of the model that a config.json describes, by the rules of `transformers`."""
    if any(name.endswith(TASKS[TAGGING].stock_class) for name in config.get("architectures") or []):
        return TAGGING
    for name, task in TASKS.items():
        if task.problem_type and task.problem_type == config.get("problem_type"):
            return name
    return REGRESSION if len(labels_in(config)) == 1 else SINGLE_LABEL


def task_from_config(config: Mapping[str, Any]) -> "Task":
    return TASKS[task_name(config)].task.from_config(config)


def labels_in(config: Mapping[str, Any]) -> list[str]:
    """Return a model's labels in the order of its logits. `transformers` does not save its two default names."""
    id2label = {int(index): label for index, label in (config.get("id2label") or {}).items()}
    return [id2label[index] for index in sorted(id2label)] or list(config.get("labels") or ["LABEL_0", "LABEL_1"])
