"""How a stage validates its models: what both strategies share, and validation on the dev split."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np

from ...core import migrations
from ...core.errors import UserError
from ...core.stage import Context, Metrics
from ...inference.classifier import Classifier
from ...inference.loading import load_classifier
from ...tasks import TASKS
from ...tasks.task import LogitAdjustment
from ..contamination import SeenData, contaminated_rows
from ..evaluation import Evaluator, seed_folder
from ..scores import CROSS_VALIDATION
from ..splits import Splits, manifest_of, rows_by_variant
from .distillation import pseudo_labelled_examples
from .examples import Examples, dev_examples, task_for, train_examples
from .methods.ensemble import members_logits
from .methods.linear import train_tfidf
from .selection import fit_thresholds, search_report, trial_settings
from .settings import ClassifySettings, EnsembleSettings
from .training import ModelTrainer, TrainedModel

MAX_BASELINE_ROWS = 50_000  # the TF-IDF baseline is trained on a sample of this size, which bounds its memory


class Validation(ABC):
    """A strategy for selecting a model and scoring it on held-out rows."""

    def __init__(self, settings: ClassifySettings, splits: Splits, trainer: ModelTrainer) -> None:
        self.settings, self.splits, self.trainer = settings, splits, trainer
        self.evaluator = _checked_evaluator(settings, splits, trainer.context)
        self.task, self.trials = self.evaluator.task, trial_settings(settings, trainer.context.begun_with)
        if settings.select_by:
            self.task.require_metric(settings.select_by, splits["train"]["label"])

    @abstractmethod
    def run_part(self, part: int, parts: int) -> None:
        """Train one share of the models that `fit` needs, as a task of a job array."""

    @abstractmethod
    def fit(self) -> TrainedModel:
        """Train every model, and return the final one. Every rank must call this."""

    @abstractmethod
    def write_held_out(self, final: Classifier, folder: Path) -> Metrics:
        """After `fit`, write the held-out predictions and those of the baselines. Return any further metrics."""

    def write_predictions(self, name: str, classifier: Classifier, folder: Path) -> None:
        split = self.evaluator.splits[name]
        self.evaluator.write_logits(name, classifier.logits(split["text"], split.get("context")), folder)

    def write_baselines(
        self, names: Iterable[str], train: Examples, thresholds: Examples | LogitAdjustment, folder: Path
    ) -> LogitAdjustment:
        """Train the baselines and write their predictions for these splits.

        `thresholds` are those of the TF-IDF baseline, or the rows to tune them on. They are returned.
        """
        task = self.task
        adjustment = thresholds if isinstance(thresholds, LogitAdjustment) else LogitAdjustment(np.zeros(1))
        tfidf = None if TASKS[task.name].per_token else train_tfidf(train.sample(MAX_BASELINE_ROWS))
        if tfidf and task.has_thresholds and isinstance(thresholds, Examples):
            adjustment = fit_thresholds(tfidf.logits(thresholds.texts, thresholds.contexts), thresholds)
        labelled = list(zip(train.texts, train.references, strict=True))
        for name in names:
            split = self.evaluator.splits[name]
            baselines = task.dummy_baselines(labelled, list(zip(split["text"], split["label"], strict=True)))
            if tfidf:
                baselines["tfidf"] = task.predictions(adjustment(tfidf.logits(split["text"], split.get("context"))))
            for baseline, predictions in baselines.items():
                self.evaluator.write_predictions(name, predictions, folder / baseline)
        return adjustment


class HoldOut(Validation):
    """Trains each trial and seed on train and selects on dev. It also does the refit and the transfer table."""

    def __init__(self, settings: ClassifySettings, splits: Splits, trainer: ModelTrainer) -> None:
        super().__init__(settings, splits, trainer)
        self.seeds = [(settings.seed + offset) % 2**32 for offset in range(settings.seeds)]
        self.pseudo_labelled = None
        if settings.teacher:
            self.pseudo_labelled = pseudo_labelled_examples(settings, self.task, splits, trainer)

    def run_part(self, part: int, parts: int) -> None:
        for trial, seed in list(product(range(len(self.trials)), self.seeds))[part::parts]:
            self._train_trial(trial, seed)

    def fit(self) -> TrainedModel:
        settings = self.settings
        trials = [[self._train_trial(trial, seed) for seed in self.seeds] for trial in range(len(self.trials))]
        means = [fmean(model.metrics["dev_score"] for model in by_seed) for by_seed in trials]
        self.by_seed = trials[means.index(max(means))]
        self.best = best = max(self.by_seed, key=lambda model: model.metrics["dev_score"])
        final = self._refit(best) if settings.refit else best
        variants = (settings.train_on or rows_by_variant(self.splits["train"])) if settings.transfer else []
        self.by_variant = {
            variant: self._train(f"only-{variant}", best.settings.changed(train_on=[variant], select_on=[]))
            for variant in variants
        }
        metrics = best.metrics | {"texts_cut": final.metrics.get("texts_cut", 0)}
        if settings.refit:
            metrics["dev_is_before_refit"] = True
        if self.pseudo_labelled:
            metrics["teacher"] = {"tweets": len(self.pseudo_labelled.texts)}
        if settings.search:
            metrics["search"] = search_report(settings, means)
        if settings.seeds > 1:
            metrics["seeds"] = {"seeds": self.seeds, "chosen": best.settings.seed}
        return replace(final, metrics=metrics)

    def write_held_out(self, final: Classifier, folder: Path) -> Metrics:
        evaluator, settings = self.evaluator, self.best.settings
        # Dev is predicted by the model as it was before it, or any of its members, was trained on dev.
        if isinstance(settings, EnsembleSettings):
            logits = members_logits(settings, Examples.from_split(self.task, self.splits["dev"]), self.trainer.context)
            evaluator.write_logits("dev", self.best.adjustment(logits), folder)
        else:
            self.write_predictions("dev", load_classifier(self.best.folder) if settings.refit else final, folder)

        train, dev = train_examples(self.splits, settings), self._dev_examples(settings)
        thresholds = self.write_baselines(["dev"] if settings.refit else evaluator.splits, train, dev, folder)
        if settings.refit and "test" in evaluator.splits:
            self.write_baselines(["test"], train_examples(self.splits, settings, with_dev=True), thresholds, folder)

        scored = [name for name in evaluator.splits if evaluator.evaluation_mask(name).any()]
        if len(self.by_seed) > 1:
            for model in self.by_seed:
                classifier = load_classifier(model.folder)
                for name in scored:
                    self.write_predictions(name, classifier, seed_folder(folder, model.settings.seed))
        return {"transfer": self._transfer_table(scored[-1])} if self.by_variant and scored else {}

    def _train_trial(self, trial: int, seed: int) -> TrainedModel:
        name = f"trial-{trial + 1}-seed-{seed}" if self.settings.parts > 1 else ""
        return self._train(name, self.trials[trial].changed(seed=seed))

    def _train(self, name: str, settings: ClassifySettings) -> TrainedModel:
        return self.trainer.train_with_dev(name, settings, self._train_examples(settings), self._dev_examples(settings))

    def _refit(self, best: TrainedModel) -> TrainedModel:
        """Train on train and dev, on the schedule that was scored and up to the epoch that was selected."""
        settings = best.settings.changed(
            **{key: best.metrics[key] for key in {"epochs", "batch_size"} & {*best.metrics}}
        )
        train = self._train_examples(settings, with_dev=True)
        return self.trainer.train_final("refit", settings, train, best.adjustment, best.metrics.get("best_epoch"))

    def _train_examples(self, settings: ClassifySettings, with_dev: bool = False) -> Examples:
        train = train_examples(self.splits, settings, with_dev)
        if self.pseudo_labelled:
            return train.with_pseudo_labelled(self.pseudo_labelled, settings.teacher_weight)
        return train

    def _dev_examples(self, settings: ClassifySettings) -> Examples:
        return dev_examples(self.splits, settings, self.evaluator.left_out["dev"])

    def _transfer_table(self, name: str) -> Metrics:
        """Return the main metric of each variant's model on every variant of a split."""
        split, metric, table = self.splits[name], self.task.metric, {}
        for variant, model in self.by_variant.items():
            predictions = load_classifier(model.folder).predict(split["text"], split.get("context"))
            table[variant] = {target: row[metric] for target, row in self.evaluator.scores(name, predictions).items()}
        return {"split": name, metric: table}


