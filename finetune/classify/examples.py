"""Labelled texts as every method takes them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...core.errors import UserError, suggest
from ...core.keyed import keyed
from ..splits import Columns
from .settings import ClassifySettings


@dataclass(frozen=True)
class Examples:
    labels: list[str]  # of the whole task
    texts: list[str]
    contexts: list[str | None] | None
    targets: NDArray[np.int64]
    spreads: NDArray[np.float64] | None = None  # [texts, labels], where a target is only the likeliest of several
    worth: NDArray[np.float64] | None = None  # a weight that stands in for that of the class; NaN where it does not

    @classmethod
    def of(cls, labels: list[str], *parts: tuple[Columns, list[str]]) -> Self:
        """From each split, the rows of the variants given with it, or all if none is."""
        rows = [
            (split, row)
            for split, variants in parts
            for row, variant in enumerate(split["variant"])
            if variant in variants or not variants
        ]
        texts, targets = [split["text"][row] for split, row in rows], [split["label"][row] for split, row in rows]
        contexts = [split["context"][row] for split, row in rows] if "context" in parts[0][0] else None
        return cls(labels, texts, contexts, np.array(list(map(labels.index, targets)), np.int64))

    @property
    def pairs(self) -> list[tuple[str, str | None]]:
        return list(zip(self.texts, self.contexts or [None] * len(self.texts), strict=True))

    def take(self, rows: NDArray[np.int64]) -> Self:
        contexts = None if self.contexts is None else [self.contexts[row] for row in rows]
        arrays = {name: getattr(self, name) for name in ("targets", "spreads", "worth")}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, texts=[self.texts[row] for row in rows], contexts=contexts, **taken)

    def beside(self, taught: "Examples", worth: float) -> Self:
        """These and a teacher's examples, which have no contexts."""
        return replace(
            self,
            texts=self.texts + taught.texts,
            contexts=self.contexts and self.contexts + [None] * len(taught.texts),
            targets=np.concatenate([self.targets, taught.targets]),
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
        counts = np.bincount(gold := self.targets[np.isnan(weights)])
        weights[np.isnan(weights)] = counts.max() / counts[gold] if balanced else 1
        return weights


def labels_of(splits: dict[str, Columns], settings: ClassifySettings) -> list[str]:
    return sorted({*splits["train"]["label"], *settings.phrases})


def variants_of(splits: dict[str, Columns], settings: ClassifySettings) -> tuple[list[str], list[str]]:
    """Those to train on and those that choose. None means all."""
    for key, split in (("train_on", splits["train"]), ("select_on", splits["dev"])):
        for variant in sorted(set(getattr(settings, key)) - set(split["variant"])):
            raise UserError(f"{key}: there is no variant '{variant}'. {suggest(variant, set(split['variant']))}")
    return settings.train_on, settings.select_on or sorted(set(settings.train_on) & set(splits["dev"]["variant"]))


def train_and_dev(splits: dict[str, Columns], settings: ClassifySettings, refit: bool) -> tuple[Examples, Examples]:
    """To `refit`, train takes in the dev rows of its variants."""
    labels, (train_on, select_on) = labels_of(splits, settings), variants_of(splits, settings)
    parts = [(splits["train"], train_on), *[(splits["dev"], train_on)] * refit]
    return Examples.of(labels, *parts), Examples.of(labels, (splits["dev"], select_on))
