"""Labelled texts as every method takes them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...core.errors import UserError, suggest
from ..splits import Columns
from .settings import ClassifySettings


@dataclass(frozen=True)
class Examples:
    labels: list[str]  # of the whole task
    texts: list[str]
    contexts: list[str | None] | None
    targets: NDArray[np.int64]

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

    def weights(self, balanced: bool) -> NDArray[np.float64]:
        counts = np.bincount(self.targets)
        return counts.max() / counts[self.targets] if balanced else np.ones(len(self.targets))


def train_and_dev(splits: dict[str, Columns], settings: ClassifySettings, refit: bool) -> tuple[Examples, Examples]:
    """To `refit`, train takes in the dev rows of its variants."""
    labels, train, dev = sorted(set(splits["train"]["label"])), splits["train"], splits["dev"]
    for key, split in (("train_on", train), ("select_on", dev)):
        for variant in sorted(set(getattr(settings, key)) - set(split["variant"])):
            raise UserError(f"{key}: there is no variant '{variant}'. {suggest(variant, set(split['variant']))}")
    select_on = settings.select_on or sorted(set(settings.train_on) & set(dev["variant"]))
    parts = [(train, settings.train_on), *[(dev, settings.train_on)] * refit]
    return Examples.of(labels, *parts), Examples.of(labels, (dev, select_on))
