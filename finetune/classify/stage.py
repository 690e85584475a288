"""The classify stage: train every trial and seed, choose on dev or by folds, and only then look at test."""

from functools import partial
from pathlib import Path

import numpy as np

from ...core.errors import UserError
from ...core.files import write_json
from ...core.progress import say
from ...core.settings import with_defaults
from ...core.stage import Context, Metrics
from ...inference.classifier import Classifier
from ...inference.loading import load_classifier
from ...scoring.calibration import reliability
from ...tasks.single_label import SingleLabel
from ...tasks.task import Adjustment
from ..evaluation import Evaluator, is_constant
from ..predictions import LEFT_OUT, PREDICTIONS, read_probabilities
from ..scores import CROSS_VALIDATION
from ..splits import load_splits
from .examples import Examples
from .folds import CrossValidation
from .hold_out import HoldOut
from .leaks import leaks
from .methods import METHODS
from .results import about, save_domain, write_answers
from .runs import Runs, keep, runs_of
from .settings import ClassifySettings

TEXTS_TRIED = (16, 512)  # to see whether a model has more than one answer: a few at first, and then these


def run_part(settings: ClassifySettings, context: Context, part: int, parts: int) -> None:
    with runs_of(settings, context) as runs:
        _protocol(settings, runs).run_part(part, parts)


def run(settings: ClassifySettings, context: Context) -> Metrics:
    if not settings.data:
        return _from_phrases(settings, context)
    with runs_of(settings, context) as runs:
        protocol = _protocol(settings, runs)
        outcome, evaluator = protocol.fit(), protocol.evaluator
    if not context.leads:
        return {}

    # The answers come from the saved files, so the scores are those of what ships.
    say(f"{context.name}: scoring the model and the baselines")
    outcome.shipped.ship(context)
    classifier, folder = load_classifier(context.output), context.output / PREDICTIONS
    metrics = outcome.facts | outcome.write(classifier, folder) | about(evaluator.task)
    if "test" in evaluator.splits:
        write_answers(evaluator, "test", classifier, folder)
    write_json(folder / LEFT_OUT, evaluator.left_out)
    metrics = with_defaults(evaluator.report(folder, metrics.get("seeds", {}).get("seeds", [])), metrics)
    metrics["texts_cut"] = metrics.get("texts_cut", 0) + classifier.texts_cut
    metrics["leaks"] = leaks(evaluator, context)
    if evaluator.has_one_answer(folder) or _has_one_answer(classifier, outcome.learnt):
        metrics["constant"] = True
    if settings.calibrate:
        metrics |= _calibration(evaluator, metrics, folder)
        save_domain(classifier, outcome.learnt, outcome.unlearnt, context.output)
    return metrics


def _protocol(settings: ClassifySettings, runs: Runs) -> HoldOut | CrossValidation:
    splits, context = load_splits(settings.data or "", "label"), runs.context
    protocol = (CrossValidation if settings.folds else HoldOut)(settings, splits, runs)
    if new := " or ".join(repr(name) for name in sorted(settings.phrases) if name not in splits["train"]["label"]):
        for method in (each for each in settings.methods if "phrases" not in METHODS[each].options):
            raise UserError(f"search: no row is labelled {new}, and {method} reads no phrases. Leave that method out.")
        if context.leads:
            say(f"{context.name}: no row is labelled {new}, so its phrases alone make that class.")
    return protocol


def _from_phrases(settings: ClassifySettings, context: Context) -> Metrics:
    nothing = Examples(SingleLabel(sorted(settings.phrases)), [], None, [])
    with runs_of(settings, context) as runs:
        finish = partial(keep, adjustment=Adjustment(np.zeros(len(nothing.labels))))
        shipped = runs.train("", settings, nothing, nothing, finish)
    if context.leads:
        shipped.ship(context)
    return about(nothing.task)


def _has_one_answer(classifier: Classifier, learnt: Examples) -> bool:
    """After a refit or folds, the model that ships is not the one whose answers were scored."""
    samples = map(learnt.sample, TEXTS_TRIED)
    return all(is_constant(classifier.predict(each.texts, each.contexts), learnt.truths) for each in samples)


def _calibration(evaluator: Evaluator, metrics: Metrics, folder: Path) -> Metrics:
    if not (name := next((each for each in (CROSS_VALIDATION, "test", "dev") if each in metrics), None)):
        return {}
    rows = np.flatnonzero(evaluator.judges if name == CROSS_VALIDATION else evaluator.unseen(name))
    probabilities, labels = read_probabilities(name, folder), evaluator.splits[name]["label"]
    assert probabilities is not None
    targets = evaluator.task.targets([labels[row] for row in rows])
    return {"calibration": {"split": name} | reliability(probabilities[rows], targets)}
