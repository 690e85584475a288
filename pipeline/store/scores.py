"""What a stored model has learnt, and the scores that may therefore be shown for it.

Heavy imports are lazy, since `ls` needs them only for what an earlier release stored.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ... import __version__
from ...core import migrations
from ...core.errors import Failure
from ...core.files import digest, read_json, write_json
from ...core.progress import warn
from ...core.settings import with_defaults
from ...finetune.scores import CROSS_VALIDATION, chose_on_dev, learnt_splits
from .integrity import require_intact
from .lineage import ancestors, makers
from .store import Artifact, Checkpoint, Store, Work, artifact_at, manifest_in, readable

if TYPE_CHECKING:
    from ...finetune.evaluation import LeftOut
    from ...finetune.exposure import Exposure, HeldOut

Record = dict[str, Any]


def exposure_at(folder: Path, store: Store) -> "Exposure":
    """Of the model in a folder. A copy of an artifact is known by its manifest, if `store` holds its inputs."""
    from ...finetune.exposure import Exposure

    return exposure_of(found, _home_of(found, store)) if (found := manifest_in(folder)) else Exposure()


def gives_one_answer(folder: Path, store: Store) -> bool:
    """An export answers as the model that it was made from."""
    if not (model := manifest_in(folder)):
        return False
    store = _home_of(model, store)
    if model.record["kind"] == "export" and (source := _source_of(model, store)):
        return gives_one_answer(source.folder, store)
    return checked_record(model, store)["metrics"].get("constant", False)


def exposure_of(model: Artifact | Checkpoint, store: Store) -> "Exposure":
    from ...finetune.classify.methods import METHODS
    from ...finetune.exposure import Exposure, Rows

    learnt, chosen_on = [], []
    for run in [model, *ancestors(store, model.record["inputs"])]:
        record, settings = run.record, run.record["settings"]
        for origin in _named_by_folder(run, store, *record["inputs"]):
            inherited = exposure_of(origin, _home_of(origin, store))
            learnt, chosen_on = [*learnt, *inherited.learnt], [*chosen_on, *inherited.chosen_on]
        if record["kind"] not in ("classify", "summarize") or "data" not in record["inputs"]:
            continue
        if not (dataset := _input(run, "data", store)):
            warn(f"the dataset of {record['name']} is not in this store, so what it has learnt is not known.")
            continue
        if record["kind"] == "summarize" or METHODS[settings["method"]].learns:
            variants = settings.get("train_on", ())
            learnt += [Rows(dataset=dataset.folder, split=name, variants=variants) for name in learnt_splits(settings)]
        if chose_on_dev(record):
            variants = settings.get("select_on") or settings.get("train_on", ())
            chosen_on.append(Rows(dataset=dataset.folder, split="dev", variants=variants))
    return Exposure(learnt=tuple(learnt), chosen_on=tuple(chosen_on), held_out=_held_out(model, store))


def checked_record(found: Artifact | Checkpoint | Work, store: Store | None = None) -> Record:
    """Its record, with no score that rests on rows that the model had learnt."""
    if isinstance(found, Artifact) and _needs_checking(found):
        return found.record | {"metrics": _checked(found, (store or Store(found.folder.parents[1])).root)["metrics"]}
    return found.record


def left_out_of(model: Artifact, store: Store) -> "LeftOut":
    """By split, the rows that a classifier had learnt when it gave its stored answers."""
    from ...finetune.predictions import LEFT_OUT, PREDICTIONS

    if _needs_checking(model):
        return _checked(model, store.root)["left_out"]
    return read_json(model.folder / PREDICTIONS / LEFT_OUT)


def _held_out(model: Artifact | Checkpoint, store: Store) -> "HeldOut | None":
    from ...finetune.exposure import HeldOut
    from ...finetune.predictions import PREDICTIONS

    if model.record["kind"] == "export":  # the same network
        source = _source_of(model, store)
        return source and _held_out(source, _home_of(source, store))
    if not isinstance(model, Artifact) or model.record["kind"] != "classify":
        return None
    if not (dataset := _input(model, "data", store)) or not (model.folder / PREDICTIONS).is_dir():
        return None
    split = CROSS_VALIDATION if model.record["settings"]["folds"] else "dev"
    if (left_out := left_out_of(model, store).get(split)) is None:  # it could not be checked
        return None
    return HeldOut(
        dataset=dataset.folder, split=split, predictions=model.folder / PREDICTIONS, left_out=tuple(left_out)
    )


def _home_of(artifact: Artifact, store: Store) -> Store:
    """Where its inputs are. Those of a copy can only be sought in `store`."""
    return Store(artifact.folder.parents[1]) if artifact_at(artifact.folder) else store


def _source_of(export: Artifact | Checkpoint, store: Store) -> Artifact | None:
    return _input(export, "model", store) or next(_named_by_folder(export, store, "model"), None)


def _named_by_folder(run: Artifact | Checkpoint | Work, store: Store, *keys: str) -> Iterator[Artifact]:
    """The artifacts among its inputs that the recipe gave as folders: in this store, or still where they were."""
    for origin in (used["origin"] for key in keys for used in run.record["inputs"].get(key, []) if "origin" in used):
        stored = (each for name in store.names() for each in store.versions(name) if readable(each))
        candidates = filter(None, [manifest_in((store.root.resolve() / origin["path"]).resolve()), *stored])
        yield from islice((each for each in candidates if each.record["fingerprint"] == origin["fingerprint"]), 1)


def _inputs(run: Artifact | Checkpoint | Work, store: Store, *keys: str) -> Iterator[Artifact]:
    used = {key: run.record["inputs"].get(key, []) for key in keys}
    return (maker for _, maker in makers(store, used) if isinstance(maker, Artifact))


def _input(run: Artifact | Checkpoint | Work, key: str, store: Store) -> Artifact | None:
    return next(_inputs(run, store, key), None)


def _needs_checking(artifact: Artifact) -> bool:
    record = artifact.record
    return record["kind"] in _CHECKS and "data" in record["inputs"] and migrations.has_unchecked_scores(record)


@cache
def _checked(artifact: Artifact, root: Path) -> Record:
    """Its `metrics` without the rows that it had learnt, and those rows as `left_out`. An artifact never changes."""
    store, record = Store(root), artifact.record
    memo = root / ".cache" / "scores" / f"{digest([__version__, record['fingerprint'], record['files']])[:32]}.json"
    with suppress(OSError, ValueError):
        return read_json(memo)
    try:
        if not (dataset := _input(artifact, "data", store)):
            raise Failure("its dataset is not in this store")
        for each in (artifact, dataset):
            require_intact(store, each)
    except Failure:  # then only the copies that it counted itself are known
        leaky = [name for name, counts in record["metrics"].get("leaks", {}).items() if counts["train"]]
        return {"metrics": _without(record["metrics"], leaky), "left_out": {}}
    checked = _CHECKS[record["kind"]](artifact, dataset, store)
    with suppress(OSError):  # a store that is read-only still works, only slower
        memo.parent.mkdir(parents=True, exist_ok=True)
        write_json(memo, checked)
    return checked


def _check_classifier(model: Artifact, dataset: Artifact, store: Store) -> Record:
    """It is scored again from its stored answers."""
    from ...finetune.evaluation import Evaluator, fold_groups, learnt_rows, loosely_tied_rows
    from ...finetune.predictions import PREDICTIONS, seed_folder
    from ...finetune.splits import Splits, pooled
    from ...tasks import TASKS

    splits, settings, metrics = Splits(dataset.folder), model.record["settings"], model.record["metrics"]
    members = [each for each in _inputs(model, store, "members") if migrations.answered_out_of_fold(each.record)]
    others = [each for each in _inputs(model, store, "encoder", "teacher", "members") if each not in members]
    left_out = learnt_rows(
        splits, settings, *([exposure_of(each, store) for each in some] for some in (others, members))
    )
    if settings["folds"]:
        rows, first = pooled(splits), len(splits["train"]["text"])
        tied = loosely_tied_rows(rows, fold_groups(rows, settings["group_by"]), settings["group_by"])
        left_out[CROSS_VALIDATION] = sorted({*left_out[CROSS_VALIDATION], *tied})
        left_out["dev"] = [row - first for row in left_out[CROSS_VALIDATION] if row >= first]
    task = TASKS[splits.task].task.of([*splits["train"]["label"], *settings.get("phrases", {})])
    evaluator, folder = Evaluator(task, splits, settings, left_out), model.folder / PREDICTIONS
    if any(left_out.values()) or "seeds" in metrics:  # of which it kept only the chief metric
        seeds = [seed for seed in metrics.get("seeds", {}).get("seeds", []) if seed_folder(folder, seed).is_dir()]
        unaffected = _without(metrics, [name for name, rows in left_out.items() if rows])
        metrics = with_defaults(evaluator.report(folder, seeds), unaffected)
    counts = {name: {"train": len(rows)} for name, rows in left_out.items()}
    metrics = with_defaults({"leaks": counts}, migrations.without_tuned_baseline(metrics, settings))
    return {"metrics": metrics | ({"constant": True} if evaluator.has_one_answer(folder) else {}), "left_out": left_out}


def _check_summarizer(model: Artifact, dataset: Artifact, store: Store) -> Record:
    from ...finetune.evaluation import learnt_rows
    from ...finetune.splits import Splits

    left_out = learnt_rows(Splits(dataset.folder), {})
    return {"metrics": _without(model.record["metrics"], [name for name, rows in left_out.items() if rows])}


def _check_export(export: Artifact, data: Artifact, store: Store) -> Record:
    from ...finetune.splits import Splits

    exposure, metrics = exposure_of(export, store), export.record["metrics"]
    splits = Splits(data.folder) if data.record["kind"] == "dataset" else {}
    learnt = [name for name in splits if name != "train" and exposure.has_learnt(splits[name]["text"]).any()]
    check = {key: each for key, each in metrics["check"].items() if key not in ("source", "export")}
    return {"metrics": _without(metrics, learnt) | ({"check": check} if "dev" in learnt else {})}


_CHECKS = {"classify": _check_classifier, "summarize": _check_summarizer, "export": _check_export}


def _without(metrics: Record, splits: list[str]) -> Record:
    """Less every figure that was taken on one of these splits."""

    def others(by_split: Record) -> Record:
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
