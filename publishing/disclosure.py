"""Which of a run's settings others may be shown: figures, and choices among our own names.

Anything else may be a path, a column named after a person, or a quotation of the data."""

from collections.abc import Callable
from typing import Any

from ..finetune.classify.methods import methods_with

Values = dict[str, Any]

BLOCKS = {"model", "memory", "masking", "optimizer", "schedule", "sweep", "max_rows", "resources"}
CHOICES = {
    *("task", "unlabelled", "encoding", "languages", "language", "since", "until", "method", "precision"),
    *("preset", "architecture", "position_encoding", "attention", "objective", "pair_objective", "strategy", "name"),
    *("pooling", "compatibility", "distribution", "conventions", "distance", "positions", "audits"),
    # These name labels and variants, which the scores show too.
    *("select_by", "train_on", "select_on", "variants"),
}


def _attends(values: Values) -> bool:
    return values["method"] == "att-lstm" or values.get("pooling") in ("attention", "co-attention")


# Settings that do nothing unless another one is given.
IN_EFFECT: dict[str, Callable[[Values], Any]] = {
    "teacher_weight": lambda values: values.get("teacher"),
    "lexicon_weight": lambda values: values.get("lexicons"),
    "phrase_weight": lambda values: values.get("phrases"),
    "trials": lambda values: values.get("search"),
    "like_share": lambda values: values.get("like"),
    "dev_share": lambda values: not values.get("dev"),
    "memory": lambda values: not isinstance(values["memory"], dict) or values["memory"]["layers"],
    "compatibility": _attends,
    "distribution": _attends,
}


def disclosed(record: Values) -> Values:
    """From a run's record, the safe settings that took effect, with what its search or its sweep chose."""
    metrics = record.get("metrics", {})
    values = record["settings"] | metrics.get("search", {}).get("chosen", {})
    if record["kind"] == "classify":
        values = {key: value for key, value in values.items() if values["method"] in methods_with(key)}
    if "optimizer" in values and "lr" in metrics:
        values["optimizer"] = values["optimizer"] | {"lr": metrics["lr"]}
    if "best_epoch" in metrics:  # fine-tuning works these out where they are unset
        values |= {key: metrics[key] for key in ("epochs", "batch_size", "lr") if key in metrics}
    return _safe(values)


def _safe(values: Values) -> Values:
    shown = {}
    for key, value in values.items():
        if key in IN_EFFECT and not IN_EFFECT[key](values):
            continue
        if key in BLOCKS and isinstance(value, dict):
            value = _safe(value)
        elif not (key in CHOICES or _is_figure(value)):
            continue
        if value not in (None, [], {}):
            shown[key] = value
    return shown


def _is_figure(value: Any) -> bool:
    return all(map(_is_figure, value)) if isinstance(value, list) else isinstance(value, int | float)
