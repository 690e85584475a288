"""The data that a stored model was trained on, traced through its lineage, and the scores that may be shown for it.

Heavy imports are lazy, because `ls` needs them only for what release 0.1.0 stored.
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
from ...core.files import json_digest, read_json, write_json
from ...core.progress import warn
from ...finetune.scores import CROSS_VALIDATION, track_sources, training_splits, was_selected_on_dev
from ...inference.formats import VARIANTS
from .integrity import require_intact
from .lineage import ancestors, producers
from .store import Artifact, Checkpoint, Store, Work, artifact_at, manifest_in, readable

if TYPE_CHECKING:
    from ...finetune.contamination import HeldOutPredictions, LeftOut, SeenData

Manifest = dict[str, Any]


def checked_record(found: Artifact | Checkpoint | Work, store: Store | None = None) -> Manifest:
    """Return its record, without any score that rests on rows that the model was trained on."""
    if isinstance(found, Artifact) and _needs_rescoring(found):
        return found.record | {"metrics": _rescored(found, (store or Store(found.folder.parents[1])).root)["metrics"]}
    return found.record


def contaminated_rows_of(model: Artifact, store: Store) -> "LeftOut":
    """Return, by split, the rows that a classifier had been trained on when it made its stored predictions."""
    from ...finetune.evaluation import LEFT_OUT, PREDICTIONS

    if _needs_rescoring(model):
        return _rescored(model, store.root)["left_out"]
    return read_json(model.folder / PREDICTIONS / LEFT_OUT)


def predicts_a_constant(folder: Path, store: Store) -> bool:
    """Return whether the model in a folder, or the source of an export, gives one answer to every text."""
    if not (model := manifest_in(folder)):
        return False
    store = _home_store(model, store)
    if model.record["kind"] == "export" and (source := _export_source(model, store)):
        return predicts_a_constant(source.folder, store)
    return checked_record(model, store)["metrics"].get("constant", False)


def seen_data_at(folder: Path, store: Store) -> "SeenData":
    """Return what the model in a folder has seen. A copy of an artifact is traced if `store` holds its inputs."""
    from ...finetune.contamination import SeenData

    if not (found := manifest_in(folder)):
        return SeenData()
    return _seen_data(found, _home_store(found, store), folder.name if folder.parent.name == VARIANTS else None)


def _seen_data(model: Artifact | Checkpoint, store: Store, variant: str | None = None) -> "SeenData":
    """`variant` names one of a track's models. Without it, a track has seen what any of them has."""
    from ...finetune.classify.settings import METHODS
    from ...finetune.contamination import SeenData, SplitRows

    trained_on, selected_on = [], []
    for run in [model, *ancestors(store, model.record["inputs"])]:
        record, settings = run.record, run.record["settings"]
        for origin in _inputs_by_folder(run, store, *record["inputs"]):
            inherited = _seen_data(origin, _home_store(origin, store))
            trained_on += inherited.trained_on
            selected_on += inherited.selected_on
        if record["kind"] not in ("classify", "summarize") or "data" not in record["inputs"]:
            continue
        if not (dataset := _input(run, "data", store)):
            warn(f"the dataset of {record['name']} is not in this store, so what it has learnt is not known.")
            continue
        variants = settings.get("train_on", ())
        if variant and settings.get("per_variant"):
            variants = tuple(track_sources(settings["per_variant"], variant, dataset.record["metrics"]["train"]))
        methods = settings.get("search", {}).get("method", [settings["method"]])
        if record["kind"] == "summarize" or any(METHODS[name].learns for name in methods):
            splits = training_splits(settings)
            trained_on += [SplitRows(dataset=dataset.folder, split=name, variants=variants) for name in splits]
        if was_selected_on_dev(record):
            variants = settings.get("select_on") or variants
            selected_on.append(SplitRows(dataset=dataset.folder, split="dev", variants=variants))
    held_out = _held_out(model, store, variant)
    return SeenData(trained_on=tuple(trained_on), selected_on=tuple(selected_on), held_out=held_out)


