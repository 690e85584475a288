"""Migrations: the defaults, records, configs, weight names and snapshots of earlier releases, in today's form."""

import re
from collections.abc import Collection, Mapping
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from .files import json_digest
from .settings import with_defaults

Values = dict[str, Any]
T = TypeVar("T")

FIRST_RELEASE = "0.1.0"
_PRETRAINING_WITHOUT_ADDITIONS = {
    "embeddings": "random",
    "embedding_lr_factor": 1.0,
    "emoji_weight": 0.0,
    "sampled_softmax": 0,
    "head_warmup": 0,
}
# The defaults that have changed, under the last release that had each, oldest first. A key that is new, and whose
# default is not what that release did, is listed with the value that is.
FORMER_DEFAULTS: dict[str, dict[str, Values]] = {
    "0.1.0": {
        "corpus": {"exclude": []},
        "encode": {"normalise": False},
        "classify": {"epochs": 3, "batch_size": 32},
        "summarize": {"epochs": 6, "batch_size": 32},
        # With `init` the rate was the same as without, and `resume_from` inherited none of these.
        "pretrain": {
            "max_length": 128,
            **_PRETRAINING_WITHOUT_ADDITIONS,
            "model": {"dropout": 0.0},
            "objective": "masked",
            "masking": {"strategy": "span", "rate": 0.15},
            "pair_objective": "next-sentence",
            "teacher": None,
            "teacher_weight": 2.0,
            "teacher_examples": None,
            "disagreement": 0.0,
            "optimizer": {
                "name": "lamb",
                "lr": None,
                "betas": [0.9, 0.98],
                "eps": 1e-6,
                "weight_decay": 0.01,
                "clip": 1.0,
            },
            "schedule": {"name": "linear", "warmup": 0.08, "decay": 0.2},
            "batch_size": 2048,
            "seed": 0,
        },
    },
}
_FORMER_EPOCHS = {"te": 20, "dan": 30, "att-lstm": 15, "lstm": 15, "cnn": 15}  # and those of `encoder` above
# All classifier methods once shared these defaults, on which fingerprints and the names of a fold's runs depend.
_SHARED_CLASSIFY_DEFAULTS = {
    **{"lr": None, "epochs": 3, "batch_size": 32, "warmup": 0.1, "weight_decay": 0.01, "dropout": 0.1},
    **{"class_weights": True, "max_length": 128, "pooling": None, "layer_mix": False, "frozen_layers": None},
    **{"layer_decay": 1.0, "weight_averaging": 0.0, "layers": 1, "positions": False, "cost": 0.1, "penalty": 1.0},
    **{"member_weights": [], "distance": "cosine", "phrase_weight": 10.0, "teacher_weight": 1.0},
    **{"compatibility": "dot", "distribution": "softmax", "lexicon_weight": 0.3},
}
_ADDED_SETTINGS = {
    "dataset": {"task": "single-label"},
    "encode": {"normalise": False},
    "classify": {"folds": None, "group_by": None},
    "pretrain": _PRETRAINING_WITHOUT_ADDITIONS,
}
_ADDED_CONFIG = {
    "tuitbert-average": {"scale": 1.0},
    # The first summarizers were trained on sentences as they were split then.
    "tuitbert-summarizer": {"reading": {"mended": False}},
}
_CONVENTIONS_BY_NAME = {"robertuito": "robertuito", "cardiffnlp": "cardiffnlp--.*twitter"}
# The modules of an encoder layer, and the other weights, that release 0.1.0 stored under another name.
_RENAMED_MODULES = {"mix": "out_proj", "expand": "up_proj", "contract": "down_proj"}
_RENAMED_WEIGHTS = {"training.to_teacher.weight": "training.teacher.projection.weight"}


def first_defaults(kind: str, settings: Values) -> Values:
    """Return the first default of each key whose default has changed. A fingerprint omits these values."""
    defaults = _release_defaults(FIRST_RELEASE, kind, settings)
    if kind == "classify":
        defaults |= {key: _SHARED_CLASSIFY_DEFAULTS[key] for key in ("dropout", "pooling")}
    if kind == "pretrain" and ":" in settings["optimizer"]["name"]:  # a plug-in's keys have defaults of its own
        defaults["optimizer"] = {key: defaults["optimizer"][key] for key in ("lr", "weight_decay", "clip")}
    # `macro_f1` once selected any task's main metric, as leaving the key unset does now.
    return defaults | {"select_by": "macro_f1"} if settings.get("select_by") == "macro_f1" else defaults


def former_defaults(kind: str, release: str, settings: Values) -> Values:
    """Return the defaults that `release` applied to these settings, for the keys whose defaults changed since."""
    defaults = _release_defaults(release, kind, settings)
    if kind == "classify" and release == FIRST_RELEASE and settings["method"] in _FORMER_EPOCHS:
        defaults["epochs"] = _FORMER_EPOCHS[settings["method"]]
    return defaults


def _release_defaults(release: str, kind: str, settings: Values) -> Values:
    defaults: Values = {}
    for last, kinds in FORMER_DEFAULTS.items():
        if _version_numbers(last) >= _version_numbers(release):
            defaults = with_defaults(defaults, kinds.get(kind, {}))
    if kind == "classify" and not _trains_a_network(settings):
        return {key: value for key, value in defaults.items() if key not in ("epochs", "batch_size")}
    return defaults


