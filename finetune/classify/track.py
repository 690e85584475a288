"""A track: one model for each variant, whose predictions are joined and scored as those of one system.

Each model is what a stage with `train_on` would give, and keeps its own predictions for all of dev. An ensemble of
tracks is selected on those, so that no variant's labels reach its cross-lingual model by way of another's.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...core.files import link_or_copy, write_json
from ...core.stage import Metrics
from ...inference.formats import CONFIG, TRACK, VARIANTS, variant_folders
from ..evaluation import PREDICTIONS, Evaluator, labels_file, read_probabilities, write_probabilities
from ..scores import track_sources
from ..splits import Splits, rows_by_variant
from .settings import ClassifySettings

# What holds for a track if it holds for any of its models.
_FLAGS = ("constant", "dev_is_before_refit", "refit_discarded")


def settings_by_variant(settings: ClassifySettings, splits: Splits) -> dict[str, ClassifySettings]:
    """Return the settings of each variant's model."""
    variants, by_variant = splits.variants, {}
    for variant in settings.track_variants(variants):
        sources = track_sources(settings.per_variant or "", variant, variants["train"])
        changes = {"per_variant": None, "train_on": sources, "select_on": sorted(variants["dev"].intersection(sources))}
        if members := getattr(settings, "members", None):
            changes["members"] = [str(variant_folders(Path(each)).get(variant, each)) for each in members]
        # They are not validated again: an ensemble takes no `train_on`, but its baselines must follow the track.
        by_variant[variant] = settings.model_copy(update=changes)
    return by_variant


def join_models(
    settings: ClassifySettings, splits: Splits, models: Mapping[str, tuple[Evaluator, Metrics]], output: Path
) -> tuple[Evaluator, Metrics]:
    """Make a track of the models that are saved under `output`, each given with its evaluator and training metrics."""
    first, first_metrics = next(iter(models.values()))
    config = {"model_type": TRACK, "labels": first.task.labels, "variants": list(models)}
    write_json(output / CONFIG, config | first.task.config())
    evaluator = Evaluator(first.task, splits, settings.model_dump(), {})
    for name in evaluator.splits:
        evaluator.left_out[name] = _join_split(
            name, evaluator, {key: each for key, (each, _) in models.items()}, output
        )

    by_variant = {variant: {"train_on": own.settings["train_on"]} | each for variant, (own, each) in models.items()}
    metrics: Metrics = {flag: True for flag in _FLAGS if any(flag in each for each in by_variant.values())}
    if "seeds" in first_metrics:
        metrics["seeds"] = {"seeds": first_metrics["seeds"]["seeds"]}
    texts_cut = sum(each["texts_cut"] for each in by_variant.values())
    return evaluator, metrics | {"texts_cut": texts_cut, "per_variant": by_variant}


def _join_split(name: str, whole: Evaluator, evaluators: Mapping[str, Evaluator], output: Path) -> list[int]:
    """Take each variant's predictions from its own model, baselines and seeds. Return the contaminated rows."""
    split, left_out, joined = whole.splits[name], [], None
    for variant, rows in rows_by_variant(split).items():
        evaluator, folder = evaluators[variant], output / VARIANTS / variant / PREDICTIONS
        for file in folder.rglob(labels_file(name, variant, folder).name):
            (copy := output / PREDICTIONS / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(file, copy)
        own_rows = rows_by_variant(evaluator.splits[name])[variant]  # its test split has no other variant's
        left_out += np.array(rows)[np.isin(own_rows, evaluator.left_out[name])].tolist()
        if (probabilities := read_probabilities(name, folder)) is not None:
            joined = np.empty((len(split["text"]), probabilities.shape[1])) if joined is None else joined
            joined[rows] = probabilities[own_rows]
    if joined is not None:
        write_probabilities(joined, name, output / PREDICTIONS)
    return sorted(left_out)
