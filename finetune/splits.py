"""A dataset artifact as the fine-tuning stages read it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..core.arrow import Rows
from ..core.errors import UserError
from ..core.files import read_json
from ..corpus.settings import WHOLE_SPLIT
from ..tasks import SINGLE_LABEL

Columns = dict[str, list[Any]]


class Splits(dict[str, Columns]):
    task: str = SINGLE_LABEL


def load_split(folder: str | Path, name: str) -> Columns:
    return pa.Table.from_batches(Rows(Path(folder) / name).batches()).to_pydict()


def task_of_dataset(folder: str | Path) -> str:
    return read_json(Path(folder) / "dataset_dict.json").get("task", SINGLE_LABEL)


def load_splits(folder: str, target: str) -> Splits:
    names = read_json(Path(folder) / "dataset_dict.json")["splits"]
    splits = Splits({name: load_split(folder, name) for name in names})
    splits.task = task_of_dataset(folder)
    if target not in splits["train"]:
        raise UserError(f"data: this stage needs a {target} for each text, and that dataset has none.")
    return splits


def pooled(splits: dict[str, Columns]) -> Columns:
    return {column: values + splits["dev"][column] for column, values in splits["train"].items()}


def rows_of(split: Columns, rows: Sequence[int]) -> Columns:
    return {column: [values[row] for row in rows] for column, values in split.items()}


def drawn_at_random(split: Columns) -> list[bool]:
    """As far as can be told: `suggest` did not choose them."""
    return [not each for each in split.get("round") or [None] * len(split["text"])]


def rows_by_variant(split: Columns) -> dict[str, list[int]]:
    variants: dict[str, list[int]] = {}
    for row, variant in enumerate(split["variant"]):
        variants.setdefault(variant, []).append(row)
    return variants


def scored_rows(split: Columns, target: str) -> dict[str, list[int]]:
    """The rows that have a `target`, for the whole split and for each variant that has any."""
    variants = {name: rows for name, rows in rows_by_variant(split).items() if split[target][rows[0]] is not None}
    return {WHOLE_SPLIT: sorted(row for rows in variants.values() for row in rows), **variants} if variants else {}


def manifest_of(folder: Path) -> dict[str, Any]:
    """Empty for a folder that is no artifact."""
    return read_json(folder / "manifest.json") if (folder / "manifest.json").exists() else {}


def has_learnt_dev(classifier: Path) -> bool:
    return any(map(manifest_of(classifier).get("settings", {}).get, ("refit", "folds")))
