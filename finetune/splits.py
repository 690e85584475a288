"""A dataset artifact as the fine-tuning stages read it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..core.arrow import load_dataset_dict
from ..core.errors import UserError
from ..core.files import read_json
from ..corpus.dataset import stored_task
from ..corpus.settings import WHOLE_SPLIT

Columns = dict[str, list[Any]]


class Splits(dict[str, Columns]):
    def __init__(self, folder: str | Path) -> None:
        self.folder, self.task = Path(folder), task_of_dataset(folder)
        super().__init__({name: table.to_pydict() for name, table in load_dataset_dict(folder).items()})

    @property
    def dev_is_drawn(self) -> bool:
        """Whether dev was held out of train, and not given."""
        return manifest_of(self.folder).get("settings", {}).get("dev") == {}


def load_split(folder: str | Path, name: str) -> Columns:
    return load_dataset_dict(folder)[name].to_pydict()


def task_of_dataset(folder: str | Path) -> str:
    return stored_task(folder)


def load_splits(folder: str | Path, target: str) -> Splits:
    splits = Splits(folder)
    if target not in splits["train"]:
        raise UserError(f"data: this stage needs a {target} for each text, and that dataset has none.")
    return splits


def pooled(splits: dict[str, Columns]) -> Columns:
    return {column: values + splits["dev"][column] for column, values in splits["train"].items()}


def rows_of(split: Columns, rows: Sequence[int]) -> Columns:
    return {column: [values[row] for row in rows] for column, values in split.items()}


def texts_in(split: Columns, variants: Sequence[str]) -> list[str]:
    """Those of the variants, or all if none is named."""
    return [
        text for text, each in zip(split["text"], split["variant"], strict=True) if each in variants or not variants
    ]


def drawn_at_random(split: Columns) -> list[bool]:
    """As far as can be told: `suggest` did not choose them."""
    return [not each for each in split.get("round") or [None] * len(split["text"])]


def rows_by_variant(split: Columns) -> dict[str, list[int]]:
    variants: dict[str, list[int]] = {}
    for row, variant in enumerate(split["variant"]):
        variants.setdefault(variant, []).append(row)
    return variants


def scored_rows(split: Columns, target: str, left_out: Iterable[int] = ()) -> dict[str, list[int]]:
    """The rows that have a `target` and are not `left_out`, for the whole split and for each variant that has any."""
    kept = {row for row, value in enumerate(split[target]) if value is not None}.difference(left_out)
    variants = {name: [row for row in rows if row in kept] for name, rows in rows_by_variant(split).items()}
    variants = {name: rows for name, rows in variants.items() if rows}
    return {WHOLE_SPLIT: sorted(row for rows in variants.values() for row in rows), **variants} if variants else {}


def manifest_of(folder: Path) -> dict[str, Any]:
    """Empty for a folder that is no artifact."""
    return read_json(folder / "manifest.json") if (folder / "manifest.json").exists() else {}