def trial_values(begun_with: str | None, settings: Values, trial: Values) -> Values:
    """Return the values of one trial of a search, as the release that began the search applied them.

    A search over methods once gave each its own default epochs, if the stage had the default of its own method.
    """
    has_default = settings.get("epochs") == _FORMER_EPOCHS.get(settings["method"], 3)
    if begun_with == FIRST_RELEASE and has_default and "method" in trial:
        return {"epochs": _FORMER_EPOCHS.get(trial["method"], 3)} | trial
    return trial


def has_one_rate_for_all_tasks(begun_with: str | None) -> bool:
    """Return whether a fine-tuning began before small encoders had higher default rates than summarizers on them."""
    return begun_with == FIRST_RELEASE


def fold_run_key(settings: Values, half: int | None, folds: list[int], loosely_grouped: bool) -> str:
    """Return the part of a cross-validation run's name that identifies its searchable settings and its rows.

    Release 0.1.0 kept only exact duplicates in one fold. Its runs are reused unless looser groups shape the folds.
    """
    identity = [_SHARED_CLASSIFY_DEFAULTS | settings, half]
    return json_digest([*identity, json_digest(folds)] if loosely_grouped else identity)[:8]


def began_before_contamination_check(work: Path) -> bool:
    """Return whether a fine-tuning that would be refused today has begun. It is finished, but gets no dev score."""
    return any(work.rglob("snapshot.safetensors"))


def _trains_a_network(settings: Values) -> bool:
    return not {"encoder", *_FORMER_EPOCHS}.isdisjoint(settings["search"].get("method", [settings["method"]]))


def _version_numbers(release: str) -> list[int]:
    return [int(part) for part in release.split(".")[:3]]


def run_record(stored: Values) -> Values:
    """Return a manifest, or the record of an unfinished run, with the keys that were added since."""
    record = with_defaults(stored, {"begun_with": FIRST_RELEASE, "settings": _ADDED_SETTINGS.get(stored["kind"], {})})
    if "labels" in record.get("metrics", {}):
        record = with_defaults(record, {"metrics": {"task": "single-label", "metric": "macro_f1"}})
    return record


def hashed_contents(record: Values) -> list[dict[str, list[str]]]:
    """Return each form in which an earlier release may have hashed a run's inputs for its fingerprint.

    The hash once included the probes, and the text conventions that were inferred from a folder's name.
    """

    def with_conventions(source: Values) -> str:
        name = source.get("folder", "").lower()
        found = (each for each, pattern in _CONVENTIONS_BY_NAME.items() if re.search(pattern, name))
        return " ".join([source["content"], *islice(found, 1)])

    forms = (itemgetter("content"), with_conventions)
    return [{key: list(map(read, group)) for key, group in record["inputs"].items()} for read in forms]


def has_unchecked_scores(manifest: Values) -> bool:
    """Return whether a manifest's scores were computed without excluding the rows that the model trained on."""
    return manifest["environment"]["tuitbert"] == FIRST_RELEASE


def answered_out_of_fold(member: Values) -> bool:
    """Return whether an unchecked ensemble got out-of-fold predictions from this member, with no model selection."""
    settings = member["settings"]
    chose = settings.get("search") or settings.get("tune_bias") or "thresholds" in member["metrics"]
    return bool(settings.get("folds")) and not chose


def without_tuned_baseline(metrics: Values, settings: Values) -> Values:
    """Drop an unchecked model's cross-validated TF-IDF baseline, whose thresholds were tuned on the scored rows."""
    if not settings["folds"] or "thresholds" not in metrics:
        return metrics
    return metrics | {"baselines": {name: each for name, each in metrics["baselines"].items() if name != "tfidf"}}


def model_config(stored: Values) -> Values:
    """Return a config.json with the keys that were added since it was written."""
    return with_defaults(stored, _ADDED_CONFIG.get(stored.get("model_type", ""), {}))


def ends_in_pooling_layer(config: Values, weights: Any) -> bool:
    """Return whether the last layer is the mean-pooling layer that `frozen` and `prototypes` once appended.

    The config did not record it, so it is recognised in `weights`, an open safetensors file: its value projection is
    32 times the identity.
    """
    ending = f"encoder.layer.{config.get('num_hidden_layers', 0) - 1}.attention.self.value.weight"
    values = (weights.get_tensor(name) for name in weights.keys() if name.endswith(ending))  # noqa: SIM118
    return any(bool((each.diagonal() == 32).all()) and each.count_nonzero() == len(each) for each in values)


def weight_name(stored: str) -> str:
    """Return today's name for a stored parameter, or for a module, of one of our encoder's layers.

    The name may have any prefix, such as `exp_avg/`. Other names are returned unchanged, including all those under
    `stock`, which belong to an architecture that is not ours.
    """
    if re.search(r"\bstock\.", stored):
        return stored
    name = _RENAMED_WEIGHTS.get(stored, stored)
    return re.sub(r"(?<=\d\.)\w+(?=(\.weight|\.bias)?$)", lambda part: _RENAMED_MODULES.get(part[0], part[0]), name)


def renamed_weights(stored: Mapping[str, T]) -> dict[str, T]:
    """Return a state dict with every key migrated by `weight_name`."""
    return {weight_name(name): value for name, value in stored.items()}


def snapshot_counters(stored: Values) -> Values:
    """Return the counters of a fine-tuning snapshot. The first ones had no loss scale."""
    return {"scale": {}} | stored


def snapshot_name(stored: str, parameters: Collection[str]) -> str:
    """Return today's name, among `parameters`, for a tensor of a fine-tuning snapshot."""
    # The parameters of an architecture that is not ours once lacked the prefix.
    for name in (stored, weight_name(stored)):
        if name in parameters:
            return name
    return f"model.{stored}"