def _held_out(model: Artifact | Checkpoint, store: Store, variant: str | None = None) -> "HeldOutPredictions | None":
    """Return a classifier's stored predictions on dev or out of fold. An export has those of its source."""
    from ...finetune.contamination import HeldOutPredictions
    from ...finetune.evaluation import LEFT_OUT, PREDICTIONS

    if model.record["kind"] == "export":
        source = _export_source(model, store)
        return source and _held_out(source, _home_store(source, store))
    if not isinstance(model, Artifact) or model.record["kind"] != "classify":
        return None
    if not (dataset := _input(model, "data", store)) or not (model.folder / PREDICTIONS).is_dir():
        return None
    split = CROSS_VALIDATION if model.record["settings"]["folds"] else "dev"
    predictions = (model.folder / VARIANTS / variant if variant else model.folder) / PREDICTIONS
    left_out = read_json(predictions / LEFT_OUT) if variant else contaminated_rows_of(model, store)
    # It could not be rescored, or it is a whole track, whose predictions are those of no one model.
    if split not in left_out or (model.record["settings"].get("per_variant") and not variant):
        return None
    return HeldOutPredictions(
        dataset=dataset.folder, split=split, predictions=predictions, left_out=tuple(left_out[split])
    )


def _home_store(artifact: Artifact, store: Store) -> Store:
    """Return the store that holds an artifact, or `store` for a copy that is outside any."""
    return Store(artifact.folder.parents[1]) if artifact_at(artifact.folder) else store


def _export_source(export: Artifact | Checkpoint, store: Store) -> Artifact | None:
    return _input(export, "model", store) or next(_inputs_by_folder(export, store, "model"), None)


def _inputs_by_folder(run: Artifact | Checkpoint | Work, store: Store, *keys: str) -> Iterator[Artifact]:
    """Yield the input artifacts that the recipe named by folder, if they are still there or are in this store."""
    for origin in (used["origin"] for key in keys for used in run.record["inputs"].get(key, []) if "origin" in used):
        stored = (each for name in store.names() for each in store.versions(name) if readable(each))
        candidates = filter(None, [manifest_in((store.root.resolve() / origin["path"]).resolve()), *stored])
        yield from islice((each for each in candidates if each.record["fingerprint"] == origin["fingerprint"]), 1)


def _inputs(run: Artifact | Checkpoint | Work, store: Store, *keys: str) -> Iterator[Artifact]:
    used = {key: run.record["inputs"].get(key, []) for key in keys}
    return (maker for _, maker in producers(store, used) if isinstance(maker, Artifact))


def _input(run: Artifact | Checkpoint | Work, key: str, store: Store) -> Artifact | None:
    return next(_inputs(run, store, key), None)


def _needs_rescoring(artifact: Artifact) -> bool:
    record = artifact.record
    has_scores = record["kind"] in ("classify", "summarize", "export") and "data" in record["inputs"]
    return has_scores and migrations.has_unchecked_scores(record)


@cache
def _rescored(artifact: Artifact, root: Path) -> dict[str, Any]:
    """Return its corrected `metrics` and its contaminated rows as `left_out`. They are also cached in the store."""
    store, record = Store(root), artifact.record
    cached = (
        root / ".cache" / "scores" / f"{json_digest([__version__, record['fingerprint'], record['files']])[:32]}.json"
    )
    with suppress(OSError, ValueError, TypeError):
        checksum, result = read_json(cached)
        if checksum == json_digest(result):
            return result
    from ...finetune import rescoring

    metrics, left_out = record["metrics"], {}
    if not (data := _input(artifact, "data", store)) or not _are_intact(store, artifact, data):
        # Only the duplicates that the stage itself counted are known.
        leaky = [name for name, counts in metrics.get("leaks", {}).items() if counts["train"]]
        return {"metrics": rescoring.without_splits(metrics, leaky), "left_out": left_out}
    if record["kind"] == "classify":
        members = [each for each in _inputs(artifact, store, "members") if migrations.answered_out_of_fold(each.record)]
        others = [each for each in _inputs(artifact, store, "encoder", "teacher", "members") if each not in members]
        seen = ([_seen_data(each, store) for each in models] for models in (others, members))
        metrics, left_out = rescoring.rescore_classifier(artifact.folder, record, data.folder, *seen)
    elif record["kind"] == "summarize":
        metrics = rescoring.rescore_summarizer(metrics, data.folder)
    elif data.record["kind"] == "dataset":  # An export may have been checked on a corpus, which gives no score.
        metrics = rescoring.rescore_export(metrics, data.folder, _seen_data(artifact, store))
    result = {"metrics": metrics, "left_out": left_out}
    with suppress(OSError):  # A read-only store still works, only slower.
        cached.parent.mkdir(parents=True, exist_ok=True)
        write_json(cached, [json_digest(result), result])
    return result


def _are_intact(store: Store, *artifacts: Artifact) -> bool:
    try:
        for artifact in artifacts:
            require_intact(store, artifact)
    except Failure:
        return False
    return True
