"""Gathering the predictions of classifiers and files of answers on one split, for a paired comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from pathlib import Path
from typing import Any

from ...core.errors import UserError, listed
from ...core.outputs import Output
from ...core.progress import say
from ...corpus.answers import apply_label_names, match_answers, require_all_answered
from ...corpus.labels.checks import require_known_labels
from ...corpus.readers.layout import FileLayout
from ...corpus.readers.record import Record, texts_of
from ...corpus.settings import WHOLE_SPLIT
from ...finetune.evaluation import PREDICTIONS, read_labels, read_probabilities, seed_folder
from ...finetune.scores import BASELINES, CROSS_VALIDATION, remarks
from ...finetune.splits import Columns, ids_of, load_splits, rows_by_variant, rows_of, scored_rows, train_and_dev_rows
from ...inference.classifier import Classifier
from ...inference.formats import config_of, variant_folders
from ...labelling.error_analysis import SystemOutput, write_errors
from ...scoring.tables import Comparison, ComparisonRow
from ...tasks import SINGLE_LABEL, TASKS, labels_in
from ...tasks.formatting import load_prediction
from ...tasks.task import Prediction, Task
from ..store.integrity import require_intact
from ..store.scores import checked_record, contaminated_rows_of
from ..store.store import Artifact, Checkpoint, Store
from .answer_files import parsed_answers, read_references
from .handle import ModelHandle

Stored = Artifact | Checkpoint
System = ModelHandle | Path  # a path is that of a file of answers


@dataclass(frozen=True)
class TestSet:
    """The labelled rows that systems are compared on: a split of a stored dataset, or a file."""

    title: str
    name: str  # of the split
    split: Columns
    task: Task
    dataset: Stored | None = None

    @cached_property
    def records(self) -> list[Record]:
        split, ids = self.split, ids_of(self.split)
        columns = {name: split[name] for name in ("text", "label", "context") if name in split}
        variants = ["" if variant == WHOLE_SPLIT else variant for variant in split["variant"]]
        return [
            Record(row + 1, id, variant=variants[row], **{name: values[row] for name, values in columns.items()})
            for row, id in enumerate(ids)
        ]

    def stored_predictions(self, folder: Path) -> list[Prediction]:
        return [load_prediction(self.task, line) for line in read_labels(self.name, self.split, folder)]


def compare_classifiers(
    systems: list[System], store: Store, data: str | None, split: str | None, metric: str | None, errors: Output | None
) -> Comparison:
    """Compare models and files of answers. A model is run only if it has no stored predictions."""
    models = [each for each in systems if isinstance(each, ModelHandle)]
    if summarizer := next((model for model in models if model.summarizes), None):
        raise UserError(
            f"compare takes classifiers, and {summarizer.label} is a summarizer. `tuitbert ls` has its ROUGE."
        )
    is_file = data and Path(data).is_file()
    test = _read_test_set(Path(data or ""), models) if is_file else _stored_test_set(store, data, split, models)
    artifacts = {model: found for model in models if (found := _if_trained_on(model.stored, test.dataset))}
    metric = metric or str(next((model.metrics["metric"] for model in artifacts), test.task.metric))
    variants = _unseen_rows(models, artifacts, test)
    outputs = [
        _answers_in(each, test, variants) if isinstance(each, Path) else _output_of(each, artifacts.get(each), test)
        for each in systems
    ]
    variants = _answered_by_all(variants, outputs)
    say(f"Comparing {metric} on {test.title}. Each p is against {outputs[0].name}, with Holm's correction.")
    for remark in filter(None, (remarks(checked_record(each), test.name) for each in artifacts.values())):
        say(remark)

    runs = []
    for system, output in zip(systems, outputs, strict=True):
        seeds = seed_folders(artifacts[system], test.name) if system in artifacts else []
        runs.append((output.name, list(map(test.stored_predictions, seeds)) or [output.predictions]))
    baselines = next(filter(None, map(_baseline_folders, artifacts.values())), {})
    runs += [(name, [test.stored_predictions(folder)]) for name, folder in baselines.items()]
    run_labels = (label for each in models if each not in artifacts for label in labels_in(config_of(_folder(each))))
    task = replace(test.task, labels=list(dict.fromkeys([*test.task.labels, *run_labels])))
    names, predictions = zip(*runs, strict=True)
    results = zip(names, task.compare(test.split["label"], variants, predictions, metric), strict=True)
    if errors:
        write_errors(task, test.records, sorted(chain(*variants.values())), outputs, errors)
    rows = [
        ComparisonRow(name, each.by_variant, each.mean, each.interval, each.seeds, each.p_value)
        for name, each in results
    ]
    return Comparison(metric, test.name, rows)


def if_tasks_differ(systems: list[System]) -> list[Stored]:
    """Return the models' artifacts if all are classifiers that no one dataset could score, and otherwise none."""
    stored = (each.stored for each in systems if isinstance(each, ModelHandle))
    if len(classifiers := [each for each in stored if each and _training_data(each)]) < len(systems):
        return []
    first, *others = (each.record["metrics"] for each in classifiers)
    is_one_task = all(each["task"] == first["task"] and {*each["labels"]} >= {*first["labels"]} for each in others)
    return [] if is_one_task else classifiers


