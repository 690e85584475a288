"""Cross-validation in which the rows that give a score have no part in any choice.

Whatever is chosen for a fold (the trial, the bias, the calibration) is chosen by cross-validating the other folds among
themselves. So the score is that of the whole procedure, choosing included. The model that leaves out two folds serves
both, which halves the work.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from ...core.errors import UserError
from ...core.files import digest
from ...core.keyed import keyed
from ...core.stage import Metrics
from ...corpus.minhash import text_keys
from ...corpus.settings import group_field
from ...inference.classifier import Floats
from ...tasks.task import Adjustment, Prediction
from ..splits import Columns, Splits, drawn_at_random, pooled
from .examples import Examples, task_for, variants_of
from .methods.training import Run, Trained
from .runs import Finished, Runs, keep
from .search import trials_of
from .selection import dev_score, fitted_adjustment
from .settings import SEARCHABLE, ClassifySettings

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Choice:
    trial: int
    adjustment: Adjustment
    scores: list[float]  # of every trial


class CrossValidation:
    """Of train and dev together. Every rank must make the same calls."""

    def __init__(self, settings: ClassifySettings, splits: Splits, runs: Runs) -> None:
        assert settings.folds
        self.settings, self.runs, self.rows = settings, runs, pooled(splits)
        self.examples = Examples.of(task := task_for(splits, settings), (self.rows, []), soft=settings.soft_labels)
        self.learns, self.judges = (
            np.isin(self.rows["variant"], each or self.rows["variant"]) for each in variants_of(splits, settings)
        )
        # Rows that `suggest` chose are harder than the rest, so they teach but do not judge, unless they are all.
        if (at_random := self.judges & drawn_at_random(self.rows)).any():
            self.judges = at_random
        self.strata = np.unique(list(map(str, task.strata(self.examples.truths))), return_inverse=True)[1]
        self.folds = _folds_of(self.rows, self.strata, settings)
        self.trials = [settings.changed(**changes) for changes in trials_of(settings)]
        self.nested = len(self.trials) > 1 or settings.tune_bias or task.has_thresholds
        if task.has_thresholds and settings.folds < 3:
            raise UserError("folds: to choose thresholds within each fold, it takes at least 3.")
        self._score(np.zeros((len(self.folds), len(self.examples.labels))), self.judges)  # fails early on a bad name

    @property
    def jobs(self) -> list[tuple[ClassifySettings, tuple[int, ...]]]:
        """Each trial, with each set of folds that it is trained without."""
        numbers = np.unique(self.folds).tolist()
        left_out = [*combinations(numbers, 1), *(combinations(numbers, 2) if self.nested else [])]
        return [(trial, folds) for trial in self.trials for folds in left_out]

    def answers(self, settings: ClassifySettings, without: tuple[int, ...], half: int | None = None) -> Floats:
        """[rows, labels]: the logits for the rows of these folds, by a model of the others or of half of them."""
        held = np.isin(self.folds, without)
        learnt = np.flatnonzero(self.learns & ~held)
        if half is not None:
            learnt = learnt[np.lexsort((keyed(learnt), self.strata[learnt]))][half::2]
        name = f"{settings.method}-{digest([settings.model_dump(include=set(SEARCHABLE)), half])[:8]}"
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
        # With only a scale to fit, which changes no answer, the other folds' own models will do.
        logits = [self.held_out(trial, without if self.nested else ()) for trial in self.trials]
        dev = self.examples.take(np.flatnonzero(rows))
        adjustments = [fitted_adjustment(each[rows], dev, self.settings) for each in logits]
        scores = [self._score(adjust(each), rows) for adjust, each in zip(adjustments, logits, strict=True)]
        best = scores.index(max(scores))
        return Choice(best, adjustments[best], scores)

    def honest_logits(self) -> Floats:
        logits = np.zeros((len(self.folds), len(self.examples.labels)))
        for fold in np.unique(self.folds).tolist():
            choice, rows = self.choice(without=(fold,)), self.folds == fold
            logits[rows] = choice.adjustment(self.answers(self.trials[choice.trial], (fold,)))[rows]
        return logits

    def with_half_the_rows(self, choice: Choice) -> Metrics:
        """The winner's chief metric from all of each fold's training rows, and from either half of them."""
        winner, judged = self.trials[choice.trial], self.examples.take(np.flatnonzero(self.judges))
        whole, *halves = (
            dev_score(choice.adjustment(self.held_out(winner, half=half))[self.judges], judged, "macro_f1")
            for half in (None, 0, 1)
        )
        return {"all": whole, "half": round(sum(halves) / 2, 4)}

    def guesses(self) -> dict[str, list[Prediction]]:
        """From all rows, since what is left of a stratified fold would tip a near tie the wrong way."""
        learnt, asked = (list(zip(each.texts, each.truths, strict=True)) for each in (self.everything, self.examples))
        return self.examples.task.guesses(sorted(learnt, key=lambda pair: pair[1]), asked)

    @property
    def everything(self) -> Examples:
        return self.examples.take(np.flatnonzero(self.learns))

    def on_everything(self, choice: Choice) -> Finished:
        train = self.everything
        # The loop wants rows to report on after each epoch.
        watched = train.take(np.arange(min(len(train.texts), self.settings.batch_size)))
        finish = partial(keep, adjustment=choice.adjustment)
        return self.runs.train("everything", self.trials[choice.trial], train, watched, finish, blind=True)

    def _score(self, logits: Floats, rows: Mask) -> float:
        return dev_score(logits[rows], self.examples.take(np.flatnonzero(rows)), self.settings.select_by)


def _only_logits(_: Run, trained: Trained) -> Metrics:
    return {"logits": trained.dev_logits.tolist()}


def _folds_of(rows: Columns, targets: NDArray, settings: ClassifySettings) -> NDArray[np.int64]:
    """Stratified by label. Rows of one group stay together, and so do copies of one text."""
    assert settings.folds
    links: list[list[Any]] = [text_keys(rows["text"])]
    if name := settings.group_by:
        if not (values := rows.get(column := group_field(name) or "")):
            remedy = f"columns: {{{column.replace('topic', 'context')}: NAME}}"
            raise UserError(
                f"group_by: the dataset has no {name}. Name that column in it, with {remedy}. "
                "If an earlier release built it, build it again with --force."
            )
        links.append(values)
    firsts: dict[tuple[int, Any], int] = {}
    edges = [
        (row, firsts.setdefault((kind, value), row))
        for kind, values in enumerate(links)
        for row, value in enumerate(values)
        if value is not None
    ]
    count, groups = connected_components(coo_array((np.ones(len(edges)), np.array(edges).T), (len(targets),) * 2))
    if settings.folds > (most := min(count, np.bincount(targets).max())):
        what = f"groups by {name}" if name and most == count else "different texts of any one label"
        raise UserError(f"folds is {settings.folds}, and there are only {most} {what}. Lower it, or add labels.")
    folds, splitter = np.zeros(len(targets), np.int64), StratifiedGroupKFold(settings.folds, True, settings.seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a class with fewer rows than folds
        for fold, (_, held) in enumerate(splitter.split(targets, targets, groups)):
            folds[held] = fold
    return folds
