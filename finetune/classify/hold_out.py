"""Training on train and choosing on dev: trials, seeds, a refit, and transfer between variants."""

from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from ...core.stage import Metrics
from ...inference.classifier import Classifier
from ...inference.loading import load_classifier
from ...tasks.task import Adjustment
from ..predictions import seed_folder
from ..splits import Splits, rows_by_variant
from .distillation import taught_examples
from .examples import Examples, train_and_dev
from .leaks import evaluator_for
from .methods import METHODS
from .methods.training import Run, Trained, ensemble_logits
from .results import Outcome, write_answers, write_baselines
from .runs import Finished, Runs, keep
from .search import search_report, trials_of
from .selection import dev_score, fitted_adjustment
from .settings import ClassifySettings


class HoldOut:
    """Every rank must make the same calls."""

    def __init__(self, settings: ClassifySettings, splits: Splits, runs: Runs) -> None:
        self.settings, self.splits, self.runs = settings, splits, runs
        self.evaluator = evaluator_for(settings, splits, runs.context)
        self.seeds = [(settings.seed + offset) % 2**32 for offset in range(settings.seeds)]
        train, dev = self._examples(settings)
        dev_score(dev.task.blank(dev.texts), dev, settings.select_by)  # fails early on a bad name
        self.taught = None
        if settings.teacher:
            self.taught = taught_examples(settings, train.task, splits, runs.context, runs.hardware)

    def run_part(self, part: int, parts: int) -> None:
        for (number, changes), seed in list(product(enumerate(trials_of(self.settings)), self.seeds))[part::parts]:
            self._trial(number, changes, seed)

    def fit(self) -> Outcome:
        settings = self.settings
        trials = [[self._trial(*trial, seed) for seed in self.seeds] for trial in enumerate(trials_of(settings))]
        means = [fmean(each.facts["dev_score"] for each in seeds) for seeds in trials]
        seeds = trials[means.index(max(means))]
        chosen = max(seeds, key=lambda each: each.facts["dev_score"])
        shipped = self._refit(chosen) if settings.refit else chosen
        alone = {
            variant: self._train(f"only-{variant}", chosen.settings.changed(train_on=[variant], select_on=[]))
            for variant in (settings.train_on or rows_by_variant(self.splits["train"]) if settings.transfer else [])
        }
        facts = chosen.facts | {"texts_cut": shipped.facts.get("texts_cut", 0)}
        if settings.refit:
            facts["dev_is_before_refit"] = True
        if self.taught:
            facts["teacher"] = {"tweets": len(self.taught.texts)}
        if settings.search:
            facts["search"] = search_report(settings, means)
        if settings.seeds > 1:
            facts["seeds"] = {"seeds": self.seeds, "chosen": chosen.settings.seed}
        learnt, dev = self._examples(chosen.settings, settings.refit)
        keeps_vectors = METHODS[chosen.settings.method].keeps_vectors
        unlearnt = learnt if keeps_vectors else None if settings.refit else dev
        return Outcome(shipped, facts, learnt, unlearnt, partial(self._write, chosen, seeds, alone))

    def _examples(self, settings: ClassifySettings, refit: bool = False) -> tuple[Examples, Examples]:
        train, dev = train_and_dev(self.splits, settings, refit, self.evaluator.left_out["dev"])
        # Where train holds all of them they still choose, which spoils no score, since they give none.
        return (train, dev) if dev.texts else train_and_dev(self.splits, settings, refit)

    def _trial(self, number: int, changes: dict[str, Any], seed: int) -> Finished:
        name = f"trial-{number + 1}-seed-{seed}" if self.settings.parts > 1 else ""
        return self._train(name, self.settings.changed(**changes, seed=seed))

    def _train(self, name: str, settings: ClassifySettings) -> Finished:
        def finish(run: Run, trained: Trained) -> Metrics:
            adjustment = fitted_adjustment(logits := trained.dev_logits(), run.dev, settings)
            score = dev_score(adjustment(logits), run.dev, settings.select_by)
            return keep(run, trained, adjustment) | {"dev_score": score}

        train, dev = self._examples(settings)
        return self.runs.train(name, settings, self._with_taught(train, settings), dev, finish)

    def _refit(self, chosen: Finished) -> Finished:
        """On the schedule that was scored, and as far as the epoch that was chosen."""
        schedule = {key: chosen.facts[key] for key in ("epochs", "batch_size") if key in chosen.facts}
        settings, (train, dev) = chosen.settings.changed(**schedule), self._examples(chosen.settings, refit=True)
        train, finish = self._with_taught(train, settings), partial(keep, adjustment=_adjustment_of(chosen))
        return self.runs.train("refit", settings, train, dev.sample(0), finish, True, chosen.facts.get("best_epoch"))

    def _with_taught(self, train: Examples, settings: ClassifySettings) -> Examples:
        return train.beside(self.taught, settings.teacher_weight) if self.taught else train

    def _write(
        self, chosen: Finished, seeds: list[Finished], alone: dict[str, Finished], shipped: Classifier, folder: Path
    ) -> Metrics:
        """Dev is answered by the model as it was before it, or any of its members, learnt dev."""
        evaluator, settings, (train, dev) = self.evaluator, chosen.settings, self._examples(chosen.settings)
        if settings.members:
            rows = Examples.of(dev.task, (self.splits["dev"], []))
            logits = _adjustment_of(chosen)(ensemble_logits(settings, rows, self.runs.context))
            evaluator.write_logits("dev", logits, folder)
        else:
            write_answers(evaluator, "dev", load_classifier(chosen.folder) if self.settings.refit else shipped, folder)
        thresholds = write_baselines(evaluator, ["dev"] if settings.refit else evaluator.splits, train, dev, folder)
        if settings.refit and "test" in evaluator.splits:
            write_baselines(evaluator, ["test"], self._examples(settings, refit=True)[0], thresholds, folder)
        labelled = [name for name in evaluator.splits if evaluator.unseen(name).any()]
        for each in seeds if seeds[1:] else []:
            classifier = load_classifier(each.folder)
            for name in labelled:
                write_answers(evaluator, name, classifier, seed_folder(folder, each.settings.seed))
        return {"transfer": self._transfer(alone, labelled[-1])} if alone and labelled else {}

    def _transfer(self, alone: dict[str, Finished], name: str) -> Metrics:
        split, metric, table = self.splits[name], self.evaluator.task.metric, {}
        for variant, each in alone.items():
            predictions = load_classifier(each.folder).predict(split["text"], split.get("context"))
            table[variant] = {target: row[metric] for target, row in self.evaluator.scores(name, predictions).items()}
        return {"split": name, metric: table}


def _adjustment_of(finished: Finished) -> Adjustment:
    return Adjustment(np.array(finished.facts["bias"]), finished.facts.get("scale", 1.0))
