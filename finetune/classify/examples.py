"""Labelled texts in the form that every method takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...core.errors import UserError
from ...core.stateless_random import random_bits
from ...tasks import TASKS
from ...tasks.task import Floats, GoldLabel, Task
from ..splits import Columns, Splits, train_and_dev_rows
from .settings import ClassifySettings


@dataclass(frozen=True)
class Examples:
    task: Task  # it has the labels of the whole dataset
    texts: list[str]
    contexts: list[str | None] | None
    references: list[GoldLabel]
    soft_targets: Floats | None = None  # [texts, labels]; a reference is then only the most probable label
    fixed_weights: Floats | None = None  # sample weights that replace the class weights, except where they are NaN

    @classmethod
    def from_split(cls, task: Task, split: Columns, soft: bool = False) -> Self:
        """Return all the rows of a split. With `soft`, the annotators' votes become soft targets."""
        examples = cls(task, split["text"], split.get("context"), split["label"])
        if not soft:
            return examples
        if "votes" not in split:
            raise UserError("soft_labels: the dataset has no votes. List their columns in it, under annotators.")
        votes = (each or [label] for each, label in zip(split["votes"], split["label"], strict=True))
        return replace(examples, soft_targets=np.array(list(map(task.soft_targets, votes))))

    @property
    def labels(self) -> list[str]:
        return self.task.labels

    @cached_property
    def targets(self) -> NDArray:
        return self.task.targets(self.references)

    @property
    def pairs(self) -> list[tuple[str, str | None]]:
        """Each text with its context."""
        return list(zip(self.texts, self.contexts or [None] * len(self.texts), strict=True))

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> Self:
        """Return the examples that these row numbers, or this mask, select."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        lists = {name: getattr(self, name) for name in ("texts", "contexts", "references")}
        arrays = {name: getattr(self, name) for name in ("soft_targets", "fixed_weights")}
        return replace(
            self,
            **{name: [each[row] for row in rows] for name, each in lists.items() if each is not None},
            **{name: each[rows] for name, each in arrays.items() if each is not None},
        )

    def sample(self, size: int) -> Self:
        """Return a fixed pseudo-random sample of at most `size` examples, in their order."""
        return self.take(np.sort(np.argsort(random_bits(np.arange(len(self.texts))))[:size]))

    def with_pseudo_labelled(self, other: "Examples", weight: float) -> Self:
        """Return these examples followed by a teacher's, which have no contexts and get this sample weight."""
        one_hot = np.eye(len(self.labels))
        targets = [one_hot[each.targets] if each.soft_targets is None else each.soft_targets for each in (self, other)]
        return replace(
            self,
            texts=self.texts + other.texts,
            contexts=self.contexts and self.contexts + [None] * len(other.texts),
            references=self.references + other.references,
            soft_targets=np.concatenate(targets),
            fixed_weights=np.repeat([np.nan, weight], [len(self.texts), len(other.texts)]),
        )

    def sample_weights(self, balanced: bool) -> Floats:
        weights = np.full(len(self.texts), np.nan) if self.fixed_weights is None else self.fixed_weights.copy()
        weights[np.isnan(weights)] = self.task.sample_weights(self.targets[np.isnan(weights)], balanced)
        return weights


def require_suitable_dataset(splits: Splits, settings: ClassifySettings) -> None:
    if conflict := settings.task_conflict(splits.task) or settings.variant_conflict(splits.variants):
        raise UserError(": ".join(conflict))


def task_for(splits: Splits, settings: ClassifySettings) -> Task:
    """Return the dataset's task with its labels, after checking that the settings suit the dataset."""
    require_suitable_dataset(splits, settings)
    return TASKS[splits.task].task.from_references([*splits["train"]["label"], *settings.phrases])


def train_examples(splits: Splits, settings: ClassifySettings, with_dev: bool = False) -> Examples:
    """Return the rows of the variants in `train_on`, from train or from train and dev."""
    split = train_and_dev_rows(splits) if with_dev else splits["train"]
    examples = Examples.from_split(task_for(splits, settings), split, settings.soft_labels)
    return examples.take(variant_mask(split, settings.train_on))


def dev_examples(splits: Splits, settings: ClassifySettings, contaminated: Sequence[int] = ()) -> Examples:
    """Return the dev rows that select the model."""
    split = splits["dev"]
    mask = variant_mask(split, settings.select_on or sorted(set(settings.train_on) & set(split["variant"])))
    clean = mask & ~np.isin(np.arange(len(mask)), contaminated)
    # If all are contaminated they still select. That inflates no score, since they give none.
    return Examples.from_split(task_for(splits, settings), split).take(clean if clean.any() else mask)


def variant_mask(split: Columns, variants: list[str]) -> NDArray[np.bool_]:
    """Mark the rows of these variants, or all rows if none is named."""
    return np.array([not variants or variant in variants for variant in split["variant"]], bool)
