"""The classify stage: train every trial and seed, select on dev or by cross-validation, and only then score test."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ...core.errors import UserError
from ...core.files import link_or_copy, write_json
from ...core.progress import say
from ...core.settings import with_defaults
from ...core.stage import Context, Metrics
from ...corpus.settings import SUBMITTED_TASKS
from ...corpus.submission import SUBMISSION, SubmissionLayout
from ...inference.classifier import Classifier
from ...inference.formats import DOMAIN, VARIANTS
from ...inference.loading import load_classifier
from ...scoring.calibration import reliability_diagram
from ...scoring.domain import Domain
from ...tasks.single_label import SingleLabel
from ...tasks.task import LogitAdjustment
from ..contamination import count_leaks
from ..evaluation import LEFT_OUT, PREDICTIONS, Evaluator, is_constant, read_labels, read_probabilities, task_summary
from ..scores import CROSS_VALIDATION
from ..splits import Splits, ids_of, load_splits, manifest_of, rows_by_variant
from ..tracking import track_scores
from .cross_validation import CrossValidation
from .examples import Examples, dev_examples, require_suitable_dataset, train_examples
from .hold_out import HoldOut
from .settings import METHODS, ClassifySettings
from .track import join_models, settings_by_variant
from .training import ModelTrainer, TrainedModel, distributed_trainer
from .validation import MAX_BASELINE_ROWS, Validation

CONSTANT_CHECK_SIZES = (16, 512)  # a few texts usually show that a model's predictions vary; if not, more are tried
MIN_DOMAIN_ROWS, MAX_DOMAIN_ROWS = 25, 500  # how many embeddings may describe the training domain


def run(settings: ClassifySettings, context: Context) -> Metrics:
    if not settings.data:
        return _run_on_phrases(settings, context)
    splits, output = load_splits(settings.data, "label"), context.output
    with distributed_trainer(settings, context) as trainer:
        fitted = {variant: (each, each.fit()) for variant, each in _validations(settings, splits, trainer).items()}
    if not context.is_main_process:
        return {}

    say(f"{context.name}: scoring the model and the baselines")
    models = {
        variant: (validation.evaluator, _save(validation, final, output / VARIANTS / variant if variant else output))
        for variant, (validation, final) in fitted.items()
    }
    evaluator, metrics = join_models(settings, splits, models, output) if settings.per_variant else models[""]
    write_json((folder := output / PREDICTIONS) / LEFT_OUT, evaluator.left_out)
    scores = evaluator.report(folder, metrics.get("seeds", {}).get("seeds", []))
    metrics = with_defaults(scores, metrics | task_summary(evaluator.task))
    metrics["leaks"] = count_leaks(splits, evaluator.left_out, context)
    if settings.calibrate:
        metrics |= _calibration_report(evaluator, metrics, folder)
    if names := manifest_of(splits.folder).get("settings", {}).get("label_names"):
        metrics["label_names"] = names
    if "test" in splits and splits.task in SUBMITTED_TASKS:
        _write_submission(splits, context)
    track_scores(metrics, settings, context)
    return metrics


def run_part(settings: ClassifySettings, context: Context, part: int, parts: int) -> None:
    with distributed_trainer(settings, context) as trainer:
        for validation in _validations(settings, load_splits(settings.data or "", "label"), trainer).values():
            validation.run_part(part, parts)


def _run_on_phrases(settings: ClassifySettings, context: Context) -> Metrics:
    """Make a classifier from the phrases alone. There is nothing to score it on."""
    task = SingleLabel(sorted(settings.phrases))
    with distributed_trainer(settings, context) as trainer:
        final = trainer.train_final(
            "", settings, Examples(task, [], None, []), LogitAdjustment(np.zeros(len(task.labels)))
        )
    if context.is_main_process:
        _copy_model(final, context.output)
    return task_summary(task)


def _validations(settings: ClassifySettings, splits: Splits, trainer: ModelTrainer) -> dict[str, Validation]:
    """Return the validation of each of a track's models by variant, or that of the only model under an empty name."""
    context, strategy = trainer.context, CrossValidation if settings.folds else HoldOut
    require_suitable_dataset(splits, settings)
    if new := " or ".join(repr(name) for name in sorted(settings.phrases) if name not in splits["train"]["label"]):
        for method in (each for each in settings.methods if not METHODS[each].reads_phrases):
            raise UserError(f"search: no row is labelled {new}, and {method} reads no phrases. Leave that method out.")
        if context.is_main_process:
            say(f"{context.name}: no row is labelled {new}, so its phrases alone make that class.")
    if not settings.per_variant:
        return {"": strategy(settings, splits, trainer)}
    return {
        variant: strategy(each, splits, replace(trainer, folder=f"for-{variant}"), variant)
        for variant, each in settings_by_variant(settings, splits).items()
    }