def _training_data(model: Stored) -> list[dict[str, Any]]:
    """Return the manifest's entry for a classifier's dataset, in a list that is empty for any other model."""
    return model.record["inputs"].get("data", []) if model.record["kind"] == "classify" else []


def _stored_test_set(store: Store, ref: str | None, name: str | None, models: list[ModelHandle]) -> TestSet:
    dataset = _find_dataset(store, ref, models)
    splits, artifacts = load_splits(dataset.folder, "label"), [_if_trained_on(each.stored, dataset) for each in models]
    if artifacts and all(each and each.record["settings"].get("folds") for each in artifacts):
        splits[CROSS_VALIDATION] = train_and_dev_rows(splits)
    labelled = (each for each in ("test", CROSS_VALIDATION) if each in splits and scored_rows(splits[each], "label"))
    name = name or next(labelled, "dev")
    if name not in splits or not scored_rows(splits[name], "label"):
        raise UserError(f"{dataset.ref} has no labelled {name} split.")
    task = TASKS[splits.task].task.from_references(splits["train"]["label"])
    return TestSet(f"the {name} split of {dataset.ref}", name, splits[name], task, dataset)


def _read_test_set(path: Path, models: list[ModelHandle]) -> TestSet:
    """Read a labelled file for the first model's task, and with the names that it gives the labels."""
    kind = next((model.task for model in models), SINGLE_LABEL)
    records = read_references([path], [], FileLayout(task=kind))
    for model in models[:1]:
        apply_label_names(records, model.metrics.get("label_names", {}), labels_in(config_of(_folder(model))))
    split = {name: [getattr(record, name) for record in records] for name in ("id", "text", "label", "context")}
    if not (labels := [label for label in split["label"] if label is not None]):
        raise UserError(f"--data: {path} has no labels to compare on.")
    return TestSet(
        str(path), "test", split | {"variant": [WHOLE_SPLIT] * len(records)}, TASKS[kind].task.from_references(labels)
    )


def _find_dataset(store: Store, ref: str | None, models: list[ModelHandle]) -> Stored:
    """Return the dataset that `ref` names, or by default the first stored classifier's."""
    own = ((each.store, data["artifact"]) for each in models if each.stored for data in _training_data(each.stored))
    if not ref:
        store, ref = next(own, (store, None))
    if not ref:
        raise UserError("None of these is a classifier in the store. Name a dataset or a labelled file with --data.")
    dataset = store.resolve(ref)
    if dataset.record["kind"] != "dataset":
        raise UserError(f"--data: {dataset.ref} is not a dataset.")
    require_intact(store, dataset, thoroughly=True)
    return dataset


def _if_trained_on(model: Stored | None, dataset: Stored | None) -> Artifact | None:
    if (
        dataset
        and isinstance(model, Artifact)
        and any(data["content"] == dataset.content for data in _training_data(model))
    ):
        return model
    return None


def _unseen_rows(
    models: list[ModelHandle], artifacts: dict[ModelHandle, Artifact], test: TestSet
) -> dict[str, list[int]]:
    """Return, by variant, the labelled rows that none of the models was trained on.

    A model's stored predictions date from before any refit, so for those only the rows that it had seen by then count.
    """
    split, excluded = test.split, set[int]()
    for model in models:
        seen = contaminated_rows_of(artifacts[model], model.store).get(test.name) if model in artifacts else None
        if seen is None:
            seen = []
            for part, rows in _models_with_rows(model, test):
                seen += compress(rows, part.seen_data.was_trained_on(texts_of(test.records[row] for row in rows)))
        excluded.update(row for row in seen if split["label"][row] is not None)
        if not scored_rows(split, "label", excluded):
            raise UserError(
                f"{model.label} has learnt the rows of {test.title}, or near copies of them, so its score there would "
                "be inflated. Compare on a dataset with a test split that none of these models has learnt."
            )
    if excluded:
        say(f"{len(excluded):,} rows are left out for every model, since one has learnt them or near copies.")
    variants = scored_rows(split, "label", excluded)
    return {variant: rows for variant, rows in variants.items() if variant != WHOLE_SPLIT} or variants


