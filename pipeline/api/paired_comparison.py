"""Gathering the predictions of several classifiers on one split, for the paired comparison of `compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.errors import UserError
from ...core.progress import say
from ...corpus.settings import WHOLE_SPLIT
from ...finetune.evaluation import PREDICTIONS, read_labels, seed_folder
from ...finetune.scores import BASELINES, CROSS_VALIDATION, remarks
from ...finetune.splits import Columns, load_splits, scored_rows, train_and_dev_rows
from ...inference.classifier import Classifier
from ...scoring.tables import Comparison, ComparisonRow
from ...tasks import TASKS
from ...tasks.formatting import load_prediction
from ...tasks.task import Task
from ..store.integrity import require_intact
from ..store.scores import checked_record, contaminated_rows_of
from ..store.store import Artifact, Checkpoint, Store
from .handle import ModelHandle

Stored = Artifact | Checkpoint


def compare_classifiers(
    models: list[ModelHandle], store: Store, data: str | None, split_name: str | None, metric: str | None
) -> Comparison:
    """Compare models on a dataset. Those trained on it give their stored predictions, and the others are run."""
    if summarizer := next((model for model in models if model.summarizes), None):
        raise UserError(
            f"compare takes classifiers, and {summarizer.label} is a summarizer. `tuitbert ls` has its ROUGE."
        )
    dataset = _find_dataset(store, data, models)
    splits = load_splits(str(dataset.folder), "label")
    task = TASKS[splits.task].task.from_references(splits["train"]["label"])
    metric = metric or task.metric
    artifacts = [_if_trained_on(model.stored, dataset) for model in models]
    if all(each and each.record["settings"].get("folds") for each in artifacts):
        splits[CROSS_VALIDATION] = train_and_dev_rows(splits)
    labelled = (name for name in ("test", CROSS_VALIDATION) if name in splits and scored_rows(splits[name], "label"))
    split_name = split_name or next(labelled, "dev")
    if split_name not in splits or not scored_rows(split := splits[split_name], "label"):
        raise UserError(f"{dataset.ref} has no labelled {split_name} split.")
    variants = _unseen_rows(models, artifacts, split_name, split)
    say(
        f"Comparing {metric} on the {split_name} split of {dataset.ref}. "
        f"Each p is against {models[0].label}, with Holm's correction."
    )
    for remark in filter(None, (remarks(checked_record(each), split_name) for each in artifacts if each)):
        say(remark)

    def read(folders: list[Path]) -> list[list[Any]]:
        return [[load_prediction(task, line) for line in read_labels(split_name, split, folder)] for folder in folders]

    systems = []
    for model, artifact in zip(models, artifacts, strict=True):
        if artifact:
            systems.append((model.label, read(seed_folders(artifact, split_name))))
        else:
            classifier = _suitable_classifier(model, split, task)
            systems.append((model.label, [classifier.predict(split["text"], split.get("context"))]))
            task = replace(task, labels=list(dict.fromkeys([*task.labels, *classifier.labels])))
    baselines = next(filter(None, map(_baseline_folders, filter(None, artifacts))), {})
    names, predictions = zip(*systems, *((name, read([folder])) for name, folder in baselines.items()), strict=True)
    results = zip(names, task.compare(split["label"], variants, predictions, metric), strict=True)
    rows = [
        ComparisonRow(name, each.by_variant, each.mean, each.interval, each.seeds, each.p_value)
        for name, each in results
    ]
    return Comparison(metric, split_name, rows)


def if_tasks_differ(models: list[ModelHandle]) -> list[Stored]:
    """Return the models' artifacts if all are classifiers that no one dataset could score, and otherwise none."""
    classifiers = [model.stored for model in models if model.stored and _training_data(model.stored)]
    if len(classifiers) < len(models):
        return []
    first, *others = (each.record["metrics"] for each in classifiers)
    is_one_task = all(each["task"] == first["task"] and {*each["labels"]} >= {*first["labels"]} for each in others)
    return [] if is_one_task else classifiers


