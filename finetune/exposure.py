"""The labelled rows that a stored model has learnt, itself or through the models that it was made from."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ..core.stage import Context
from ..corpus.copies import copies_in
from ..corpus.minhash import text_keys
from .splits import load_split, manifest_of, texts_in


class Rows(BaseModel, frozen=True):
    dataset: Path
    split: str
    variants: tuple[str, ...] = ()  # all, if none is named


class HeldOut(BaseModel, frozen=True):
    """A model's stored answers for rows of its own dataset, from before it learnt them."""

    dataset: Path
    split: str  # dev, or cross-validation
    predictions: Path
    left_out: tuple[int, ...] = ()  # the rows that it had learnt even then


class Exposure(BaseModel, frozen=True):
    learnt: tuple[Rows, ...] = ()
    chosen_on: tuple[Rows, ...] = ()
    held_out: HeldOut | None = None

    @classmethod
    def of(cls, model: str | Path | None, context: Context) -> Self:
        """Of one of a stage's inputs. Nothing is known of a model that no store holds."""
        return cls.model_validate(context.exposures.get(str(model), {}))

    def has_learnt(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        """For each text, whether it has learnt that or a near copy."""
        return copies_in(texts, _texts_of(self.learnt))

    def was_chosen_on(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        return copies_in(texts, _texts_of(self.chosen_on))

    def learnt_keys(self) -> frozenset[int | str]:
        return frozenset(text_keys(_texts_of(self.learnt)))

    def has_learnt_from(self, dataset: str | Path, split: str = "train") -> bool:
        return any(rows.split == split and _same(rows.dataset, dataset) for rows in self.learnt)

    def answers_before_dev(self, dataset: str | Path) -> HeldOut | None:
        """What stands in for its own answers, if it went on to learn that dataset's dev split."""
        stands_in = self.held_out and _same(self.held_out.dataset, dataset) and self.has_learnt_from(dataset, "dev")
        return self.held_out if stands_in else None


def _texts_of(learnt: Iterable[Rows]) -> list[str]:
    return [
        text for rows in dict.fromkeys(learnt) for text in texts_in(load_split(rows.dataset, rows.split), rows.variants)
    ]


def _same(dataset: Path, other: str | Path) -> bool:
    return manifest_of(dataset)["files"] == manifest_of(Path(other)).get("files")
