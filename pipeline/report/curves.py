"""Chooses the curves that a run's log and metrics give."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

from safetensors import SafetensorError, safe_open

from ...finetune.scores import training_splits
from ...pretrain.verdict import probe_score
from ...scoring.metrics import title
from ..store.store import Artifact
from .charts import LineChart, Point
from .runs import READ_ERRORS, Run

MAX_POINTS = 300

# For each chart, the key in the log of each of its series.
PRETRAINING_CURVES = {
    "Masked-word loss": {"train": "masked_loss", "held-out": "heldout_masked_loss"},
    "Pair loss": {"train": "pair_loss"},
    "Emoji loss": {"train": "emoji_loss"},
    "Teacher loss": {"train": "teacher_loss"},
    "Held-out pair accuracy": {"held-out": "heldout_pair_accuracy"},
    "Memory rows in use, %": {"held-out": "heldout_memory_usage"},
    "Tokens per second": {"train": "tokens_per_second"},
    "Learning rate": {"train": "lr"},
    "Gradient norm": {"train": "grad_norm"},
}
FINE_TUNING_CURVES = {"Training loss": {"train": "loss"}, "Dev score": {"dev": "dev_score"}}

Log = Sequence[Mapping[str, Any]]


def training(run: Run) -> list[LineChart]:
    """Return the learning curves of a run, finished or not."""
    x_key, wanted = ("step", PRETRAINING_CURVES) if run.kind == "pretrain" else ("epoch", FINE_TUNING_CURVES)
    # An earlier release logged a dev score even where the model was training on those rows.
    dev_withheld = run.finished and ("dev_score" if run.kind == "classify" else "dev") not in run.metrics
    if dev_withheld or "dev" in training_splits(run.record["settings"]):
        wanted = {name: keys for name, keys in wanted.items() if "dev" not in keys}
    log = _pretraining_log(run) if run.kind == "pretrain" else run.read_lines("log.jsonl") or _log_in_snapshot(run)
    # One point makes no curve, but it is worth showing while the run is in progress.
    min_points = 2 if run.finished else 1
    charts = []
    for heading, keys in wanted.items():
        series = {name: _logged_points(log, x_key, key) for name, key in keys.items()}
        if max(map(len, series.values())) >= min_points:
            charts.append(line_chart(heading, x_key, series))
    return charts


def probes(runs: list[Run]) -> list[LineChart]:
    """Return a chart for each probe dataset, with a curve for every pretraining run that was probed on it."""
    charts: dict[str, dict[str, dict[int, float]]] = {}
    for run in (run for run in runs if run.kind == "pretrain"):
        with suppress(*READ_ERRORS):  # the run's own section reports it
            for entry in _pretraining_log(run):
                for name, scores in entry.get("probes", {}).items():
                    metric, score = probe_score(scores)
                    charts.setdefault(f"{name}, {title(metric)}", {}).setdefault(run.title, {})[entry["tokens"]] = score
    return [
        line_chart(name, "tokens", {run: sorted(points.items()) for run, points in series.items()})
        for name, series in charts.items()
    ]


def _pretraining_log(run: Run) -> Log:
    """Return a run's log, with its scores before the first step and those of any late probes."""
    start = [{"step": 0, "tokens": 0, **run.metrics["start"]}] if "start" in run.metrics else []
    late = run.stored.late_probes["log"] if isinstance(run.stored, Artifact) else []
    return [*start, *run.read_lines("log.jsonl"), *late]


def expected_best(run: Run) -> LineChart:
    """Return the expected best dev score of a hyperparameter search, against its number of trials."""
    points: list[Point] = list(
        enumerate(map(abs, run.metrics["search"]["expected_best"]), 1)
    )  # an error is stored negated
    return line_chart("Expected best dev score", "trials", {"dev": points})


def reliability(run: Run) -> LineChart:
    """Return the reliability diagram of a calibrated classifier."""
    points = [(each["confidence"], each["accuracy"]) for each in run.metrics["calibration"]["bins"]]
    return line_chart("Accuracy, %", "confidence, %", {"model": points, "ideal": [(0, 0), (100, 100)]})


def pruning(audit: dict[str, Any]) -> list[LineChart]:
    """Return a chart for each variant, of the lottery tickets against random masks of the same size."""
    charts = []
    for variant, unpruned in audit["rounds"][0]["macro_f1"].items():
        scores = [each["macro_f1"][variant] for each in audit["rounds"]]
        # Before the first halving there is no mask, so both lines start at the unpruned score.
        series: dict[str, list[Point]] = {
            mask: [(number, each.get(mask, unpruned["ticket"])) for number, each in enumerate(scores)]
            for mask in ("ticket", "random")
        }
        charts.append(line_chart(f"Macro-F1 on {variant}", "times that the weights were halved", series))
    return charts


def line_chart(heading: str, x_label: str, series: Mapping[str, list[Point]]) -> LineChart:
    """Return a chart of the series that have points, each with at most `MAX_POINTS` of them."""
    return LineChart(heading, x_label, {name: _downsample(points) for name, points in series.items() if points})


def _downsample(points: list[Point]) -> list[Point]:
    """Average neighbouring points, so that the page of a long run stays small."""
    size = math.ceil(len(points) / MAX_POINTS)
    windows = (points[start : start + size] for start in range(0, len(points), size))
    return [(fmean(x for x, _ in window), fmean(y for _, y in window)) for window in windows]


def _logged_points(log: Log, x_key: str, key: str) -> list[Point]:
    return [(entry[x_key], entry[key]) for entry in log if entry.get(key) is not None and math.isfinite(entry[key])]


def _log_in_snapshot(run: Run) -> Log:
    """Return the log of an unfinished fine-tuning run, which keeps it in the header of its snapshot."""
    for snapshot in sorted(run.folder.rglob("snapshot.safetensors"), reverse=True):
        with suppress(OSError, SafetensorError), safe_open(snapshot, "numpy") as file:
            return json.loads(file.metadata()["counters"])["history"]
    return []
