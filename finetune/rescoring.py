"""Correcting the metrics that release 0.1.0 stored, which may count rows that the model was trained on.

A classifier is scored again from its stored predictions. Other models' scores on a contaminated split are withheld.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core import migrations
from ..core.settings import with_defaults
from ..core.stage import Metrics
from ..tasks import TASKS
from .contamination import LeftOut, SeenData, contaminated_rows, fold_groups, loosely_grouped_rows
from .evaluation import PREDICTIONS, Evaluator, seed_folder
from .scores import CROSS_VALIDATION
from .splits import Splits, train_and_dev_rows


def rescore_classifier(
    folder: Path, manifest: dict[str, Any], dataset: Path, inputs: Sequence[SeenData], members: Sequence[SeenData]
) -> tuple[Metrics, LeftOut]:
    """Return a classifier's metrics without its contaminated rows, and those rows.

    `members` are the ensemble members that gave out-of-fold predictions, and `inputs` its other source models.
    """
    splits, settings, metrics = Splits(dataset), manifest["settings"], manifest["metrics"]
    left_out = contaminated_rows(splits, settings, inputs, members)
    if settings["folds"]:
        rows, first_dev_row = train_and_dev_rows(splits), len(splits["train"]["text"])
        leaked = loosely_grouped_rows(rows, fold_groups(rows, settings["group_by"]), settings["group_by"])
        left_out[CROSS_VALIDATION] = sorted({*left_out[CROSS_VALIDATION], *leaked})
        left_out["dev"] = [row - first_dev_row for row in left_out[CROSS_VALIDATION] if row >= first_dev_row]
    task = TASKS[splits.task].task.from_references([*splits["train"]["label"], *settings.get("phrases", {})])
    evaluator, predictions = Evaluator(task, splits, settings, left_out), folder / PREDICTIONS
    # That release stored only the main metric for each seed, and no interval for the one that selected the model.
    if any(left_out.values()) or "seeds" in metrics or evaluator.metric != metrics["metric"]:
        seeds = [seed for seed in metrics.get("seeds", {}).get("seeds", []) if seed_folder(predictions, seed).is_dir()]
        unaffected = without_splits(metrics, [name for name, rows in left_out.items() if rows])
        metrics = with_defaults(evaluator.report(predictions, seeds), unaffected)
    counts = {name: {"train": len(rows)} for name, rows in left_out.items()}
    metrics = with_defaults({"leaks": counts}, migrations.without_tuned_baseline(metrics, settings))
    if evaluator.has_constant_predictions(predictions):
        metrics["constant"] = True
    return metrics, left_out


def rescore_summarizer(metrics: Metrics, dataset: Path) -> Metrics:
    left_out = contaminated_rows(Splits(dataset), {})
    return without_splits(metrics, [name for name, rows in left_out.items() if rows])


def rescore_export(metrics: Metrics, dataset: Path, seen: SeenData) -> Metrics:
    splits = Splits(dataset)
    contaminated = [name for name in splits if name != "train" and seen.was_trained_on(splits[name]["text"]).any()]
    kept = without_splits(metrics, contaminated)
    if "dev" in contaminated:
        kept["check"] = {key: value for key, value in metrics["check"].items() if key not in ("source", "export")}
    return kept


def without_splits(metrics: Metrics, splits: list[str]) -> Metrics:
    """Return the metrics without any that were measured on one of these splits."""

    def others(by_split: Metrics) -> Metrics:
        return {name: each for name, each in by_split.items() if name not in splits}

    kept = others(metrics)
    for key in kept.keys() & {"transfer", "calibration"}:
        if kept[key]["split"] in splits:
            del kept[key]
    if "seeds" in kept:
        kept["seeds"] = others(kept["seeds"])
    if "baselines" in kept:
        kept["baselines"] = {system: others(each) for system, each in kept["baselines"].items()}
    if {"dev", CROSS_VALIDATION} & {*splits}:
        kept.pop("dev_score", None)
        if "search" in kept:
            kept["search"] = {key: kept["search"][key] for key in ("bounds", "chosen")}
    return kept
