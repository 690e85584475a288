"""Predictions and scores, always from a model's saved files, so that they are those of what ships."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from ...core.files import write_json
from ...core.stage import Metrics
from ...inference.classifier import Classifier
from ...inference.formats import DOMAIN
from ...scoring.domain import Domain
from ...tasks import TASKS
from ...tasks.task import Adjustment, Prediction, Task
from ..predictions import write_labels, write_probabilities
from ..splits import Columns, scored_rows
from .examples import Examples
from .methods.linear import train_tfidf
from .selection import at_thresholds

BASELINE_ROWS = 50_000  # beyond which the TF-IDF baseline learns from a sample, to bound its memory
FEWEST_VECTORS, MOST_VECTORS = 25, 500  # to tell where the texts of a domain lie


def scores_by_variant(task: Task, predictions: Sequence[Prediction], split: Columns) -> Metrics:
    return {
        variant: task.scores([predictions[row] for row in rows], [split["label"][row] for row in rows])
        for variant, rows in scored_rows(split, "label").items()
    }


def evaluate(classifier: Classifier, name: str, split: Columns, folder: Path | None = None) -> Metrics:
    """Score the variants that have labels. Given a folder, write down every prediction."""
    return scored(classifier.logits(split["text"], split.get("context")), classifier.task, name, split, folder)


def scored(logits: Any, task: Task, name: str, split: Columns, folder: Path | None) -> Metrics:
    predictions = task.predictions(logits)
    if folder:
        write_labels(list(map(task.written, predictions)), name, split, folder)
        if not TASKS[task.name].per_token:
            write_probabilities(task.opinions(logits), name, folder)
    return scores_by_variant(task, predictions, split)


def about(task: Task) -> Metrics:
    return {"labels": task.names, "task": task.name, "metric": task.metric}


def in_brief(scores: Metrics) -> Metrics:
    return {key: value for key, value in scores.items() if key not in ("classes", "confusion")}


def baselines(
    splits: dict[str, Columns], training: dict[str, Examples], folder: Path, thresholds: Examples | Adjustment
) -> Metrics:
    """`training` gives, for each split to score, the rows that the model itself learnt from.

    `thresholds` are the linear baseline's, or the rows to choose them on, which the first of `training` lacks.
    """
    metrics: Metrics = {}
    linear, learnt_from = None, None
    for name, train in training.items():
        task, split, systems = train.task, splits[name], {}
        if not TASKS[task.name].per_token:
            if linear is None or train is not learnt_from:
                linear, learnt_from = train_tfidf(train.sample(BASELINE_ROWS)), train
            if isinstance(thresholds, Examples):
                thresholds = at_thresholds(linear.logits(thresholds.texts, thresholds.contexts), thresholds)
            systems["tfidf"] = task.predictions(thresholds(linear.logits(split["text"], split.get("context"))))
        learnt, asked = zip(train.texts, train.truths, strict=True), zip(split["text"], split["label"], strict=True)
        for system, predictions in (systems | task.guesses(list(learnt), list(asked))).items():
            write_labels(list(map(task.written, predictions)), name, split, folder / system)
            own = metrics.setdefault(system, {})
            for variant, scores in scores_by_variant(task, predictions, split).items():
                own.setdefault(name, {})[variant] = in_brief(scores)
    return metrics


def save_domain(classifier: Classifier, train: Examples, unlearnt: Examples | None, folder: Path) -> None:
    """`unlearnt` are rows that have not shaped the classifier's vectors, as new texts will not have."""
    vectors, classes = None, train.targets
    if unlearnt and len(unlearnt.texts) >= FEWEST_VECTORS:
        unlearnt = unlearnt.sample(MOST_VECTORS)
        vectors, classes = classifier.read(unlearnt.texts, unlearnt.contexts)[1], unlearnt.targets
    write_json(folder / DOMAIN, asdict(Domain.of(train.sample(BASELINE_ROWS).texts, vectors, classes)))


def spread(by_seed: list[Metrics], metric: str) -> Metrics:
    """From each seed's scores by variant, the mean and standard deviation of the metric."""
    values = {variant: [scores[variant][metric] for scores in by_seed] for variant in by_seed[0]}
    return {
        variant: {"mean": round(fmean(each), 4), "std": round(stdev(each), 4), metric: each}
        for variant, each in values.items()
    }
