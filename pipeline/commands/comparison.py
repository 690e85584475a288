"""Gathering the predictions that `compare` sets side by side."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import UserError
from ...core.progress import say
from ...corpus.settings import WHOLE_SPLIT
from ...finetune.predictions import PREDICTIONS, read_labels, seed_folder
from ...finetune.scores import BASELINES, CROSS_VALIDATION, remarks
from ...finetune.splits import Columns, load_splits, pooled, scored_rows
from ...inference.classifier import Classifier
from ...scoring.comparison import Standing
from ...tasks import TASKS
from ...tasks.task import Prediction, Task
from ..run.models import Model
from ..store.integrity import require_intact
from ..store.scores import checked_record, left_out_of
from ..store.store import Artifact, Checkpoint, Store


def compare_models(
    models: list[Model], store: Store, data: str | None, split_name: str | None, metric: str | None
) -> tuple[str, list[tuple[str, Standing]]]:
    """The metric, by default the task's chief one, and each system's standing by it."""
    for model in (model for model in models if model.summarizes):
        raise UserError(f"compare takes classifiers, and {model.label} is a summarizer. `tuitbert ls` has its ROUGE.")
    stored = [model.source.stored if model.source else None for model in models]
    dataset = _dataset(store, data, stored)
    splits = load_splits(str(dataset.folder), "label")
    task = TASKS[splits.task].task.of(splits["train"]["label"])
    metric = metric or task.metric
    own = [each if isinstance(each, Artifact) and _learnt_from(each, dataset) else None for each in stored]
    if all(each and each.record["settings"].get("folds") for each in own):
        splits[CROSS_VALIDATION] = pooled(splits)
    labelled = (name for name in ("test", CROSS_VALIDATION) if name in splits and scored_rows(splits[name], "label"))
    split_name = split_name or next(labelled, "dev")
    if split_name not in splits or not scored_rows(split := splits[split_name], "label"):
        raise UserError(f"{dataset.ref} has no labelled {split_name} split.")
    variants = _rows_that_none_learnt(models, own, split_name, split)
    say(f"{metric} on the {split_name} split of {dataset.ref}; each p is against {models[0].label}, by Holm.")
    for remark in filter(None, (remarks(checked_record(found), split_name) for found in own if found)):
        say(remark)

    def stored_in(folder: Path) -> list[Prediction]:
        return list(map(task.parsed, read_labels(split_name, split, folder)))

    systems, baselines = [], []
    for model, found in zip(models, own, strict=True):
        if found:
            folder = found.folder / PREDICTIONS
            systems.append((model.label, list(map(stored_in, _seed_folders(found, split_name)))))
            baselines = baselines or [
                (f"{title} baseline", [stored_in(folder / name)])
                for name, title in BASELINES.items()
                if name in checked_record(found)["metrics"]["baselines"]
            ]
        else:
            classifier = _suited(model, split, task)
            systems.append((model.label, [classifier.predict(split["text"], split.get("context"))]))
            task = replace(task, labels=list(dict.fromkeys([*task.labels, *classifier.labels])))
    titles, answers = zip(*systems, *baselines, strict=True)
    return metric, list(zip(titles, task.standings(split["label"], variants, answers, metric), strict=True))


def _rows_that_none_learnt(
    models: list[Model], own: list[Artifact | None], name: str, split: Columns
) -> dict[str, list[int]]:
    """By variant. A model that is `own` to the dataset answers from the store, as it did before any refit."""
    left_out: set[int] = set()
    for model, found in zip(models, own, strict=True):
        stored = left_out_of(found, model.store).get(name) if found else None
        learnt = np.flatnonzero(model.exposure.has_learnt(split["text"])).tolist() if stored is None else stored
        left_out.update(row for row in learnt if split["label"][row] is not None)
        if not scored_rows(split, "label", left_out):
            raise UserError(
                f"{model.label} has learnt the rows of {name}, or near copies of them, so its score there would be "
                "inflated. Compare on a dataset with a test split that none of these models has learnt."
            )
    if left_out:
        say(f"{len(left_out):,} rows are left out for every model, since one has learnt them or near copies.")
    variants = scored_rows(split, "label", left_out)
    return {variant: rows for variant, rows in variants.items() if variant != WHOLE_SPLIT} or variants


def of_different_tasks(models: list[Model]) -> list[dict[str, Any]]:
    """Their manifests, if all are in the store and no one dataset could score them all."""
    stored = [model.source.stored for model in models if model.source and model.source.stored]
    if len(stored) < len(models) or not all(map(_data_of, stored)):
        return []
    first, *others = (each.record["metrics"] for each in stored)
    alike = all(each["task"] == first["task"] and {*each["labels"]} >= {*first["labels"]} for each in others)
    return [] if alike else list(map(checked_record, stored))


def _data_of(found: Artifact | Checkpoint) -> list[dict[str, Any]]:
    return found.record["inputs"].get("data", []) if found.record["kind"] == "classify" else []


def _learnt_from(found: Artifact | Checkpoint, dataset: Artifact | Checkpoint) -> bool:
    return any(data["content"] == dataset.content for data in _data_of(found))


def _dataset(store: Store, named: str | None, stored: list[Artifact | Checkpoint | None]) -> Artifact | Checkpoint:
    own = [data["artifact"] for each in filter(None, stored) for data in _data_of(each)]
    if not named and not own:
        raise UserError("None of these is a classifier in the store. Name the dataset to compare them on with --data.")
    dataset = store.resolve(named or own[0])
    if dataset.record["kind"] != "dataset":
        raise UserError(f"--data: {dataset.ref} is not a dataset.")
    require_intact(store, dataset, thoroughly=True)
    return dataset


def _suited(model: Model, split: Columns, task: Task) -> Classifier:
    classifier = model.classifier()
    if (theirs := classifier.task).name != task.name:
        raise UserError(f"{model.label} is a {theirs.name} model, and the dataset's task is {task.name}.")
    names = {name for truth in split["label"] if truth is not None for name in task.names_in(truth)}
    if strangers := names - {*theirs.names}:
        raise UserError(f"{model.label} does not know the labels {sorted(strangers)}; it has {theirs.names}.")
    return classifier


def _seed_folders(found: Artifact | Checkpoint, split: str) -> list[Path]:
    """A model that was refitted is one model on test, whatever seeds chose it."""
    folder, seeds = found.folder / PREDICTIONS, found.record["metrics"].get("seeds")
    if not seeds or (found.record["settings"].get("refit") and split == "test"):
        return [folder]
    if all(map(Path.is_dir, folders := [seed_folder(folder, seed) for seed in seeds["seeds"]])):
        return folders
    say(f"{found.ref} holds the answers of one seed, the best on dev, so its row is that seed's.")
    return [folder]