def _save(validation: Validation, final: TrainedModel, output: Path) -> Metrics:
    """Write one model with its predictions and those of its baselines, and return the metrics of its training."""
    _copy_model(final, output)
    # The model is loaded again, so that the scores are those of the saved files.
    settings, evaluator, classifier = validation.settings, validation.evaluator, load_classifier(output)
    metrics = final.metrics | validation.write_held_out(classifier, folder := output / PREDICTIONS)
    if "test" in evaluator.splits:
        validation.write_predictions("test", classifier, folder)
    write_json(folder / LEFT_OUT, evaluator.left_out)
    metrics["texts_cut"] = metrics.get("texts_cut", 0) + classifier.texts_cut

    trained_on_dev = bool(settings.refit or settings.folds)
    train = train_examples(evaluator.dataset, settings, trained_on_dev)
    if evaluator.has_constant_predictions(folder) or _predicts_a_constant(classifier, train):
        metrics["constant"] = True
    if settings.calibrate:
        # The domain is described by rows that have not shaped the embeddings, as new texts will not have.
        dev = None if trained_on_dev else dev_examples(evaluator.dataset, settings, evaluator.left_out["dev"])
        sample = train if METHODS[final.settings.method].freezes_encoder else dev
        write_json(output / DOMAIN, asdict(_fit_domain(classifier, train, sample)))
    return metrics


def _copy_model(model: TrainedModel, output: Path) -> None:
    shutil.copytree(model.folder, output, copy_function=link_or_copy, dirs_exist_ok=True)


def _write_submission(splits: Splits, context: Context) -> None:
    test = splits["test"]
    labels = read_labels("test", test, context.output / PREDICTIONS)
    SubmissionLayout.load(splits.folder).write(ids_of(test), labels, rows_by_variant(test), context.output)
    if None in test["label"]:
        say(f"{context.name}: the test answers are in {SUBMISSION}.zip, in the folder that `tuitbert path` prints")


def _predicts_a_constant(classifier: Classifier, train: Examples) -> bool:
    """Check the final model itself, which after a refit or cross-validation is not the one that was scored."""
    samples = map(train.sample, CONSTANT_CHECK_SIZES)
    return all(is_constant(classifier.predict(each.texts, each.contexts), train.references) for each in samples)


def _calibration_report(evaluator: Evaluator, metrics: Metrics, folder: Path) -> Metrics:
    if not (name := next((each for each in (CROSS_VALIDATION, "test", "dev") if each in metrics), None)):
        return {}
    rows, probabilities = np.flatnonzero(evaluator.evaluation_mask(name)), read_probabilities(name, folder)
    assert probabilities is not None
    targets = evaluator.task.targets([evaluator.splits[name]["label"][row] for row in rows])
    return {"calibration": {"split": name} | reliability_diagram(probabilities[rows], targets)}


def _fit_domain(classifier: Classifier, train: Examples, sample: Examples | None) -> Domain:
    """Describe the domain by the words of `train`, and by the embeddings of `sample` if it has enough rows."""
    embeddings, classes = None, train.targets
    if sample and len(sample.texts) >= MIN_DOMAIN_ROWS:
        sample = sample.sample(MAX_DOMAIN_ROWS)
        embeddings, classes = classifier.read(sample.texts, sample.contexts)[1], sample.targets
    return Domain.fit(train.sample(MAX_BASELINE_ROWS).texts, embeddings, classes)
