"""The classify stage with `folds`: what it trains, and what it records."""

from pathlib import Path

import numpy as np

from ...core.stage import Context, Metrics
from ...corpus.settings import WHOLE_SPLIT
from ...inference.loading import load_classifier
from ...scoring.calibration import reliability
from ...tasks.task import Prediction
from ..predictions import HELD_OUT, PREDICTIONS, write_labels, write_probabilities
from ..scores import CROSS_VALIDATION, by_variant
from ..splits import Columns, Splits, drawn_at_random, rows_of
from .folds import CrossValidation, Mask
from .leaks import leaks
from .methods import METHODS
from .results import about, baselines, evaluate, in_brief, save_domain, scores_by_variant
from .runs import runs_of
from .search import search_report
from .selection import at_thresholds
from .settings import ClassifySettings


def by_folds(settings: ClassifySettings, splits: Splits, context: Context) -> Metrics:
    with runs_of(settings, context) as runs:
        folds = CrossValidation(settings, splits, runs)
        logits, choice = folds.honest_logits(), folds.choice()
        shipped, method = folds.on_everything(choice), METHODS[folds.trials[choice.trial].method]
        held_out = choice.adjustment(folds.held_out(shipped.settings))
        task, linear = folds.examples.task, folds.held_out(ClassifySettings(data="", method="tfidf"))
        thresholds = at_thresholds(linear, folds.examples)
        others = {"tfidf": task.predictions(thresholds(linear))} | folds.guesses()
        # Twice the folds again: too slow for a network, and idle for what learns from no rows.
        quick = not method.takes_steps and "train_on" in method.options
        growth = {"by_rows": folds.with_half_the_rows(choice)} if quick else {}
    if not context.leads:
        return {}
    shipped.ship(context)
    classifier, folder, train = load_classifier(context.output), context.output / PREDICTIONS, folds.everything
    tested = {"test": splits["test"]} if "test" in splits else {}
    metrics = shipped.facts | _fold_scores(folds, task.predictions(logits), splits["dev"], folder) | about(task)
    metrics[CROSS_VALIDATION] |= {"folds": settings.folds} | growth
    for name, each in {
        HELD_OUT: held_out,
        CROSS_VALIDATION: logits,
        "dev": logits[-len(splits["dev"]["text"]) :],
    }.items():
        write_probabilities(task.opinions(each), name, folder)
    metrics |= {name: scores for name, split in tested.items() if (scores := evaluate(classifier, name, split, folder))}
    metrics["texts_cut"] = metrics.get("texts_cut", 0) + classifier.texts_cut
    metrics["baselines"] = baselines(tested, dict.fromkeys(tested, train), folder, thresholds)
    for system, each in others.items():
        scores = _fold_scores(folds, each, splits["dev"], folder / system)
        by_split = {"dev": scores["dev"], CROSS_VALIDATION: by_variant(scores[CROSS_VALIDATION])}
        for name, variants in by_split.items():
            metrics["baselines"].setdefault(system, {})[name] = {
                variant: in_brief(figures) for variant, figures in variants.items()
            }
    metrics["leaks"] = leaks({"train": folds.rows} | tested, context)
    if settings.search:
        metrics["search"] = search_report(settings, choice.scores)
    if settings.calibrate:
        judged = task.opinions(logits[folds.judges]), folds.examples.targets[folds.judges]
        metrics["calibration"] = {"split": CROSS_VALIDATION} | reliability(*judged)
        save_domain(classifier, train, train if method.keeps_vectors else None, context.output)
    return metrics


def _fold_scores(folds: CrossValidation, predictions: list[Prediction], dev: Columns, folder: Path) -> Metrics:
    """The rows of dev, which come last, are scored like all others by the models that had not learnt them."""
    task, rounds = folds.examples.task, np.array(folds.rows.get("round", []), object)

    def on(rows: Mask) -> Metrics:
        numbers = np.flatnonzero(rows).tolist()
        return scores_by_variant(task, [predictions[row] for row in numbers], rows_of(folds.rows, numbers))

    def written(name: str, split: Columns) -> Metrics:
        own = predictions[-len(split["text"]) :]
        write_labels(list(map(task.written, own)), name, split, folder)
        return scores_by_variant(task, own, split)

    everywhere, judged = written(CROSS_VALIDATION, folds.rows), on(folds.judges)
    # A variant that does not judge is still of interest.
    variants = {variant: scores for variant, scores in (everywhere | judged).items() if variant != WHOLE_SPLIT}
    by_round = {name: on(rounds == name)[WHOLE_SPLIT] for name in sorted(filter(None, set(rounds)))}
    only_suggested = not (folds.judges & drawn_at_random(folds.rows)).any()
    parts = {"variants": variants, "rounds": by_round, "only_suggested": only_suggested}
    return {
        CROSS_VALIDATION: judged[WHOLE_SPLIT] | parts,
        "dev": written("dev", dev),
    }
