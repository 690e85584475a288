"""What earlier releases stored, read as today's form: their defaults, records, configs and snapshots."""

import re
from collections.abc import Collection
from itertools import islice
from operator import itemgetter
from typing import Any

from .settings import with_defaults

Values = dict[str, Any]

FIRST_RELEASE = "0.1.0"
# The defaults that have changed, under the last release that had each, oldest first. A key that is new, and whose
# default is not what that release did, is listed with the value that is.
FORMER_DEFAULTS: dict[str, dict[str, Values]] = {
    "0.1.0": {
        "corpus": {"exclude": []},
        "classify": {"epochs": 3, "batch_size": 32},
        "summarize": {"epochs": 6, "batch_size": 32},
        # With `init` the rate was the same as without, and `resume_from` inherited none of these.
        "pretrain": {
            "max_length": 128,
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
_ADDED_SETTINGS = {"dataset": {"task": "single-label"}, "classify": {"folds": None, "group_by": None}}
_ADDED_CONFIG = {
    "tuitbert-average": {"scale": 1.0},
    # The first summarizers were trained on sentences as they were split then.
    "tuitbert-summarizer": {"reading": {"mended": False}},
}
_CONVENTIONS_BY_NAME = {"robertuito": "robertuito", "cardiffnlp": "cardiffnlp--.*twitter"}


def first_defaults(kind: str, settings: Values) -> Values:
    """The values that these settings' fingerprint leaves out, where today's defaults are others."""
    defaults = _defaults_of(FIRST_RELEASE, kind, settings)
    # It once stood for any task's chief metric, as leaving it unset does now.
    return defaults | {"select_by": "macro_f1"} if settings.get("select_by") == "macro_f1" else defaults


def former_defaults(kind: str, release: str, settings: Values) -> Values:
    """What that release took, beside these settings, for the keys whose defaults have changed since."""
    defaults = _defaults_of(release, kind, settings)
    if kind == "classify" and release == FIRST_RELEASE and settings["method"] in _FORMER_EPOCHS:
        defaults["epochs"] = _FORMER_EPOCHS[settings["method"]]
    return defaults


def _defaults_of(release: str, kind: str, settings: Values) -> Values:
    defaults: Values = {}
    for last, kinds in FORMER_DEFAULTS.items():
        if _numbers(last) >= _numbers(release):
            defaults = with_defaults(defaults, kinds.get(kind, {}))
    if kind == "classify" and not _trains_a_network(settings):
        return {key: value for key, value in defaults.items() if key not in ("epochs", "batch_size")}
    return defaults


def is_resumable(work: Values) -> bool:
    """A search over methods once gave each network its own default epochs, and no one value stands for that."""
    searched = work["settings"].get("search", {}).get("method", [])
    usual = work["settings"].get("epochs") == _FORMER_EPOCHS.get(work["settings"].get("method", ""), 3)
    return not (work["begun_with"] == FIRST_RELEASE and usual and _FORMER_EPOCHS.keys() & searched)


def _trains_a_network(settings: Values) -> bool:
    return not {"encoder", *_FORMER_EPOCHS}.isdisjoint(settings["search"].get("method", [settings["method"]]))


def _numbers(release: str) -> list[int]:
    return [int(part) for part in release.split(".")[:3]]


def run_record(stored: Values) -> Values:
    """A manifest, or the record of an unfinished run."""
    record = with_defaults(stored, {"begun_with": FIRST_RELEASE, "settings": _ADDED_SETTINGS.get(stored["kind"], {})})
    if "labels" in record.get("metrics", {}):
        record = with_defaults(record, {"metrics": {"task": "single-label", "metric": "macro_f1"}})
    return record


def hashed_contents(record: Values) -> list[dict[str, list[str]]]:
    """What may stand for the inputs in a run's fingerprint. It once held the conventions that a folder's name chose."""

    def with_conventions(source: Values) -> str:
        name = source.get("folder", "").lower()
        found = (each for each, pattern in _CONVENTIONS_BY_NAME.items() if re.search(pattern, name))
        return " ".join([source["content"], *islice(found, 1)])

    readings = (itemgetter("content"), with_conventions)
    return [{key: list(map(read, group)) for key, group in record["inputs"].items()} for read in readings]


def has_unchecked_scores(manifest: Values) -> bool:
    """Whether its scores were taken without leaving out the rows that the model had learnt."""
    return manifest["environment"]["tuitbert"] == FIRST_RELEASE


def answered_out_of_fold(member: Values) -> bool:
    """Whether an unchecked average took from this member answers that the rows had no part in, not even a choice."""
    settings = member["settings"]
    chose = settings.get("search") or settings.get("tune_bias") or "thresholds" in member["metrics"]
    return bool(settings.get("folds")) and not chose


def without_tuned_baseline(metrics: Values, settings: Values) -> Values:
    """Under folds, the thresholds of an unchecked model's TF-IDF baseline were chosen on the rows that scored it."""
    if not settings["folds"] or "thresholds" not in metrics:
        return metrics
    return metrics | {"baselines": {name: each for name, each in metrics["baselines"].items() if name != "tfidf"}}


def model_config(stored: Values) -> Values:
    return with_defaults(stored, _ADDED_CONFIG.get(stored.get("model_type", ""), {}))


def ends_in_pooling_layer(config: Values, weights: Any) -> bool:
    """`frozen` and `prototypes` once added a layer that gives every token the mean state, and left no note of it.

    It is known by its `weights`, an open safetensors file: its values are the states times 32.
    """
    ending = f"encoder.layer.{config.get('num_hidden_layers', 0) - 1}.attention.self.value.weight"
    values = (weights.get_tensor(name) for name in weights.keys() if name.endswith(ending))  # noqa: SIM118
    return any(bool((each.diagonal() == 32).all()) and each.count_nonzero() == len(each) for each in values)


def snapshot_counters(stored: Values) -> Values:
    return {"scale": {}} | stored


def snapshot_name(stored: str, parameters: Collection[str]) -> str:
    """The parameters of an architecture that is not ours once lacked the first part of their names."""
    return stored if stored in parameters else f"model.{stored}"
