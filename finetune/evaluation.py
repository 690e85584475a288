"""The one way from answers to a stored score. It leaves out every row that the model had learnt.

Models, baselines and seeds all write their answers to a folder, and are scored from there on the same rows.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from ..core.stage import Metrics
from ..corpus.copies import copies_in, exact_groups_of, groups_of, several_authors
from ..corpus.settings import WHOLE_SPLIT, group_field
from ..scoring.clusters import design_effect, widened
from ..tasks import TASKS
from ..tasks.task import Prediction, Task
from .exposure import Exposure, HeldOut
from .predictions import read_labels, seed_folder, write_labels, write_probabilities
from .scores import BASELINES, CROSS_VALIDATION, by_variant, learnt_splits
from .splits import Columns, Splits, drawn_at_random, pooled, scored_rows, texts_in

FEWEST_MISSED = 10  # rows of other labels, fewer of which even a good model may all get wrong

Mask = NDArray[np.bool_]
LeftOut = dict[str, list[int]]  # by split, the numbers of the rows that give no score


def scored_splits(splits: Splits, settings: Mapping[str, Any]) -> dict[str, Columns]:
    scored = {name: splits[name] for name in ("dev", "test") if name in splits}
    return scored | {CROSS_VALIDATION: pooled(splits)} if settings.get("folds") else scored


def learnt_rows(
    splits: Splits, settings: Mapping[str, Any], inputs: Iterable[Exposure] = (), members: Iterable[Exposure] = ()
) -> LeftOut:
    """The rows that a training with these settings, or a model that it starts from, learns before answering them."""
    target, scored = "summary" if "summary" in splits["train"] else "label", scored_splits(splits, settings)
    held_out = CROSS_VALIDATION if CROSS_VALIDATION in scored else "dev"
    learnt = {name: np.zeros(len(scored[name]["text"]), bool) for name in scored.keys() & {held_out, "test"}}
    variants = settings.get("train_on", [])
    if held_out == "dev":  # folds keep such rows together
        learnt["dev"] |= copies_in(splits["dev"]["text"], texts_in(splits["train"], variants))
        learnt["dev"] |= _by_known_authors(splits)
    if "test" in scored:
        own = [text for name in learnt_splits(settings) for text in texts_in(splits[name], variants)]
        learnt["test"] |= copies_in(splits["test"]["text"], own)
    stand_ins = [(each, None) for each in inputs] + [(each, each.answers_before_dev(splits.folder)) for each in members]
    for exposure, answers in stand_ins:
        for name, mask in learnt.items():
            if answers and name == held_out:
                mask |= _left_out_of(answers, splits, name)
            else:
                mask |= exposure.has_learnt(scored[name]["text"])
    if held_out != "dev":
        learnt["dev"] = learnt[held_out][len(splits["train"]["text"]) :]
    return {
        name: [row for row in np.flatnonzero(learnt[name]).tolist() if scored[name][target][row] is not None]
        for name in scored
    }


def fold_groups(rows: Columns, group_by: str | None, by_author: bool = True) -> NDArray[np.int64]:
    """The rows that must share a fold: copies, near copies, one author's, and those with one value of `group_by`."""
    authors = several_authors(rows.get("author")) if by_author else []
    return groups_of(rows["text"], *_group_columns(rows, group_by), *authors)


def loosely_tied_rows(rows: Columns, groups: NDArray[np.int64], group_by: str | None) -> list[int]:
    """Those that near copies or an author tie to other rows, where exact copies and `group_by` do not."""
    exact = exact_groups_of(rows["text"], *_group_columns(rows, group_by))
    return np.flatnonzero(np.bincount(groups)[groups] > np.bincount(exact)[exact]).tolist()


def _group_columns(rows: Columns, group_by: str | None) -> list[list[Any]]:
    if not group_by:
        return []
    if not (values := rows.get(column := group_field(group_by) or "")):
        remedy = f"columns: {{{column.replace('topic', 'context')}: NAME}}"
        raise UserError(
            f"group_by: the dataset has no {group_by}. Name that column in it, with {remedy}. "
            "If an earlier release built it, build it again with --force."
        )
    return [values]


def _by_known_authors(splits: Splits) -> Mask:
    """Where the dev split is one that we drew, it must also be new in its authors."""
    train, dev = (splits[name].get("author", [None] * len(splits[name]["text"])) for name in ("train", "dev"))
    known = set(train) - {None} if splits.dev_is_drawn and several_authors(train + dev) else set()
    return np.array([author in known for author in dev])


def _left_out_of(answers: HeldOut, splits: Splits, name: str) -> Mask:
    train, dev = (len(splits[each]["text"]) for each in ("train", "dev"))
    learnt = np.zeros(train + dev, bool)
    if answers.split == "dev":
        learnt[:train] = True
    learnt[np.array(answers.left_out, int) + (train if answers.split == "dev" else 0)] = True
    return learnt[train:] if name == "dev" else learnt


