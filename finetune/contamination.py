"""Train/test contamination: the evaluation rows that a model was trained on, and which therefore give no score.

A row is contaminated if the model, or any model that it was made from, was trained on it or on a near duplicate.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ..core.arrow import ArrowShards
from ..core.errors import UserError
from ..core.progress import say
from ..core.stage import Context, Metrics
from ..corpus.copies import author_columns, duplicate_groups, exact_duplicate_groups, has_duplicate_in
from ..corpus.minhash import TextHasher, text_keys
from ..corpus.settings import group_column
from .scores import CROSS_VALIDATION, training_splits
from .splits import Columns, Splits, load_split, manifest_of, texts_in, train_and_dev_rows

Mask = NDArray[np.bool_]
LeftOut = dict[str, list[int]]  # the numbers of the contaminated rows, by split


class SplitRows(BaseModel, frozen=True):
    """The rows of some variants in one split of a stored dataset."""

    dataset: Path
    split: str
    variants: tuple[str, ...] = ()  # empty for all variants


class HeldOutPredictions(BaseModel, frozen=True):
    """A model's stored predictions for rows of its own dataset, made before it was trained on them."""

    dataset: Path
    split: str  # dev, or cross-validation
    predictions: Path
    left_out: tuple[int, ...] = ()  # the rows that were contaminated even then


class SeenData(BaseModel, frozen=True):
    """The labelled rows that a stored model and its ancestors were trained on, and those that selected them."""

    trained_on: tuple[SplitRows, ...] = ()
    selected_on: tuple[SplitRows, ...] = ()
    held_out: HeldOutPredictions | None = None

    @classmethod
    def of(cls, model: str | Path | None, context: Context) -> Self:
        """Return what one of a stage's input models has seen. Nothing is known of a model that no store holds."""
        return cls.model_validate(context.seen_data.get(str(model), {}))

    @cached_property
    def training_texts(self) -> list[str]:
        return _load_texts(self.trained_on)

    def was_trained_on(self, texts: Sequence[str]) -> Mask:
        """Return, for each text, whether the model was trained on it or on a near duplicate."""
        return has_duplicate_in(texts, self.training_texts)

    def was_selected_on(self, texts: Sequence[str]) -> Mask:
        """Return, for each text, whether it or a near duplicate took part in model selection."""
        return has_duplicate_in(texts, _load_texts(self.selected_on))

    def training_text_keys(self) -> frozenset[int | str]:
        """Return the keys by which exact duplicates of the training texts are recognised."""
        return frozenset(text_keys(self.training_texts))

    def includes_split(self, dataset: str | Path, split: str) -> bool:
        """Return whether the model was trained on this split of this dataset."""
        return any(rows.split == split and _is_same_dataset(rows.dataset, dataset) for rows in self.trained_on)

    def variants_learnt(self, splits: Splits) -> set[str]:
        """Return the variants of this dataset that the model was trained on."""
        own = (rows for rows in self.trained_on if _is_same_dataset(rows.dataset, splits.folder))
        return {variant for rows in own for variant in rows.variants or splits.variants[rows.split]}

    def held_out_for(self, dataset: str | Path) -> HeldOutPredictions | None:
        """Return the predictions to use in place of the model's own, if it went on to train on this dataset's dev."""
        if self.held_out and _is_same_dataset(self.held_out.dataset, dataset) and self.includes_split(dataset, "dev"):
            return self.held_out
        return None


def _load_texts(splits: Iterable[SplitRows]) -> list[str]:
    distinct = dict.fromkeys(splits)
    return [text for rows in distinct for text in texts_in(load_split(rows.dataset, rows.split), rows.variants)]


def _is_same_dataset(dataset: Path, other: str | Path) -> bool:
    return manifest_of(dataset)["files"] == manifest_of(Path(other)).get("files")


def evaluation_splits(splits: Splits, settings: Mapping[str, Any]) -> dict[str, Columns]:
    """Return the splits that a stage with these settings is scored on."""
    scored = {name: splits[name] for name in ("dev", "test") if name in splits}
    return scored | {CROSS_VALIDATION: train_and_dev_rows(splits)} if settings.get("folds") else scored


