"""The scores in a manifest, and the caveats to show with them. This module has no heavy import."""

from collections.abc import Collection, Mapping
from statistics import fmean
from typing import Any

from ..core.stage import Metrics
from ..corpus.settings import WHOLE_SPLIT

CROSS_VALIDATION = "cross_validation"  # the name under which train and dev are scored together
BASELINES = {"tfidf": "TF-IDF", "frequent_tag": "Most frequent tag", "majority": "Majority", "mean": "Mean"}
CONSTANT_PREDICTIONS = "it gives one answer to everything"
REFIT_DISCARDED = "a refit did far worse, so the model from before it is kept"
UNSCORED = "no score, since it had learnt its held-out rows; rebuild it and its dataset with --force"


def training_splits(settings: Mapping[str, Any]) -> list[str]:
    """Return the splits that a stage's final model is trained on."""
    return ["train", "dev"] if settings.get("folds") or settings.get("refit") else ["train"]


def track_sources(per_variant: str, variant: str, in_train: Collection[str]) -> list[str]:
    """Return the variants from which a track's model for `variant` learns."""
    return sorted(each for each in in_train if (each == variant) == (per_variant == "own") and each != WHOLE_SPLIT)


def was_selected_on_dev(record: Mapping[str, Any]) -> bool:
    """Return whether dev selected the model's epoch, trial, seed, thresholds, bias or calibration."""
    settings, models = record["settings"], [record["metrics"], *record["metrics"].get("per_variant", {}).values()]
    selected = any({"best_epoch", "search", "thresholds", "seeds"} & metrics.keys() for metrics in models)
    return not settings.get("folds") and bool(selected or settings.get("tune_bias") or settings.get("calibrate"))


def caveats(record: Mapping[str, Any], split: str) -> list[str]:
    """Return the notes that must accompany a stored score on this split wherever it is shown."""
    leaks, notes = record["metrics"].get("leaks", {}).get(split, {}), []
    # In the cross-lingual track, a variant's own rows have no part in choosing the model that they score.
    if split == "dev" and was_selected_on_dev(record) and record["settings"].get("per_variant") != "others":
        notes.append("optimistic, since dev chose the model")
    if split == "test" and record["metrics"].get("refit_discarded"):
        notes.append(REFIT_DISCARDED)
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


def shown_variants(record: Mapping[str, Any], split: str) -> list[str]:
    """Return the variants whose mean score stands for a model: a track's, those that it is meant for, or `all`."""
    settings, scored = record["settings"], scores_in(record["metrics"])[split].keys() - {WHOLE_SPLIT}
    if settings.get("per_variant"):
        return sorted(scored)
    own = scored.intersection(settings.get("select_on") or settings.get("train_on", ()))
    # The overall score of cross-validation has only those variants' rows already.
    return sorted(own) if own and own != scored and split != CROSS_VALIDATION else [WHOLE_SPLIT]


def mean_scores(by_variant: Metrics, variants: list[str], metric: str) -> Metrics:
    """Return the scores of one variant, or the rows of several and their mean in one metric."""
    if len(variants) == 1:
        return by_variant[variants[0]]
    scores = [by_variant[variant] for variant in variants]
    return {metric: fmean(each[metric] for each in scores), "rows": sum(each["rows"] for each in scores)}
