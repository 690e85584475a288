"""The splits of a dataset artifact, as the lists of values by column that the fine-tuning stages read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from itertools import count
from pathlib import Path
from typing import Any, Self

from ..core.arrow import load_dataset_dict
from ..core.errors import UserError
from ..core.files import read_json
from ..corpus.dataset import stored_task
from ..corpus.settings import WHOLE_SPLIT

Columns = dict[str, list[Any]]


class Splits(dict[str, Columns]):
    def __init__(self, folder: str | Path) -> None:
        self.folder, self.task = Path(folder), stored_task(folder)
        super().__init__({name: table.to_pydict() for name, table in load_dataset_dict(folder).items()})

    @property
    def dev_is_drawn(self) -> bool:
        """Whether the dataset stage held dev out of train, as it does when the user gives no dev files."""
        return manifest_of(self.folder).get("settings", {}).get("dev") == {}

    @property
    def variants(self) -> dict[str, set[str]]:
        """The variants of each split."""
        return {name: set(split["variant"]) for name, split in self.items()}

    def with_test_of(self, variant: str) -> Self:
        """Return a copy whose test split has only this variant's rows, or that has none if there are no such rows."""
        narrowed = copy(self)
        if (test := narrowed.pop("test", None)) and (rows := rows_by_variant(test).get(variant)):
            narrowed["test"] = rows_of(test, rows)
        return narrowed


def load_split(folder: str | Path, name: str) -> Columns:
    return load_dataset_dict(folder)[name].to_pydict()


def load_splits(folder: str | Path, target: str) -> Splits:
    """Return a dataset's splits, after checking that they have the column `target`."""
    splits = Splits(folder)
    if target not in splits["train"]:
        raise UserError(f"data: this stage needs a {target} for each text, and that dataset has none.")
    return splits


def train_and_dev_rows(splits: dict[str, Columns]) -> Columns:
    """Return the rows of train followed by those of dev, which is what cross-validation divides."""
    return {column: values + splits["dev"][column] for column, values in splits["train"].items()}


def rows_of(split: Columns, rows: Sequence[int]) -> Columns:
    return {column: [values[row] for row in rows] for column, values in split.items()}


def texts_in(split: Columns, variants: Sequence[str]) -> list[str]:
    """Return the texts of these variants, or all texts if none is named."""
    return [
        text for text, each in zip(split["text"], split["variant"], strict=True) if each in variants or not variants
    ]


def ids_of(split: Columns) -> list[str]:
    """Return each row's id or, if it has none, its position in its variant, from 1."""
    numbers = defaultdict(lambda: count(1))
    positions = [next(numbers[variant]) for variant in split["variant"]]
    return [id or str(position) for id, position in zip(split["id"], positions, strict=True)]


def drawn_at_random(split: Columns) -> list[bool]:
    """Mark the rows that `suggest` did not choose, which are taken for a random sample."""
    return [not each for each in split.get("round") or [None] * len(split["text"])]


def rows_by_variant(split: Columns) -> dict[str, list[int]]:
    variants: dict[str, list[int]] = {}
    for row, variant in enumerate(split["variant"]):
        variants.setdefault(variant, []).append(row)
    return variants


def scored_rows(split: Columns, target: str, left_out: Iterable[int] = ()) -> dict[str, list[int]]:
    """Return the rows that have a `target` and are not `left_out`, for the whole split and for each variant."""
    kept = {row for row, value in enumerate(split[target]) if value is not None}.difference(left_out)
    variants = {name: [row for row in rows if row in kept] for name, rows in rows_by_variant(split).items()}
    variants = {name: rows for name, rows in variants.items() if rows}
    return {WHOLE_SPLIT: sorted(row for rows in variants.values() for row in rows), **variants} if variants else {}


def manifest_of(folder: Path) -> dict[str, Any]:
    """Return a folder's manifest, or an empty dict if the folder is not an artifact."""
    return read_json(folder / "manifest.json") if (folder / "manifest.json").exists() else {}