@dataclass(frozen=True)
class Evaluator:
    task: Task
    dataset: Splits
    settings: Mapping[str, Any]
    left_out: LeftOut

    @cached_property
    def splits(self) -> dict[str, Columns]:
        return scored_splits(self.dataset, self.settings)

    def unseen(self, name: str) -> Mask:
        """The rows that give a score."""
        mask = np.array([label is not None for label in self.splits[name]["label"]])
        mask[self.left_out[name]] = False
        return mask

    @cached_property
    def judges(self) -> Mask:
        """Of the cross-validated rows, those that give its score and make its choices."""
        rows, unseen = self.splits[CROSS_VALIDATION], self.unseen(CROSS_VALIDATION)
        variants = self.settings["select_on"] or set(self.settings["train_on"]) & set(self.dataset["dev"]["variant"])
        chosen = unseen & np.isin(rows["variant"], list(variants or rows["variant"]))
        # Rows that `suggest` chose are harder than the rest, so they teach but do not judge, unless they are all.
        return at_random if (at_random := chosen & drawn_at_random(rows)).any() else chosen

    def write(self, name: str, predictions: Sequence[Prediction], folder: Path) -> None:
        write_labels(list(map(self.task.written, predictions)), name, self.splits[name], folder)
        if name == CROSS_VALIDATION:
            self.write("dev", predictions[len(self.dataset["train"]["text"]) :], folder)

    def write_logits(self, name: str, logits: Any, folder: Path) -> None:
        self.write(name, self.task.predictions(logits), folder)
        if not TASKS[self.task.name].per_token:
            write_probabilities(self.task.opinions(logits), name, folder)
        if name == CROSS_VALIDATION:
            write_probabilities(self.task.opinions(logits[len(self.dataset["train"]["text"]) :]), "dev", folder)

    def read(self, name: str, folder: Path) -> list[Prediction]:
        return list(map(self.task.parsed, read_labels(name, self.splits[name], folder)))

    def scores(self, name: str, predictions: Sequence[Prediction], among: Mask | None = None) -> Metrics:
        """By variant. It is empty if no row is left."""
        split, others = self.splits[name], [] if among is None else np.flatnonzero(~among).tolist()
        return {
            variant: self.task.scores([predictions[row] for row in rows], [split["label"][row] for row in rows])
            for variant, rows in scored_rows(split, "label", [*self.left_out[name], *others]).items()
        }

    def report(self, folder: Path, seeds: Sequence[int] = ()) -> Metrics:
        """The scores of the answers in `folder`: the model's, its baselines' and each seed's."""
        metrics = self._by_split(folder)
        metrics["baselines"] = {
            system: _in_brief(self._by_split(folder / system)) for system in BASELINES if (folder / system).is_dir()
        }
        if by_seed := [self._by_split(seed_folder(folder, seed)) for seed in seeds]:
            metrics["seeds"] = {name: self._spread([each[name] for each in by_seed]) for name in by_seed[0]}
        return metrics

    def has_one_answer(self, folder: Path) -> bool:
        """Whether the answers for a split are all the same, though it has many rows of other labels."""
        for name, split in self.splits.items():
            truths = [each for each in split["label"] if each is not None]
            others = len(truths) - max(Counter(map(str, truths)).values(), default=0)
            if others >= FEWEST_MISSED and is_constant(self.read(name, folder), truths):
                return True
        return False

    def _by_split(self, folder: Path) -> Metrics:
        metrics = {}
        for name in self.splits:
            scores = self._cross_validated if name == CROSS_VALIDATION else self.scores
            if self.unseen(name).any() and (figures := scores(name, self.read(name, folder))):
                metrics[name] = figures
        return metrics

    def _cross_validated(self, name: str, predictions: list[Prediction]) -> Metrics:
        if not (judged := self.scores(name, predictions, self.judges)):
            return {}
        rows = self.splits[name]
        rounds = np.array(rows.get("round", [None] * len(predictions)), object)
        # A variant that does not judge is still of interest.
        variants = self.scores(name, predictions) | judged
        return self._widened(variants.pop(WHOLE_SPLIT), predictions) | {
            "variants": variants,
            "rounds": {
                each: self.scores(name, predictions, rounds == each)[WHOLE_SPLIT]
                for each in sorted(filter(None, set(rounds[self.unseen(name)])))
            },
            "only_suggested": not (self.judges & drawn_at_random(rows)).any(),
            "folds": self.settings["folds"],
        }

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        return fold_groups(self.splits[CROSS_VALIDATION], self.settings["group_by"])

    def _widened(self, scores: Metrics, predictions: list[Prediction]) -> Metrics:
        """The bootstrap takes rows for independent, and those of one group are not."""
        rows, split = np.flatnonzero(self.judges), self.splits[CROSS_VALIDATION]
        errors = [self.task.shown(split["text"][row], split["label"][row], predictions[row])[2] for row in rows]
        factor = design_effect(np.array(errors), self.groups[rows]) ** 0.5
        intervals = {name: widened(scores[name], each, factor, name) for name, each in scores["intervals"].items()}
        return scores | {"intervals": intervals}

    def _spread(self, by_seed: list[Metrics]) -> Metrics:
        """For each variant, every seed's figures, and the mean and standard deviation of the chief one."""
        spreads = {}
        for variant in by_seed[0]:
            values = {metric: [each[variant][metric] for each in by_seed] for metric in TASKS[self.task.name].metrics}
            chief = values[self.task.metric]
            spreads[variant] = {"mean": round(fmean(chief), 4), "std": round(stdev(chief), 4), **values}
        return spreads


def _in_brief(metrics: Metrics) -> Metrics:
    details = ("classes", "confusion", "variants", "rounds", "only_suggested", "folds")
    return {
        name: {
            variant: {key: value for key, value in figures.items() if key not in details}
            for variant, figures in (by_variant(scores) if name == CROSS_VALIDATION else scores).items()
        }
        for name, scores in metrics.items()
    }


def is_constant(predictions: Sequence[Prediction], truths: Sequence[Any]) -> bool:
    """Whether they are all one answer, though the `truths` are not. Ratings count as one if they barely differ."""
    if isinstance(predictions[0], float):
        return bool(np.std(predictions) < 0.01 * np.std(truths))
    return all(each == predictions[0] for each in predictions) and any(each != truths[0] for each in truths)
