"""Arranges the page's tables: scores beside their baselines, and heat maps of attention heads."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ...explain.settings import HEADS_FILE
from ...finetune.scores import scores_in, shown_variants
from .charts import Estimate
from .runs import Run


@dataclass(frozen=True)
class ScoreRow:
    """The scores of a model and of its baselines on one variant of a split."""

    run: Run
    split: str
    variant: str
    texts: int
    scores: dict[str, Estimate]  # by system, the model first


@dataclass(frozen=True)
class ScoreTable:
    """Rows of scores in one metric."""

    rows: list[ScoreRow]
    metric: str

    @property
    def systems(self) -> list[str]:
        return list(dict.fromkeys(system for row in self.rows for system in row.scores))

    @property
    def estimates(self) -> list[list[Estimate | None]]:
        """For each row, each system's score if it has one there."""
        systems = self.systems
        return [[row.scores.get(system) for system in systems] for row in self.rows]


def scores_by_variant(run: Run, metric: str) -> ScoreTable:
    """Return a row for each split and variant of one run, and for the mean that stands for it if there is one."""
    rows = []
    for split, variants in scores_in(run.metrics).items():
        if len(shown := shown_variants(run.record, split)) > 1:
            rows.append(_score_row(run, split, shown, metric))
        rows += [_score_row(run, split, [variant], metric) for variant in variants]
    return ScoreTable(rows, metric)


def scores_by_run(runs: Iterable[Run], metric: str) -> ScoreTable:
    """Return the row that stands for each run on each split."""
    splits = ((run, split) for run in runs for split in scores_in(run.metrics))
    return ScoreTable([_score_row(run, each, shown_variants(run.record, each), metric) for run, each in splits], metric)


def classifier_scores(runs: Iterable[Run]) -> list[ScoreTable]:
    """Return the classifiers that have scores, in one table for each main metric."""
    by_metric = defaultdict(list)
    for run in runs:
        if run.kind == "classify" and scores_in(run.metrics):
            by_metric[run.metrics["metric"]].append(run)
    return [scores_by_run(members, metric) for metric, members in by_metric.items()]


def choices(metrics: dict[str, Any]) -> dict[str, Any]:
    """Return the settings, the epoch and the seed that were selected for one model, as far as any were."""
    selected = {"epoch": metrics.get("best_epoch"), "seed": metrics.get("seeds", {}).get("chosen")}
    return metrics.get("search", {}).get("chosen", {}) | {key: at for key, at in selected.items() if at is not None}


def metric_names(scores: dict[str, Any]) -> list[str]:
    return [name for name, value in scores.items() if isinstance(value, float)]


def faithfulness_gains(run: Run) -> list[list[Estimate]]:
    """Return, for each attribution method of an explain stage, its gain over removing random words."""
    return [[Estimate(each["gain"], each["interval"])] for each in run.metrics["faithfulness"].values()]


def _score_row(run: Run, split: str, variants: list[str], metric: str) -> ScoreRow:
    by_variant = {variant: _scores_by_system(run, split, variant, metric) for variant in variants}
    texts = sum(scores_in(run.metrics)[split][variant]["rows"] for variant in variants)
    if len(variants) == 1:
        return ScoreRow(run, split, variants[0], texts, by_variant[variants[0]])
    means = {
        system: Estimate(fmean(scores[system].value for scores in by_variant.values()), None)
        for system in by_variant[variants[0]]
    }
    return ScoreRow(run, split, f"mean of {', '.join(variants)}", texts, means)


def _scores_by_system(run: Run, split: str, variant: str, metric: str) -> dict[str, Estimate]:
    model = scores_in(run.metrics)[split][variant]
    if run.kind == "summarize":
        baselines = {"lead": model.get("lead"), "oracle": model.get("oracle")}
    else:
        baselines = {name: each.get(split, {}).get(variant) for name, each in run.metrics.get("baselines", {}).items()}
    return {
        name: Estimate(scores[metric], scores.get("intervals", {}).get(metric))
        for name, scores in ({"model": model} | baselines).items()
        if scores
    }


@dataclass(frozen=True)
class HeadCell:
    """One attention head in a heat map."""

    head: str
    value: float
    strength: float  # of its colour, from -1 to 1
    marked: bool


@dataclass(frozen=True)
class HeatMap:
    """A row of heads for each layer."""

    title: str
    rows: list[list[HeadCell]]


class HeadMaps:
    """The heat maps of an explain stage."""

    def __init__(self, run: Run) -> None:
        self.metrics, self.analysis = run.metrics, run.read_json(HEADS_FILE)
        self.heads: dict[str, Any] = self.analysis["heads"]

    def f1_ablation(self) -> list[HeatMap]:
        """Return the F1 lost without each head, overall and by class. The heads that carry a class are marked."""
        intact = self.analysis["intact"]
        drops = {"Macro-F1": {name: intact["macro_f1"] - head["off"]["macro_f1"] for name, head in self.heads.items()}}
        marked = {}
        for label, class_heads in self.metrics["class_heads"].items():
            title = f"F1 of {label}"
            drops[title] = {name: intact["f1"][label] - head["off"]["f1"][label] for name, head in self.heads.items()}
            marked[title] = class_heads
        return self._heat_maps(drops, marked=marked)

    def loss_ablation(self) -> list[HeatMap]:
        """Return the rise in loss without each head. In a large model, few heads change any prediction."""
        intact = self.analysis["intact"]["loss"]
        rises = {name: 100 * (head["off"]["loss"] - intact) for name, head in self.heads.items()}
        return self._heat_maps({"Loss × 100": rises})

    def lexicon_attention(self) -> list[HeatMap]:
        """Return the attention that each lexicon group's words receive, as a multiple of what other words do."""
        groups = next(iter(self.heads.values()))["received"]
        ratios = {
            group.capitalize(): {name: _attention_ratio(head["received"], group) for name, head in self.heads.items()}
            for group in groups
            if group != "other" and "other" in groups
        }
        return self._heat_maps(ratios, lambda ratio: math.log2(min(8, max(1 / 8, ratio))))

    def polarity_ratio(self) -> list[HeatMap]:
        """Return each head's share of polar words, coloured by how it differs from that of all words."""
        overall = self.metrics["polarity_ratio"]["all_words"]
        ratios = {name: head["polarity_ratio"] for name, head in self.heads.items()}
        return self._heat_maps({"Polar words among the most attended, %": ratios}, lambda ratio: ratio - overall)

    def _heat_maps(
        self,
        values: dict[str, dict[str, float]],
        centre: Callable[[float], float] = float,
        marked: dict[str, list[str]] | None = None,
    ) -> list[HeatMap]:
        """Return a map for each title, all on one colour scale. `centre` takes a neutral value to zero."""
        largest = max((abs(centre(value)) for each in values.values() for value in each.values()), default=0) or 1
        maps, width = [], self.metrics["heads"]
        for title, by_head in values.items():
            framed = (marked or {}).get(title, [])
            cells = [HeadCell(head, value, centre(value) / largest, head in framed) for head, value in by_head.items()]
            maps.append(HeatMap(title, [cells[start : start + width] for start in range(0, len(cells), width)]))
        return maps


def _attention_ratio(received: dict[str, float], group: str) -> float:
    # Sparse attention can give a whole group exactly nothing.
    return (received[group] + 1e-6) / (received["other"] + 1e-6)
