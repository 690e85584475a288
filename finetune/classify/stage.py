"""The classify stage: train every trial and seed, choose on dev or by folds, and only then look at test."""

from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np

from ...core.progress import say
from ...core.stage import Context, Metrics
from ...corpus.settings import WHOLE_SPLIT
from ...inference.loading import load_classifier
from ...scoring.calibration import reliability
from ...tasks.single_label import SingleLabel
from ...tasks.task import Adjustment
from ..predictions import PREDICTIONS, read_probabilities, seed_folder
from ..splits import Splits, load_splits, rows_by_variant, rows_of, scored_rows
from .cross_validated import by_folds
from .examples import Examples, task_for, train_and_dev
from .folds import CrossValidation
from .leaks import leaks
from .methods import METHODS
from .results import about, baselines, evaluate, save_domain, spread
from .runs import Finished, OnDev, keep, runs_of
from .search import search_report, trials_of
from .settings import ClassifySettings


def run_part(settings: ClassifySettings, context: Context, part: int, parts: int) -> None:
    splits = load_splits(settings.data or "", "label")
    with runs_of(settings, context) as runs:
        if settings.folds:
            folds = CrossValidation(settings, splits, runs)
            for trial, without in folds.jobs[part::parts]:
                folds.answers(trial, without)
        else:
            on_dev, jobs = OnDev(settings, splits, runs), product(enumerate(trials_of(settings)), _seeds(settings))
            for (number, changes), seed in list(jobs)[part::parts]:
                on_dev.trial(number, changes, seed)


def run(settings: ClassifySettings, context: Context) -> Metrics:
    if not settings.data:
        return _from_phrases(settings, context)
    splits = load_splits(settings.data, "label")
    task_for(splits, settings)  # objects to what the task cannot do
    if new := [name for name in sorted(settings.phrases) if context.leads and name not in splits["train"]["label"]]:
        say(f"{context.name}: no row is labelled {' or '.join(map(repr, new))}, so its phrases alone make that class.")
    return (by_folds if settings.folds else _on_dev)(settings, splits, context)


def _from_phrases(settings: ClassifySettings, context: Context) -> Metrics:
    nothing = Examples(SingleLabel(sorted(settings.phrases)), [], None, [])
    with runs_of(settings, context) as runs:
        finish = partial(keep, adjustment=Adjustment(np.zeros(len(nothing.labels))))
        shipped = runs.train("", settings, nothing, nothing, finish)
    if context.leads:
        shipped.ship(context)
    return {"labels": nothing.labels}


def _on_dev(settings: ClassifySettings, splits: Splits, context: Context) -> Metrics:
    with runs_of(settings, context) as runs:
        on_dev, trials = OnDev(settings, splits, runs), trials_of(settings)
        finished = [[on_dev.trial(*trial, seed) for seed in _seeds(settings)] for trial in enumerate(trials)]
        means = [round(fmean(each.facts["dev_score"] for each in seeds), 4) for seeds in finished]
        best_trial = means.index(max(means))
        chosen = max(finished[best_trial], key=lambda each: each.facts["dev_score"])
        shipped = on_dev.refit(chosen) if settings.refit else chosen
        alone = {
            variant: on_dev.train(f"only-{variant}", chosen.settings.changed(train_on=[variant], select_on=[]))
            for variant in (settings.train_on or rows_by_variant(splits["train"]) if settings.transfer else [])
        }
    if not context.leads:
        return {}
    shipped.ship(context)
    metrics = chosen.facts | _shipped_scores(chosen, shipped, splits, context)
    metric, metrics["leaks"] = metrics["metric"], leaks(splits, context)
    if on_dev.taught:
        metrics["teacher"] = {"tweets": len(on_dev.taught.texts)}
    if settings.seeds > 1:
        metrics["seeds"] = _over_seeds(finished[best_trial], chosen, splits, metric, context.output / PREDICTIONS)
    if settings.search:
        metrics["search"] = search_report(settings, means)
    if alone:
        metrics["transfer"] = _transfer(alone, "test" if "test" in metrics else "dev", splits, metric)
    return metrics


def _seeds(settings: ClassifySettings) -> list[int]:
    return [(settings.seed + offset) % 2**32 for offset in range(settings.seeds)]


def _shipped_scores(chosen: Finished, shipped: Finished, splits: Splits, context: Context) -> Metrics:
    """A refitted model has learnt dev, so dev is scored by the model that it repeats."""
    say(f"{context.name}: scoring the model and the baselines")
    folder, refitted = context.output / PREDICTIONS, shipped is not chosen
    classifier = load_classifier(context.output)
    models = {"dev": load_classifier(chosen.folder) if refitted else classifier, "test": classifier}
    train, dev = train_and_dev(splits, chosen.settings, refit=False)
    training = {"dev": train, "test": train_and_dev(splits, chosen.settings, refit=True)[0] if refitted else train}
    names = [name for name in models if name in splits]
    metrics = {
        **{name: scores for name in names if (scores := evaluate(models[name], name, splits[name], folder))},
        "baselines": baselines(splits, {name: training[name] for name in names}, folder, dev),
        **about(classifier.task),
        "texts_cut": shipped.facts.get("texts_cut", 0) + classifier.texts_cut,
        **({"dev_is_before_refit": True} if refitted else {}),
    }
    if chosen.settings.calibrate:
        name = "test" if "test" in metrics else "dev"
        rows = scored_rows(splits[name], "label")[WHOLE_SPLIT]
        probabilities, truth = (
            read_probabilities(name, folder),
            Examples.of(dev.task, (rows_of(splits[name], rows), [])),
        )
        assert probabilities is not None
        metrics["calibration"] = {"split": name} | reliability(probabilities[rows], truth.targets)
        unlearnt = train if METHODS[chosen.settings.method].keeps_vectors else None if refitted else dev
        save_domain(classifier, training["test"], unlearnt, context.output)
    return metrics


def _over_seeds(seeds: list[Finished], chosen: Finished, splits: Splits, metric: str, predictions: Path) -> Metrics:
    names, scores = [name for name in ("dev", "test") if name in splits and scored_rows(splits[name], "label")], []
    for each in seeds:
        classifier, folder = load_classifier(each.folder), seed_folder(predictions, each.settings.seed)
        scores.append({name: evaluate(classifier, name, splits[name], folder) for name in names})
    spreads = {name: spread([each[name] for each in scores], metric) for name in names}
    return {"seeds": [each.settings.seed for each in seeds], "chosen": chosen.settings.seed, **spreads}


def _transfer(alone: dict[str, Finished], name: str, splits: Splits, metric: str) -> Metrics:
    scores = {variant: evaluate(load_classifier(each.folder), name, splits[name]) for variant, each in alone.items()}
    table = {source: {target: each[metric] for target, each in row.items()} for source, row in scores.items()}
    return {"split": name, metric: table}
