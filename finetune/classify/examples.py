"""Labelled texts as every method takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...core.errors import UserError, suggest
from ...core.keyed import keyed
from ...tasks import TASKS
from ...tasks.task import Task, Truth
from ..splits import Columns, Splits, rows_of
from .settings import ClassifySettings


@dataclass(frozen=True)
class Examples:
    task: Task  # with the labels of the whole dataset
    texts: list[str]
    contexts: list[str | None] | None
    truths: list[Truth]
    spreads: NDArray[np.float64] | None = None  # [texts, labels], where a target is only the likeliest of several
    worth: NDArray[np.float64] | None = None  # a weight that stands in for that of the class; NaN where it does not

    @classmethod
    def of(cls, task: Task, *parts: tuple[Columns, list[str]], soft: bool = False) -> Self:
        """From each split, the rows of the variants given with it, or all if none is. `soft` keeps their votes."""
        rows = [
            (split, row)
            for split, variants in parts
            for row, variant in enumerate(split["variant"])
            if variant in variants or not variants
        ]
        texts, truths = [split["text"][row] for split, row in rows], [split["label"][row] for split, row in rows]
        contexts = [split["context"][row] for split, row in rows] if "context" in parts[0][0] else None
        if soft and "votes" not in parts[0][0]:
            raise UserError("soft_labels: the dataset has no votes. List their columns in it, under annotators.")
        votes = [split["votes"][row] or [split["label"][row]] for split, row in rows if soft]
        return cls(task, texts, contexts, truths, np.array(list(map(task.shares, votes))) if soft else None)

    @property
    def labels(self) -> list[str]:
        return self.task.labels

    @cached_property
    def targets(self) -> NDArray:
        return self.task.targets(self.truths)

    @property
    def pairs(self) -> list[tuple[str, str | None]]:
        return list(zip(self.texts, self.contexts or [None] * len(self.texts), strict=True))

    def take(self, rows: NDArray[np.int64]) -> Self:
        lists = {name: getattr(self, name) for name in ("texts", "contexts", "truths")}
        arrays = {name: getattr(self, name) for name in ("spreads", "worth")}
        return replace(
            self,
            **{name: [each[row] for row in rows] for name, each in lists.items() if each is not None},
            **{name: each[rows] for name, each in arrays.items() if each is not None},
        )

    def beside(self, taught: "Examples", worth: float) -> Self:
        """These and a teacher's examples, which have no contexts."""
        return replace(
            self,
            texts=self.texts + taught.texts,
            contexts=self.contexts and self.contexts + [None] * len(taught.texts),
            truths=self.truths + taught.truths,
            spreads=np.concatenate([self.chances, taught.chances]),
            worth=np.repeat([np.nan, worth], [len(self.texts), len(taught.texts)]),
        )

    @property
    def chances(self) -> NDArray[np.float64]:
        return np.eye(len(self.labels))[self.targets] if self.spreads is None else self.spreads

    def sample(self, size: int) -> Self:
        return self.take(np.sort(np.argsort(keyed(np.arange(len(self.texts))))[:size]))

    def weights(self, balanced: bool) -> NDArray[np.float64]:
        weights = np.full(len(self.targets), np.nan) if self.worth is None else self.worth.copy()
        weights[np.isnan(weights)] = self.task.weights(self.targets[np.isnan(weights)], balanced)
        return weights


def task_for(splits: Splits, settings: ClassifySettings) -> Task:
    if objection := settings.objection_to(splits.task):
        raise UserError(": ".join(objection))
    return TASKS[splits.task].task.of([*splits["train"]["label"], *settings.phrases])


def variants_of(splits: dict[str, Columns], settings: ClassifySettings) -> tuple[list[str], list[str]]:
    """Those to train on and those that choose. None means all."""
    for key, split in (("train_on", splits["train"]), ("select_on", splits["dev"])):
        for variant in sorted(set(getattr(settings, key)) - set(split["variant"])):
            raise UserError(f"{key}: there is no variant '{variant}'. {suggest(variant, set(split['variant']))}")
    return settings.train_on, settings.select_on or sorted(set(settings.train_on) & set(splits["dev"]["variant"]))


def train_and_dev(
    splits: Splits, settings: ClassifySettings, refit: bool = False, left_out: Sequence[int] = ()
) -> tuple[Examples, Examples]:
    """To `refit`, train takes in the dev rows of its variants. `left_out` are the dev rows that must not choose."""
    task, (train_on, select_on) = task_for(splits, settings), variants_of(splits, settings)
    parts = [(splits[name], train_on) for name in (["train", "dev"] if refit else ["train"])]
    dev = rows_of(splits["dev"], np.setdiff1d(np.arange(len(splits["dev"]["text"])), left_out).tolist())
    return Examples.of(task, *parts, soft=settings.soft_labels), Examples.of(task, (dev, select_on))
