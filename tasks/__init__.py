"""The table of tasks. It imports nothing heavy; a task's own module needs numpy and no more."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from .task import Task

SINGLE_LABEL, MULTI_LABEL, REGRESSION, TAGGING = "single-label", "multi-label", "regression", "tagging"
DECIMALS = 6  # of a number in a sheet


@dataclass(frozen=True)
class TaskType:
    source: str  # the `module:class` of its `Task`
    problem_type: str | None  # as `transformers` calls it
    metrics: tuple[str, ...]  # those that are shown, the chief one first
    methods: tuple[str, ...] | None = None  # None for all
    lacks: tuple[str, ...] = ()  # the keys of `classify` that it has no use for
    per_token: bool = False

    @property
    def stock_class(self) -> str:
        return "ForTokenClassification" if self.per_token else "ForSequenceClassification"

    @property
    def pipeline(self) -> str:
        return "token-classification" if self.per_token else "text-classification"

    @property
    def task(self) -> "type[Task]":
        return resolve_name(f"{__package__}.{self.source}")


_WHOLE_TEXTS = ("encoder", "frozen", "tfidf", "average", "te", "dan", "att-lstm", "lstm", "cnn")
_FOR_CLASSES = ("calibrate", "tune_bias", "phrases", "teacher")
TASKS = {
    SINGLE_LABEL: TaskType("single_label:SingleLabel", "single_label_classification", ("macro_f1", "accuracy")),
    MULTI_LABEL: TaskType(
        "multi_label:MultiLabel",
        "multi_label_classification",
        ("macro_f1", "micro_f1", "exact_match"),
        _WHOLE_TEXTS,
        _FOR_CLASSES,
    ),
    REGRESSION: TaskType(
        "regression:Regression", "regression", ("rmse", "pearson"), _WHOLE_TEXTS, (*_FOR_CLASSES, "soft_labels")
    ),
    TAGGING: TaskType(
        "tagging:Tagging",
        None,
        ("entity_f1", "accuracy"),
        ("encoder",),
        (*_FOR_CLASSES, "soft_labels", "pooling", "folds"),
        per_token=True,
    ),
}
if TYPE_CHECKING:
    TaskName = str
else:
    TaskName = Literal[*TASKS]


def task_name(config: Mapping[str, Any]) -> str:
    """Of the model that a config.json describes, decided as `transformers` decides it."""
    if any(name.endswith(TASKS[TAGGING].stock_class) for name in config.get("architectures") or []):
        return TAGGING
    named = (name for name, each in TASKS.items() if each.problem_type == config.get("problem_type", ""))
    return next(
        (name for name in named if name != TAGGING), REGRESSION if len(labels_in(config)) == 1 else SINGLE_LABEL
    )


def task_of(config: Mapping[str, Any]) -> "Task":
    return TASKS[task_name(config)].task.from_config(config)


def labels_in(config: Mapping[str, Any]) -> list[str]:
    """In the order of the logits. `transformers` leaves its two default names out of the file."""
    names = {int(index): name for index, name in (config.get("id2label") or {}).items()}
    return [names[index] for index in sorted(names)] or list(config.get("labels") or ["LABEL_0", "LABEL_1"])
