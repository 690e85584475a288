"""Cross-validation in which the rows that give a score have no part in any choice.

Whatever is chosen for a fold (the trial, the bias, the calibration) is chosen by cross-validating the other folds among
themselves. So the score is that of the whole procedure, choosing included. The model that leaves out two folds serves
both, which halves the work.
"""

import copy
import warnings
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from ...core.errors import UserError
from ...core.files import digest
from ...core.keyed import keyed
from ...core.stage import Metrics
from ...corpus.copies import several_authors
from ...inference.classifier import Classifier, Floats
from ...tasks.task import Adjustment
from ..evaluation import Mask, fold_groups, loosely_tied_rows
from ..scores import CROSS_VALIDATION
from ..splits import Columns, Splits
from .examples import Examples
from .leaks import evaluator_for
from .methods import METHODS
from .methods.training import Run, Trained
from .results import Outcome, write_baselines
from .runs import Runs, keep
from .search import search_report, trials_of
from .selection import dev_score, fitted_adjustment
from .settings import SEARCHABLE, ClassifySettings


@dataclass(frozen=True)
class Choice:
    trial: int
    adjustment: Adjustment
    scores: list[float]  # of every trial


class CrossValidation:
    """Of train and dev together. Every rank must make the same calls."""

    def __init__(self, settings: ClassifySettings, splits: Splits, runs: Runs, by_author: bool = True) -> None:
        self.settings, self.runs, self.evaluator = settings, runs, evaluator_for(settings, splits, runs.context)
        task, self.rows = self.evaluator.task, self.evaluator.splits[CROSS_VALIDATION]
        if task.has_thresholds and settings.folds == 2:
            raise UserError("folds: to choose thresholds within each fold, it takes at least 3.")
        self.examples = Examples.of(task, (self.rows, []), soft=settings.soft_labels)
        self.learns = np.isin(self.rows["variant"], settings.train_on or self.rows["variant"])
        self.judges = self.evaluator.judges
        self.strata = np.unique(list(map(str, task.strata(self.examples.truths))), return_inverse=True)[1]
        groups = fold_groups(self.rows, settings.group_by, by_author)
        self.folds = _folds_of(groups, self.rows, self.strata, settings)
        # Where more than exact copies shape the folds, runs that an earlier release left on other folds are not reused.
        self.tag = [digest(self.folds.tolist())] if loosely_tied_rows(self.rows, groups, settings.group_by) else []
        self._score(np.zeros((len(self.folds), len(self.examples.labels))), self.judges)  # fails early on a bad name

    @property
    def trials(self) -> list[ClassifySettings]:
        return [self.settings.changed(**changes) for changes in trials_of(self.settings)]

    @property
    def nested(self) -> bool:
        """Whether anything is chosen that changes an answer."""
        settings = self.settings
        chooses = settings.trial_count > 1 or settings.tune_bias or settings.calibrate
        return (chooses or self.examples.task.has_thresholds) and settings.folds != 2

    def run_part(self, part: int, parts: int) -> None:
        numbers = np.unique(self.folds).tolist()
        left_out = [*combinations(numbers, 1), *(combinations(numbers, 2) if self.nested else [])]
        for trial, without in [(trial, folds) for trial in self.trials for folds in left_out][part::parts]:
            self.answers(trial, without)

    def fit(self) -> Outcome:
        logits, choice = self.out_of_fold_logits(), self.choice()
        winner, train = self.trials[choice.trial], self.everything
        finish, method = partial(keep, adjustment=choice.adjustment), METHODS[winner.method]
        shipped = self.runs.train("everything", winner, train, train.sample(0), finish, blind=True)
        facts = dict(shipped.facts)
        if self.settings.search:
            facts["search"] = search_report(self.settings, choice.scores)
        # Twice the folds again: too slow for a network, and idle for what learns from no rows.
        if not method.takes_steps and "train_on" in method.options:
            facts[CROSS_VALIDATION] = {"by_rows": self._with_half_the_rows(choice)}
        baseline = copy.copy(self)  # the same folds, with another method
        baseline.settings = ClassifySettings(data="", method="tfidf", folds=self.settings.folds)
        write = partial(self._write, logits, baseline.out_of_fold_logits(), baseline.choice().adjustment)
        return Outcome(shipped, facts, train, train if method.keeps_vectors else None, write)

    def answers(self, settings: ClassifySettings, without: tuple[int, ...], half: int | None = None) -> Floats:
        """[rows, labels]: the logits for the rows of these folds, by a model of the others or of half of them."""
        held = np.isin(self.folds, without)
        learnt = np.flatnonzero(self.learns & ~held)
        if half is not None:
            learnt = learnt[np.lexsort((keyed(learnt), self.strata[learnt]))][half::2]
        name = f"{settings.method}-{digest([settings.model_dump(include=set(SEARCHABLE)), half, *self.tag])[:8]}"
        name += f"-without-fold-{'-and-'.join(str(fold + 1) for fold in sorted(without))}"
        train, dev = self.examples.take(learnt), self.examples.take(np.flatnonzero(held))
        logits = np.zeros((len(held), len(train.labels)))
        logits[held] = self.runs.train(name, settings, train, dev, _only_logits, blind=True).facts["logits"]
        return logits

    def held_out(self, settings: ClassifySettings, beside: tuple[int, ...] = (), half: int | None = None) -> Floats:
        """Each row's logits by a model that has learnt neither its fold nor those `beside`, whose rows are zero."""
        folds = (fold for fold in np.unique(self.folds).tolist() if fold not in beside)
        return np.sum(
            [self.answers(settings, (fold, *beside), half) * (self.folds == fold)[:, None] for fold in folds], 0
        )

    def choice(self, without: tuple[int, ...] = ()) -> Choice:
        rows = self.judges & ~np.isin(self.folds, without)
        rows = rows if rows.any() else ~np.isin(self.folds, without)
        logits = [self.held_out(trial, without if self.nested else ()) for trial in self.trials]
        dev = self.examples.take(np.flatnonzero(rows))
        adjustments = [fitted_adjustment(each[rows], dev, self.settings) for each in logits]
        scores = [self._score(adjust(each), rows) for adjust, each in zip(adjustments, logits, strict=True)]
        best = scores.index(max(scores))
        return Choice(best, adjustments[best], scores)

    def out_of_fold_logits(self) -> Floats:
        logits = np.zeros((len(self.folds), len(self.examples.labels)))
        for fold in np.unique(self.folds).tolist():
            choice, rows = self.choice(without=(fold,)), self.folds == fold
            logits[rows] = choice.adjustment(self.answers(self.trials[choice.trial], (fold,)))[rows]
        return logits

    def _with_half_the_rows(self, choice: Choice) -> Metrics:
        """The winner's chief metric from all of each fold's training rows, and from either half of them."""
        winner, judged = self.trials[choice.trial], self.examples.take(np.flatnonzero(self.judges))
        whole, *halves = (
            dev_score(choice.adjustment(self.held_out(winner, half=half))[self.judges], judged) for half in (None, 0, 1)
        )
        return {"all": whole, "half": round(sum(halves) / 2, 4)}

    @property
    def everything(self) -> Examples:
        return self.examples.take(np.flatnonzero(self.learns))

    def _write(self, logits: Floats, linear: Floats, thresholds: Adjustment, _: Classifier, folder: Path) -> Metrics:
        evaluator, task = self.evaluator, self.examples.task
        evaluator.write_logits(CROSS_VALIDATION, logits, folder)
        # The constant baselines learn all rows, since what is left of a stratified fold would tip a near tie.
        learnt, asked = (list(zip(each.texts, each.truths, strict=True)) for each in (self.everything, self.examples))
        constant = task.guesses(sorted(learnt, key=lambda pair: pair[1]), asked)
        for system, predictions in ({"tfidf": task.predictions(linear)} | constant).items():
            evaluator.write(CROSS_VALIDATION, predictions, folder / system)
        if "test" in evaluator.splits:
            write_baselines(evaluator, ["test"], self.everything, thresholds, folder)
        return {}

    def _score(self, logits: Floats, rows: Mask) -> float:
        return dev_score(logits[rows], self.examples.take(np.flatnonzero(rows)), self.settings.select_by)


def _only_logits(_: Run, trained: Trained) -> Metrics:
    return {"logits": trained.dev_logits().tolist()}


def _folds_of(groups: NDArray, rows: Columns, targets: NDArray, settings: ClassifySettings) -> NDArray[np.int64]:
    """Stratified by label, with each group in one fold."""
    assert settings.folds
    count, commonest = groups.max() + 1, np.bincount(targets).max()
    if settings.folds > (most := min(count, commonest)):
        ties = [*filter(None, [settings.group_by]), *(["author"] if several_authors(rows.get("author")) else [])]
        what, remedy = "different texts of any one label", "Lower it, or add labels."
        if ties and most == count:
            what = f"groups by {' and '.join(dict.fromkeys(ties))}"
        if "author" in ties and most == count:
            remedy += " To score on authors that the model knows, give the dataset columns: {author: }."
        raise UserError(f"folds is {settings.folds}, and there are only {most} {what}. {remedy}")
    folds, splitter = np.zeros(len(targets), np.int64), StratifiedGroupKFold(settings.folds, True, settings.seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a class with fewer rows than folds
        for fold, (_, held) in enumerate(splitter.split(targets, targets, groups)):
            folds[held] = fold
    return folds
