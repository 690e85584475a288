"""Nested cross-validation, in which the rows that give a score have no part in model selection.

A fold's trial, bias and calibration are selected by cross-validating the other folds among themselves, so the score is
that of the whole procedure. The model that leaves out two folds serves both of them, which halves the work.
"""

import warnings
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from ...core import migrations
from ...core.errors import UserError
from ...core.stage import Metrics
from ...core.stateless_random import random_bits
from ...corpus.copies import author_columns
from ...inference.classifier import Classifier
from ...tasks.task import Floats, LogitAdjustment
from ..contamination import fold_groups, loosely_grouped_rows
from ..scores import CROSS_VALIDATION
from ..splits import Columns, Splits
from .examples import Examples, variant_mask
from .selection import fit_adjustment, search_report, selection_score
from .settings import METHODS, SEARCHABLE, ClassifySettings
from .training import ModelTrainer, TrainedModel
from .validation import Validation


class Selection(NamedTuple):
    """The best of some trials, with its adjustment and every trial's selection score."""

    settings: ClassifySettings
    adjustment: LogitAdjustment
    scores: list[float]


class CrossValidation(Validation):
    """Cross-validates on train and dev together, and then trains the final model on all their rows."""

    def __init__(
        self,
        settings: ClassifySettings,
        splits: Splits,
        trainer: ModelTrainer,
        variant: str | None = None,
        by_author: bool = True,
    ) -> None:
        super().__init__(settings, splits, trainer, variant)
        if self.task.has_thresholds and settings.folds == 2:
            raise UserError("folds: tuning the thresholds by nested cross-validation takes at least 3 folds.")
        self.rows = self.evaluator.splits[CROSS_VALIDATION]
        self.evaluation_mask = self.evaluator.evaluation_mask(CROSS_VALIDATION)
        self.examples = Examples.from_split(self.task, self.rows, settings.soft_labels)
        self.train_mask = variant_mask(self.rows, settings.train_on)
        self.train_examples = self.examples.take(self.train_mask)
        self.strata = np.unique(list(map(str, self.task.strata(self.examples.references))), return_inverse=True)[1]
        groups = self.evaluator.groups if by_author else fold_groups(self.rows, settings.group_by, by_author=False)
        self.folds = _assign_folds(groups, self.rows, self.strata, settings)
        self._loosely_grouped = bool(loosely_grouped_rows(self.rows, groups, settings.group_by))

    def run_part(self, part: int, parts: int) -> None:
        folds = np.unique(self.folds).tolist()
        held_out = [*combinations(folds, 1), *(combinations(folds, 2) if self._is_nested(self.trials) else [])]
        for trial, each in [(trial, each) for trial in self.trials for each in held_out][part::parts]:
            self._fold_logits(trial, each)

    def fit(self) -> TrainedModel:
        self.logits, best = self.nested_out_of_fold_logits(self.trials), self.select(self.trials)
        final = self.trainer.train_final("everything", best.settings, self.train_examples, best.adjustment)
        metrics, method = dict(final.metrics), METHODS[best.settings.method]
        if self.settings.search:
            metrics["search"] = search_report(self.settings, best.scores)
        if method.learns and not method.takes_steps:  # twice as many models again would be too slow for a network
            metrics[CROSS_VALIDATION] = {"by_rows": self._learning_curve(best)}
        baseline = [ClassifySettings(data="", method="tfidf", folds=self.settings.folds)]
        self.baseline_logits = self.nested_out_of_fold_logits(baseline)
        self.baseline_thresholds = self.select(baseline).adjustment
        return replace(final, metrics=metrics)

    def write_held_out(self, final: Classifier, folder: Path) -> Metrics:
        evaluator, train = self.evaluator, self.train_examples
        evaluator.write_logits(CROSS_VALIDATION, self.logits, folder)
        # The dummy baselines see all rows, since removing a stratified fold would tip a near tie against that fold.
        seen, scored = (list(zip(each.texts, each.references, strict=True)) for each in (train, self.examples))
        baselines = self.task.dummy_baselines(sorted(seen, key=lambda pair: pair[1]), scored)
        for name, predictions in (baselines | {"tfidf": self.task.predictions(self.baseline_logits)}).items():
            evaluator.write_predictions(CROSS_VALIDATION, predictions, folder / name)
        if "test" in evaluator.splits:
            self.write_baselines(["test"], train, self.baseline_thresholds, folder)
        return {}

    def nested_out_of_fold_logits(self, trials: list[ClassifySettings]) -> Floats:
        """Return each row's logits from the trial and the adjustment that were selected without its fold."""
        logits = np.zeros((len(self.folds), len(self.task.labels)))
        for fold in np.unique(self.folds).tolist():
            best, rows = self.select(trials, excluded=(fold,)), self.folds == fold
            logits[rows] = best.adjustment(self._fold_logits(best.settings, (fold,)))[rows]
        return logits

    def select(self, trials: list[ClassifySettings], excluded: tuple[int, ...] = ()) -> Selection:
        """Select a trial and its adjustment by cross-validating the folds that are not `excluded`."""
        included = ~np.isin(self.folds, excluded)
        rows = self.evaluation_mask & included if (self.evaluation_mask & included).any() else included
        dev, adjustments, scores = self.examples.take(rows), [], []
        for trial in trials:
            logits = self.out_of_fold_logits(trial, excluded if self._is_nested(trials) else ())[rows]
            adjustments.append(adjustment := fit_adjustment(logits, dev, trial))
            scores.append(selection_score(adjustment(logits), dev, trial.select_by))
        best = scores.index(max(scores))
        return Selection(trials[best], adjustments[best], scores)

    def out_of_fold_logits(
        self, settings: ClassifySettings, excluded: tuple[int, ...] = (), half: int | None = None
    ) -> Floats:
        """Return each row's logits from a model trained without its fold and those `excluded`, whose rows get zeros."""
        logits = np.zeros((len(self.folds), len(self.task.labels)))
        for fold in (fold for fold in np.unique(self.folds).tolist() if fold not in excluded):
            logits[self.folds == fold] = self._fold_logits(settings, (fold, *excluded), half)[self.folds == fold]
        return logits

    def _is_nested(self, trials: list[ClassifySettings]) -> bool:
        """Return whether anything is selected that changes a prediction. Two folds leave no inner folds."""
        selects = len(trials) > 1 or trials[0].tune_bias or trials[0].calibrate or self.task.has_thresholds
        return selects and self.settings.folds != 2

    def _fold_logits(self, settings: ClassifySettings, folds: tuple[int, ...], half: int | None = None) -> Floats:
        """Return the logits for the rows of `folds`, and zeros for the rest, from a model trained on the other folds.

        With `half`, 0 or 1, the model is trained on that half of their rows.
        """
        held_out = np.isin(self.folds, folds)
        train = np.flatnonzero(self.train_mask & ~held_out)
        if half is not None:
            train = train[np.lexsort((random_bits(train), self.strata[train]))][half::2]
        values = settings.model_dump(include=set(SEARCHABLE))
        key = migrations.fold_run_key(values, half, self.folds.tolist(), self._loosely_grouped)
        name = f"{settings.method}-{key}-without-fold-{'-and-'.join(str(fold + 1) for fold in sorted(folds))}"
        logits = np.zeros((len(held_out), len(self.task.labels)))
        logits[held_out] = self.trainer.held_out_logits(name, settings, *map(self.examples.take, (train, held_out)))
        return logits

    def _learning_curve(self, best: Selection) -> Metrics:
        """Return the best trial's main metric when it is trained on all of each fold's rows, and on half of them."""
        mask, dev = self.evaluation_mask, self.examples.take(self.evaluation_mask)
        logits = (self.out_of_fold_logits(best.settings, half=half)[mask] for half in (None, 0, 1))
        whole, *halves = (selection_score(best.adjustment(each), dev) for each in logits)
        return {"all": whole, "half": round(sum(halves) / 2, 4)}


def _assign_folds(groups: NDArray, rows: Columns, strata: NDArray, settings: ClassifySettings) -> NDArray[np.int64]:
    """Return each row's fold. The folds are stratified by label, and keep each group together."""
    assert settings.folds
    group_count, largest_stratum = groups.max() + 1, np.bincount(strata).max()
    if settings.folds > (most := min(group_count, largest_stratum)):
        columns = [*filter(None, [settings.group_by]), *(["author"] if author_columns(rows.get("author")) else [])]
        what, remedy = "different texts of any one label", "Lower it, or add labels."
        if columns and most == group_count:
            what = f"groups by {' and '.join(dict.fromkeys(columns))}"
        if "author" in columns and most == group_count:
            remedy += " To score on authors that the model knows, give the dataset columns: {author: }."
        raise UserError(f"folds is {settings.folds}, and there are only {most} {what}. {remedy}")
    folds, splitter = np.zeros(len(strata), np.int64), StratifiedGroupKFold(settings.folds, True, settings.seed)
    # scikit-learn warns of a class with fewer rows than folds, which is harmless here.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for fold, (_, held_out) in enumerate(splitter.split(strata, strata, groups)):
            folds[held_out] = fold
    return folds