def _training_data(model: Stored) -> list[dict[str, Any]]:
    """Return the manifest's entry for a classifier's dataset, in a list that is empty for any other model."""
    return model.record["inputs"].get("data", []) if model.record["kind"] == "classify" else []


def _find_dataset(store: Store, ref: str | None, models: list[ModelHandle]) -> Stored:
    """Return the dataset that `ref` names, or by default the first stored classifier's."""
    own = ((each.store, data["artifact"]) for each in models if each.stored for data in _training_data(each.stored))
    if not ref:
        store, ref = next(own, (store, None))
    if not ref:
        raise UserError("None of these is a classifier in the store. Name the dataset to compare them on with --data.")
    dataset = store.resolve(ref)
    if dataset.record["kind"] != "dataset":
        raise UserError(f"--data: {dataset.ref} is not a dataset.")
    require_intact(store, dataset, thoroughly=True)
    return dataset


def _if_trained_on(model: Stored | None, dataset: Stored) -> Artifact | None:
    if isinstance(model, Artifact) and any(data["content"] == dataset.content for data in _training_data(model)):
        return model
    return None


def _unseen_rows(
    models: list[ModelHandle], artifacts: list[Artifact | None], split_name: str, split: Columns
) -> dict[str, list[int]]:
    """Return, by variant, the labelled rows that none of the models was trained on.

    A model's stored predictions date from before any refit, so for those only the rows that it had seen by then count.
    """
    excluded: set[int] = set()
    for model, artifact in zip(models, artifacts, strict=True):
        seen = contaminated_rows_of(artifact, model.store).get(split_name) if artifact else None
        if seen is None:
            seen = model.seen_data.was_trained_on(split["text"]).nonzero()[0].tolist()
        excluded.update(row for row in seen if split["label"][row] is not None)
        if not scored_rows(split, "label", excluded):
            raise UserError(
                f"{model.label} has learnt the rows of {split_name}, or near copies of them, so its score there would "
                "be inflated. Compare on a dataset with a test split that none of these models has learnt."
            )
    if excluded:
        say(f"{len(excluded):,} rows are left out for every model, since one has learnt them or near copies.")
    variants = scored_rows(split, "label", excluded)
    return {variant: rows for variant, rows in variants.items() if variant != WHOLE_SPLIT} or variants


def _suitable_classifier(model: ModelHandle, split: Columns, task: Task) -> Classifier:
    """Load a classifier, and refuse it unless it has the dataset's task and all its labels."""
    classifier = model.classifier
    if classifier.task.name != task.name:
        raise UserError(f"{model.label} is a {classifier.task.name} model, and the dataset's task is {task.name}.")
    labels = {name for gold in split["label"] if gold is not None for name in task.names_in(gold)}
    if unknown := labels - {*classifier.task.names}:
        raise UserError(f"{model.label} does not know the labels {sorted(unknown)}; it has {classifier.task.names}.")
    return classifier


def seed_folders(model: Artifact, split: str) -> list[Path]:
    """Return the folder of each seed's predictions. A refitted model has only one set for test."""
    folder, seeds = model.folder / PREDICTIONS, model.record["metrics"].get("seeds")
    if not seeds or (model.record["settings"].get("refit") and split == "test"):
        return [folder]
    if all(map(Path.is_dir, folders := [seed_folder(folder, seed) for seed in seeds["seeds"]])):
        return folders
    say(f"{model.ref} stores the predictions of only one seed, the best on dev, so its row is that seed's.")
    return [folder]


def _baseline_folders(model: Artifact) -> dict[str, Path]:
    """Return the folder of each baseline's predictions, by the title of its row."""
    scored = checked_record(model)["metrics"]["baselines"]
    return {
        f"{title} baseline": model.folder / PREDICTIONS / name for name, title in BASELINES.items() if name in scored
    }
