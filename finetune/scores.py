"""The scores in a manifest, and the caveats to show with them. This module has no heavy import."""

from collections.abc import Mapping
from typing import Any

from ..core.stage import Metrics
from ..corpus.settings import WHOLE_SPLIT

CROSS_VALIDATION = "cross_validation"  # the name under which train and dev are scored together
BASELINES = {"tfidf": "TF-IDF", "frequent_tag": "Most frequent tag", "majority": "Majority", "mean": "Mean"}
CONSTANT_PREDICTIONS = "it gives one answer to everything"
UNSCORED = "no score, since it had learnt its held-out rows; rebuild it and its dataset with --force"


def training_splits(settings: Mapping[str, Any]) -> list[str]:
    """Return the splits that a stage's final model is trained on."""
    return ["train", "dev"] if settings.get("folds") or settings.get("refit") else ["train"]


def was_selected_on_dev(record: Mapping[str, Any]) -> bool:
    """Return whether dev selected the model's epoch, trial, seed, thresholds, bias or calibration."""
    settings = record["settings"]
    selected = {"best_epoch", "search", "thresholds", "seeds"} & record["metrics"].keys()
    return not settings.get("folds") and bool(selected or settings.get("tune_bias") or settings.get("calibrate"))


def caveats(record: Mapping[str, Any], split: str) -> list[str]:
    """Return the notes that must accompany a stored score on this split wherever it is shown."""
    leaks, notes = record["metrics"].get("leaks", {}).get(split, {}), []
    if split == "dev" and was_selected_on_dev(record):
        notes.append("optimistic, since dev chose the model")
    if count := leaks.get("train"):
        notes.append(f"without {count:,} rows that it had learnt")
    if count := leaks.get("pretraining"):
        notes.append(f"{count:,} of its texts were in pretraining")
    return notes


def remarks(record: Mapping[str, Any], split: str) -> str:
    """Return a model's caveats as one sentence to print beside a table, or an empty string."""
    notes = [*([CONSTANT_PREDICTIONS] if record["metrics"].get("constant") else []), *caveats(record, split)]
    return f"{record['name']}: {'; '.join(notes)}." if notes else ""


def by_variant(cross_validation: Metrics) -> Metrics:
    """Return the cross-validation scores by variant, as those of a split are laid out."""
    return {WHOLE_SPLIT: cross_validation, **cross_validation["variants"]}


def scores_in(metrics: Metrics) -> dict[str, Metrics]:
    """Return the scores by split and variant. Cross-validation takes the place of dev, whose rows it includes."""
    splits = {name: metrics[name] for name in ("dev", "test") if name in metrics}
    if CROSS_VALIDATION in metrics:
        splits.pop("dev", None)
        return {CROSS_VALIDATION: by_variant(metrics[CROSS_VALIDATION])} | splits
    return splits