def contaminated_rows(
    splits: Splits, settings: Mapping[str, Any], inputs: Iterable[SeenData] = (), members: Iterable[SeenData] = ()
) -> LeftOut:
    """Return the labelled evaluation rows that a stage with these settings trains on before it predicts them.

    `inputs` are the models that it starts from or is taught by, and `members` those of an ensemble.
    """
    target, scored = "summary" if "summary" in splits["train"] else "label", evaluation_splits(splits, settings)
    held_out = CROSS_VALIDATION if CROSS_VALIDATION in scored else "dev"
    masks = {name: np.zeros(len(scored[name]["text"]), bool) for name in scored.keys() & {held_out, "test"}}
    variants = settings.get("train_on", [])
    if held_out == "dev":  # cross-validation keeps such rows in one fold
        masks["dev"] |= has_duplicate_in(splits["dev"]["text"], texts_in(splits["train"], variants))
        masks["dev"] |= _shares_author_with_train(splits)
    if "test" in scored:
        own = [text for name in training_splits(settings) for text in texts_in(splits[name], variants)]
        masks["test"] |= has_duplicate_in(splits["test"]["text"], own)
    models = [(seen, None) for seen in inputs] + [(seen, seen.held_out_for(splits.folder)) for seen in members]
    for seen, stored in models:
        for name, mask in masks.items():
            if stored and name == held_out:
                mask |= _contaminated_in(stored, splits, name)
            else:
                mask |= seen.was_trained_on(scored[name]["text"])
    if held_out != "dev":
        masks["dev"] = masks[held_out][len(splits["train"]["text"]) :]
    return {
        name: [row for row in np.flatnonzero(masks[name]).tolist() if scored[name][target][row] is not None]
        for name in scored
    }


def _shares_author_with_train(splits: Splits) -> Mask:
    """Mark the dev rows whose author is in train. A dev split that the user gave may share authors."""
    train, dev = (splits[name].get("author", [None] * len(splits[name]["text"])) for name in ("train", "dev"))
    known = set(train) - {None} if splits.dev_is_drawn and author_columns(train + dev) else set()
    return np.array([author in known for author in dev])


def _contaminated_in(stored: HeldOutPredictions, splits: Splits, name: str) -> Mask:
    """Mark the rows of the split `name` for which these stored predictions are missing or contaminated."""
    train, dev = (len(splits[each]["text"]) for each in ("train", "dev"))
    first_row = train if stored.split == "dev" else 0
    mask = np.arange(train + dev) < first_row
    mask[np.array(stored.left_out, int) + first_row] = True
    return mask[train:] if name == "dev" else mask


def fold_groups(rows: Columns, group_by: str | None, by_author: bool = True) -> NDArray[np.int64]:
    """Number the groups that must share a fold: near duplicates, one author's rows, and one value of `group_by`."""
    authors = author_columns(rows.get("author")) if by_author else []
    return duplicate_groups(rows["text"], *_group_by_columns(rows, group_by), *authors)


def loosely_grouped_rows(rows: Columns, groups: NDArray[np.int64], group_by: str | None) -> list[int]:
    """Return the rows whose group is larger than exact duplicates and `group_by` alone would make it."""
    exact = exact_duplicate_groups(rows["text"], *_group_by_columns(rows, group_by))
    return np.flatnonzero(np.bincount(groups)[groups] > np.bincount(exact)[exact]).tolist()


def _group_by_columns(rows: Columns, group_by: str | None) -> list[list[Any]]:
    if not group_by:
        return []
    if not (values := rows.get(column := group_column(group_by) or "")):
        remedy = f"columns: {{{column.replace('topic', 'context')}: NAME}}"
        raise UserError(
            f"group_by: the dataset has no {group_by}. Name that column in it, with {remedy}. "
            "If an earlier release built it, build it again with --force."
        )
    return [values]


def count_leaks(splits: Splits, left_out: LeftOut, context: Context) -> Metrics:
    """Count each split's contaminated rows, and its texts that pretraining read without their labels."""
    keys = {name: TextHasher(splits[name]["text"]).keys().to_pylist() for name in left_out if name in splits}
    wanted = {key for each in keys.values() for key in each} - {None}
    batches = (batch["text"].to_pylist() for corpus in context.corpora for batch in ArrowShards(corpus).batches())
    pretrained = {key for texts in batches for key in wanted.intersection(TextHasher(texts).keys().to_pylist())}
    counts = {
        name: {"train": len(rows), "pretraining": sum(key in pretrained for key in keys.get(name, []))}
        for name, rows in left_out.items()
    }
    for name in (name for name in keys if counts[name]["pretraining"]):
        say(
            f"{context.name}: {counts[name]['pretraining']} of {len(keys[name])} {name} texts are also in the "
            "pretraining corpus, without their labels. List this dataset under its exclude."
        )
    return counts
