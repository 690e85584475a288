"""Reading the scores in a manifest, without any heavy import."""

from collections.abc import Mapping
from typing import Any

from ..core.stage import Metrics
from ..corpus.settings import WHOLE_SPLIT

CROSS_VALIDATION = "cross_validation"  # stands beside the splits, for train and dev together
BASELINES = {"tfidf": "TF-IDF", "frequent_tag": "Most frequent tag", "majority": "Majority", "mean": "Mean"}
ONE_ANSWER = "it gives one answer to everything"
UNSCORED = "no score, since it had learnt its held-out rows; rebuild it and its dataset with --force"


def learnt_splits(settings: Mapping[str, Any]) -> list[str]:
    """Those that the model which a stage keeps is trained on."""
    return ["train", "dev"] if settings.get("folds") or settings.get("refit") else ["train"]


def chose_on_dev(record: Mapping[str, Any]) -> bool:
    settings = record["settings"]
    chose = {"best_epoch", "search", "thresholds", "seeds"} & record["metrics"].keys()
    return not settings.get("folds") and bool(chose or settings.get("tune_bias") or settings.get("calibrate"))


def caveats(record: Mapping[str, Any], split: str) -> list[str]:
    """What must be said wherever a stored score on this split is shown."""
    leaks, notes = record["metrics"].get("leaks", {}).get(split, {}), []
    if split == "dev" and chose_on_dev(record):
        notes.append("optimistic, since dev chose the model")
    if count := leaks.get("train"):
        notes.append(f"without {count:,} rows that it had learnt")
    if count := leaks.get("pretraining"):
        notes.append(f"{count:,} of its texts were in pretraining")
    return notes


def remarks(record: Mapping[str, Any], split: str) -> str:
    """The caveats of a model's row in a table, as a sentence to print beside it. It may be empty."""
    notes = [*([ONE_ANSWER] if record["metrics"].get("constant") else []), *caveats(record, split)]
    return f"{record['name']}: {'; '.join(notes)}." if notes else ""


def by_variant(cross_validation: Metrics) -> Metrics:
    """Its scores, laid out as a split's are."""
    return {WHOLE_SPLIT: cross_validation, **cross_validation["variants"]}


def scores_in(metrics: Metrics) -> dict[str, Metrics]:
    """By split and variant. Cross-validation takes the place of dev, whose rows it includes."""
    splits = {name: metrics[name] for name in ("dev", "test") if name in metrics}
    if CROSS_VALIDATION in metrics:
        splits.pop("dev", None)
        return {CROSS_VALIDATION: by_variant(metrics[CROSS_VALIDATION])} | splits
    return splits
