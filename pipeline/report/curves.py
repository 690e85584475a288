"""Which curves a run's log gives."""

import json
from contextlib import suppress
from typing import Any

from safetensors import SafetensorError, safe_open

from ...finetune.scores import learnt_splits
from .charts import Chart, Point, Scale, chart, chart_of
from .runs import UNREADABLE, Run

BY_STEP = {
    "Masked-word loss": {"train": "masked_loss", "held-out": "heldout_masked_loss"},
    "Pair loss": {"train": "pair_loss"},
    "Teacher loss": {"train": "teacher_loss"},
    "Held-out pair accuracy": {"held-out": "heldout_pair_accuracy"},
    "Memory rows in use, %": {"held-out": "heldout_memory_usage"},
    "Tokens per second": {"train": "tokens_per_second"},
    "Learning rate": {"train": "lr"},
    "Gradient norm": {"train": "grad_norm"},
}
BY_EPOCH = {"Training loss": {"train": "loss"}, "Dev score": {"dev": "dev_score"}}


def curves(run: Run) -> list[Chart]:
    across, wanted = ("step", BY_STEP) if run.kind == "pretrain" else ("epoch", BY_EPOCH)
    # An earlier release logged a dev score even where the model was learning those rows.
    withheld = run.finished and ("dev_score" if run.kind == "classify" else "dev") not in run.metrics
    if withheld or "dev" in learnt_splits(run.record["settings"]):
        wanted = {title: keys for title, keys in wanted.items() if "dev" not in keys}
    log = run.lines("log.jsonl") or _epochs_so_far(run)
    charts = filter(None, (chart(title, log, across, keys) for title, keys in wanted.items()))
    # One measurement makes no curve, but of a run in progress it is news.
    return [each for each in charts if not run.finished or max(map(len, each.series.values())) > 1]


def probes(runs: list[Run]) -> list[Chart]:
    """A chart for each dataset, with a curve for every pretraining that probes it."""
    datasets: dict[str, dict[str, list[Point]]] = {}
    for run in (run for run in runs if run.kind == "pretrain"):
        with suppress(*UNREADABLE):  # the run's own section says so
            for entry in run.lines("log.jsonl"):
                for name, scores in entry.get("probes", {}).items():
                    points = datasets.setdefault(name, {}).setdefault(run.title, [])
                    points.append((entry["tokens"], scores["macro_f1"]))
    return list(filter(None, (chart_of(f"{name}, macro-F1", "tokens", series) for name, series in datasets.items())))


def _epochs_so_far(run: Run) -> list[dict[str, Any]]:
    """Until it ends, a fine-tuning run keeps its log in the header of its snapshot."""
    for snapshot in sorted(run.folder.rglob("snapshot.safetensors"), reverse=True):
        with suppress(OSError, SafetensorError), safe_open(snapshot, "numpy") as file:
            return json.loads(file.metadata()["counters"])["history"]
    return []


def expected_best(run: Run) -> Chart | None:
    log = [{"trials": n, "score": score} for n, score in enumerate(run.metrics["search"]["expected_best"], 1)]
    return chart("Expected best dev score", log, "trials", {"dev": "score"})


def reliability(run: Run) -> Chart:
    points = [(each["confidence"], each["accuracy"]) for each in run.metrics["calibration"]["bins"]]
    scale = Scale(0, 100, 20)
    return Chart(
        "Answers that are right, %",
        "probability given, %",
        {"model": points, "ideal": [(0, 0), (100, 100)]},
        scale,
        scale,
    )


def pruning(audit: dict[str, Any]) -> list[Chart]:
    """A chart for each variant. Before the first halving there is no mask, so both lines start there."""
    charts = (
        chart_of(
            f"Macro-F1 on {variant}",
            "times that the weights were halved",
            {
                way: [
                    (number, each["macro_f1"][variant].get(way, whole["ticket"]))
                    for number, each in enumerate(audit["rounds"])
                ]
                for way in ("ticket", "random")
            },
        )
        for variant, whole in audit["rounds"][0]["macro_f1"].items()
    )
    return list(filter(None, charts))