def _output_of(model: ModelHandle, artifact: Artifact | None, test: TestSet) -> SystemOutput:
    """Return a model's stored predictions or, without an `artifact`, new ones. A track answers only its variants."""
    if artifact:
        folder = artifact.folder / PREDICTIONS
        probabilities = read_probabilities(test.name, folder) if test.task.name == SINGLE_LABEL else None
        confidences = None if probabilities is None else probabilities.max(axis=1).tolist()
        return SystemOutput(model.label, test.stored_predictions(folder), confidences)
    if None in test.split["text"]:
        raise UserError(f"{model.label} needs texts to answer, and {test.title} has only labels.")
    answers = {}
    for part, rows in _models_with_rows(model, test):
        split = rows_of(test.split, rows)
        classifier = _suitable_classifier(part, split, test.task)
        answers |= zip(rows, classifier.answers(split["text"], split.get("context")), strict=True)
    return SystemOutput.from_answers(model.label, test.task, list(map(answers.get, range(len(test.records)))))


def _models_with_rows(model: ModelHandle, test: TestSet) -> list[tuple[ModelHandle, Sequence[int]]]:
    """Return each of a track's models with its variant's rows, or any other model with all the rows."""
    folders = variant_folders(_folder(model))
    return [
        (ModelHandle(str(folders[variant]), model.store, model.device, quiet=True), rows)
        for variant, rows in rows_by_variant(test.split).items()
        if variant in folders
    ] or [(model, range(len(test.records)))]


def _folder(model: ModelHandle) -> Path:
    assert model.source  # only `lead` has none, and it is no classifier
    return model.source.path


def _suitable_classifier(model: ModelHandle, split: Columns, task: Task) -> Classifier:
    """Load a classifier, and refuse it unless it has the dataset's task and all its labels."""
    classifier = model.classifier
    if classifier.task.name != task.name:
        raise UserError(f"{model.label} is a {classifier.task.name} model, and the dataset's task is {task.name}.")
    labels = {name for gold in split["label"] if gold is not None for name in task.names_in(gold)}
    if unknown := labels - {*classifier.task.names}:
        raise UserError(f"{model.label} does not know the labels {sorted(unknown)}; it has {classifier.task.names}.")
    return classifier


def _answers_in(path: Path, test: TestSet, variants: dict[str, list[int]]) -> SystemOutput:
    """Return the answers in a file. It may leave out whole variants, but none of the compared rows of the others."""
    names = test.dataset.record["settings"].get("label_names", {}) if test.dataset else {}
    matched, unknown = match_answers(parsed_answers(path, FileLayout(label_names=names), test.task), test.records)
    begun = [each for each in variants.values() if any(matched[row] for row in each)]
    rows = list(chain(*begun or variants.values()))
    remedy = f"They are those of {test.title}. Choose others with --split or --data."
    require_all_answered(str(path), [test.records[row] for row in rows], [matched[row] for row in rows], remedy)
    require_known_labels(test.task, filter(None, (matched[row] for row in rows)), "the data's")
    if unknown and None in test.split["id"]:  # The numbers of the rows are then not those of the file's lines.
        raise UserError(f"{unknown[0].place}: {test.title} has no ids, and too few rows to have a row {unknown[0].id}.")
    if unknown:
        say(f"{len(unknown):,} ids of {path} are not in {test.title}, such as {unknown[0].id}, and are passed over.")
    return SystemOutput(str(path), [answer and answer.label for answer in matched])


def _answered_by_all(variants: dict[str, list[int]], outputs: list[SystemOutput]) -> dict[str, list[int]]:
    for output in outputs:
        if lacking := [variant for variant, rows in variants.items() if output.predictions[rows[0]] is None]:
            if len(lacking) == len(variants):
                raise UserError(
                    f"{output.name} has no answers for {listed(lacking)}, which are all that the rest share."
                )
            say(f"{output.name} has no answers for {listed(lacking)}, so the table leaves that out.")
            variants = {variant: rows for variant, rows in variants.items() if variant not in lacking}
    return variants


def seed_folders(model: Artifact, split: str) -> list[Path]:
    """Return the folder of each seed's predictions. A refitted model has one set for test, and an ensemble one."""
    folder, seeds, settings = model.folder / PREDICTIONS, model.record["metrics"].get("seeds"), model.record["settings"]
    if not seeds or settings.get("average_seeds") or (settings.get("refit") and split == "test"):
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
