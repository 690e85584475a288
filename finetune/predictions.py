"""A classifier's stored predictions: an `id<TAB>label` file for each split and variant, as shared tasks require."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .splits import Columns, rows_by_variant

PREDICTIONS = "predictions"
LEFT_OUT = "left_out.json"  # the numbers of the contaminated rows, which give no score, by split


def seed_folder(predictions: Path, seed: int) -> Path:
    return predictions / f"seed-{seed}"


def write_probabilities(probabilities: NDArray, name: str, folder: Path) -> None:
    np.save(folder / f"{name}.probabilities.npy", probabilities.astype(np.float32))


def read_probabilities(name: str, folder: Path) -> NDArray[np.float64] | None:
    file = folder / f"{name}.probabilities.npy"
    return np.load(file).astype(np.float64) if file.exists() else None


def write_labels(labels: Sequence[str], name: str, split: Columns, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path, prefixes in _files(name, split, folder):
        path.write_text("".join(f"{prefix}{labels[row]}\n" for row, prefix in prefixes.items()), encoding="utf-8")


def read_labels(name: str, split: Columns, folder: Path) -> list[str]:
    """Return the stored labels in the order of the split's rows."""
    labels = [""] * len(split["text"])
    for path, prefixes in _files(name, split, folder):
        for (row, prefix), line in zip(prefixes.items(), path.read_bytes().decode().split("\n")[:-1], strict=True):
            labels[row] = line.removeprefix(prefix)
    return labels


def _files(name: str, split: Columns, folder: Path) -> Iterator[tuple[Path, dict[int, str]]]:
    """Yield each variant's file, with the prefix of the line of each of its rows."""
    for variant, rows in rows_by_variant(split).items():
        prefixes = {row: f"{split['id'][row] or number}\t" for number, row in enumerate(rows, 1)}
        yield folder / f"{name}.{variant}.tsv", prefixes
