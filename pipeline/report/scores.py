"""A model's scores beside those of its baselines, as the rows of one plot."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...corpus.settings import WHOLE_SPLIT
from ...finetune.scores import scores_in
from .charts import Scale
from .runs import Run

MODEL = "model"


@dataclass(frozen=True)
class Score:
    value: float
    interval: list[float] | None


@dataclass(frozen=True)
class Row:
    run: Run
    split: str
    variant: str
    texts: int
    systems: dict[str, Score]


@dataclass(frozen=True)
class Plot:
    rows: list[Row]
    metric: str

    @property
    def systems(self) -> list[str]:
        return list(dict.fromkeys(system for row in self.rows for system in row.systems))

    @property
    def scale(self) -> Scale:
        scores = (each for row in self.rows for each in row.systems.values())
        return Scale.over(value for each in scores for value in each.interval or [each.value])


def by_variant(run: Run, metric: str) -> Plot:
    return Plot(
        [
            Row(run, split, variant, figures["rows"], _systems(run, split, variant, metric))
            for split, variants in scores_in(run.metrics).items()
            for variant, figures in variants.items()
        ],
        metric,
    )


def by_run(runs: Iterable[Run], metric: str) -> Plot:
    return Plot([row for run in runs for row in by_variant(run, metric).rows if row.variant == WHOLE_SPLIT], metric)


def by_chief_metric(runs: Iterable[Run]) -> list[Plot]:
    """Of the classifiers that have scores."""
    groups = defaultdict(list)
    for run in (run for run in runs if run.kind == "classify" and scores_in(run.metrics)):
        groups[run.metrics["metric"]].append(run)
    return [by_run(members, metric) for metric, members in groups.items()]


def metrics_in(figures: dict[str, Any]) -> list[str]:
    return [name for name, value in figures.items() if isinstance(value, float)]


def _systems(run: Run, split: str, variant: str, metric: str) -> dict[str, Score]:
    own = scores_in(run.metrics)[split][variant]
    if run.kind == "summarize":
        others = {"lead": own.get("lead"), "oracle": own.get("oracle")}
    else:
        others = {name: each.get(split, {}).get(variant) for name, each in run.metrics.get("baselines", {}).items()}
    systems = {MODEL: own} | others
    return {name: Score(each[metric], each.get("intervals", {}).get(metric)) for name, each in systems.items() if each}