def _checked_evaluator(settings: ClassifySettings, splits: Splits, context: Context) -> Evaluator:
    """Return the stage's evaluator. Refuse a training whose held-out rows are all contaminated."""
    task, values = task_for(splits, settings), settings.model_dump()
    models = {key: value for key, value in values.items() if isinstance(value, str) and value in context.seen_data}
    inputs = {key: SeenData.of(model, context) for key, model in models.items()}
    members = {member: SeenData.of(member, context) for member in values.get("members", [])}
    for member, seen in members.items() if settings.folds else ():
        stored = seen.held_out_for(splits.folder)
        if seen.includes_split(splits.folder, "train") and not (stored and stored.split == CROSS_VALIDATION):
            name = manifest_of(Path(member))["name"]
            raise UserError(f"members: {name} has learnt these rows. To cross-validate it, give it folds too.")

    evaluator = Evaluator(task, splits, values, contaminated_rows(splits, values, inputs.values(), members.values()))
    if evaluator.evaluation_mask(CROSS_VALIDATION if settings.folds else "dev").any():
        return evaluator
    for key, seen in [*inputs.items(), *(("members", each) for each in members.values())]:
        if seen.was_trained_on(splits["dev"]["text"]).any():
            raise UserError(
                f"{key}: that model has learnt the rows that this stage is scored on, which would inflate the "
                "score. Name one that was trained without them: one without refit or folds, or on other data."
            )
    if not migrations.began_before_contamination_check(context.work):
        raise UserError(
            "data: every row of dev is in train too, as a copy or by its author. "
            "Rebuild the dataset with --force, which keeps them apart."
        )
    return evaluator
