"""How a stage validates its models: what `hold_out` and `cross_validation` share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ...core import migrations
from ...core.errors import UserError
from ...core.stage import Context, Metrics
from ...inference.classifier import Classifier
from ...inference.formats import variant_folders
from ...tasks import TASKS
from ...tasks.task import LogitAdjustment
from ..contamination import SeenData, contaminated_rows
from ..evaluation import Evaluator
from ..scores import CROSS_VALIDATION
from ..splits import Splits, manifest_of
from .examples import Examples, task_for
from .methods.linear import train_tfidf
from .selection import fit_thresholds, trial_settings
from .settings import ClassifySettings
from .training import ModelTrainer, TrainedModel

MAX_BASELINE_ROWS = 50_000  # the TF-IDF baseline is trained on a sample of this size, which bounds its memory


class Validation(ABC):
    """A strategy for selecting a model and scoring it on held-out rows.

    In a track, the model is that for one `variant`, and predicts no other's test rows.
    """

    def __init__(
        self, settings: ClassifySettings, splits: Splits, trainer: ModelTrainer, variant: str | None = None
    ) -> None:
        self.settings, self.splits, self.trainer = settings, splits, trainer
        self.evaluator = _checked_evaluator(settings, splits, trainer.context, variant)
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


def _checked_evaluator(settings: ClassifySettings, splits: Splits, context: Context, variant: str | None) -> Evaluator:
    """Return the stage's evaluator. Refuse a training whose held-out rows are all contaminated."""
    task, values = task_for(splits, settings), settings.model_dump()
    models = {key: value for key, value in values.items() if isinstance(value, str) and value in context.seen_data}
    inputs = {key: SeenData.of(model, context) for key, model in models.items()}
    members = {member: SeenData.of(member, context) for member in values.get("members", [])}
    _check_members(members, settings, splits)
    sources = [*inputs.items(), *(("members", each) for each in members.values())]
    if variant:
        splits = splits.with_test_of(variant)
        for key, seen in sources:
            if barred := sorted(seen.variants_learnt(splits).difference(settings.train_on)):
                raise UserError(
                    f"{key}: that model has learnt {barred[0]}, which this track keeps from its model for {variant}. "
                    "Name one that was trained on other data or, as a member, with the same per_variant."
                )

    evaluator = Evaluator(task, splits, values, contaminated_rows(splits, values, inputs.values(), members.values()))
    if evaluator.evaluation_mask(CROSS_VALIDATION if settings.folds else "dev").any():
        return evaluator
    for key, seen in sources:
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


def _check_members(members: dict[str, SeenData], settings: ClassifySettings, splits: Splits) -> None:
    """Refuse an ensemble's members if they were not trained as the stage is validated."""
    for member, seen in members.items():
        name = manifest_of(Path(member)).get("name", member)
        if variant_folders(Path(member)):
            raise UserError(
                f"members: {name} holds a model for each variant. Give this stage the same per_variant and "
                "variants, or name one of those models, as NAME/VARIANT."
            )
        if not seen.includes_split(splits.folder, "train"):
            continue
        stored = seen.held_out_for(splits.folder)
        if settings.folds and not (stored and stored.split == CROSS_VALIDATION):
            raise UserError(f"members: {name} has learnt these rows. To cross-validate it, give it folds too.")
        if settings.refit and not seen.includes_split(splits.folder, "dev"):
            raise UserError(
                f"members: {name} has not learnt dev, and only a stage of this recipe can be refitted. "
                "Name its stage, or a version that was built with refit: true."
            )
    if members and settings.refit and not any(seen.includes_split(splits.folder, "dev") for seen in members.values()):
        raise UserError("refit: none of the members was trained on this dataset, so none can learn its dev. Remove it.")
