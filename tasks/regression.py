"""Each text has a number."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError, listed
from ..core.progress import warn
from . import DECIMALS, REGRESSION, labels_in
from .given import NUMBER, refuse_marks
from .task import Adjustment, Answer, Cell, Floats, Labelled, Task

if TYPE_CHECKING:
    from torch import Tensor

MISSING = {"", "null", "na", "n/a", "#n/a", "#n/d", "nan", "none", "-", "<na>"}
LARGEST = 1e15  # whose square still fits a model's 32 bits
FINEST_RANGE = 1e-5  # as a share of the values' size
_TOTAL = re.compile(r"(?i)((sub)?total(es)?( general)?|grand total|suma?|media|promedio|mean|average)\W*")
# For each mark, the numbers in which it can only group thousands, and those in which it might.
_SURELY_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{mark}]\d{{3}}|[{point}]\d+)")
    for mark, point in (".,", ",.")
}
_MAYBE_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ".,"}


class Regression(Task):
    name, field = REGRESSION, "value"

    @classmethod
    def of(cls, truths: Sequence[float]) -> Self:
        return cls([cls.field])

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        if len(labels := labels_in(config)) > 1:
            raise UserError(f"This regression model gives {len(labels)} values for a text, and only one is supported.")
        return cls(labels)

    @classmethod
    def read(cls, records: Sequence[Labelled], model: Task | None = None) -> None:
        """Several annotators' values give their mean."""
        files = defaultdict(list)
        for record in records:
            files[record.file].append(record)
        grouping = {(file, mark) for mark in ".," for file in _grouping_files(mark, files)}
        for record in records:
            refuse_marks(record)
            if isinstance(record.label, dict):
                raise UserError(
                    f"{record.place}: the label has several values ({listed(record.label)}). Name one under columns, "
                    "or for their mean list them under annotators."
                )
            cells = record.label if isinstance(record.label, list) else [record.label]
            cells = [each[0] if isinstance(each, list) and len(each) == 1 else each for each in cells]
            marks = [mark for mark in ".," if (record.file, mark) in grouping]
            values = [_number(record, str(cell), marks) for cell in cells if str(cell).lower() not in MISSING]
            record.label, record.votes = fmean(values) if values else None, values if cells[1:] else None
        for members in files.values():
            _refuse_totals([record for record in members if record.label is not None])

    @classmethod
    def check(cls, splits: Mapping[str, Sequence[Labelled]]) -> None:
        values = sorted({record.label for record in splits["train"]})
        if len(values) < 2:
            raise UserError(f"Train needs at least two different values, and has {values}.")
        if values[-1] - values[0] < FINEST_RANGE * abs(values[0]):
            raise UserError(
                f"Train's values, from {values[0]} to {values[-1]}, differ too little for their size: a model "
                "computes with seven digits. Subtract a constant from all of them."
            )
        if len(values) == 2:
            warn(f"train has only the values {values[0]:g} and {values[1]:g}. For classes, set task: single-label.")

    @staticmethod
    def names_in(truth: float) -> list[str]:
        return []

    @property
    def names(self) -> list[str]:
        return []

    def targets(self, truths: Sequence[float]) -> NDArray:
        return np.array(truths, np.float64).reshape(-1, 1)

    def start(self, targets: NDArray) -> Adjustment:
        """So that one learning rate suits any scale."""
        spread = float(targets.std()) or 1.0
        return Adjustment(targets.mean(axis=0) / spread, spread)

    def losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        return (logits - targets).square().sum(dim=1)

    def linear(self, features: Any, targets: NDArray, penalty: float, balanced: bool) -> tuple[Floats, Floats]:
        from sklearn.linear_model import Ridge

        model: Any = Ridge(alpha=penalty).fit(features, targets)
        return model.coef_.reshape(1, -1), model.intercept_

    def guesses(self, learnt: Sequence[tuple[str, float]], asked: Sequence[tuple[str, Any]]) -> dict[str, list]:
        return {"mean": [fmean(truth for _, truth in learnt)] * len(asked)}

    def answers(self, logits: Floats) -> list[Answer]:
        return [{"value": value} for value in logits[:, 0].tolist()]

    def cells(self, answer: Answer) -> list[Cell]:
        return [answer["value"]]

    def rounded(self, value: float) -> float:
        """A small value keeps its significant digits."""
        return round(value, DECIMALS) if abs(value) >= 0.1 else float(f"{value:.{DECIMALS}g}")

    def shown(self, text: str, truth: float, predicted: float) -> tuple[str, str, float]:
        return f"{truth:.4g}", f"{predicted:.4g}", abs(truth - predicted)

    def tallies(self, predictions: Sequence[float], truths: Sequence[float]) -> Floats:
        # Centred, or the sums of squares of large values would lose their differences.
        claimed, actual = np.array([predictions, truths], np.float64) - fmean(truths)
        errors, moments = claimed - actual, [claimed, actual, claimed**2, actual**2, claimed * actual]
        return np.column_stack([errors**2, np.abs(errors), *moments, np.ones(len(errors))])

    def metrics(self, sums: Floats) -> dict[str, Floats]:
        squared, absolute, x, y, xx, yy, xy, _ = np.moveaxis(sums / sums[..., -1:], -1, 0)
        varies = (xx - x * x > 1e-9 * xx) & (yy - y * y > 1e-9 * yy)  # a constant correlates with nothing
        spreads = np.sqrt(np.where(varies, (xx - x * x) * (yy - y * y), np.inf))
        return {"rmse": np.sqrt(np.maximum(0, squared)), "mae": absolute, "pearson": 100 * (xy - x * y) / spreads + 0}


def _refuse_totals(rated: Sequence[Labelled]) -> None:
    """Of one file."""
    for record in rated:
        if not (record.text or "").strip() or (record is rated[-1] and _TOTAL.fullmatch(record.text or "")):
            raise UserError(f"{record.place}: {record.label:g} is not the value of a text. Remove it if it is a total.")


def _grouping_files(mark: str, files: Mapping[str, Sequence[Labelled]]) -> list[str]:
    """Those in which the mark of a number such as `1,234` groups thousands. One that does not show goes by the rest."""
    cells = {file: [each.label for each in records if isinstance(each.label, str)] for file, records in files.items()}
    shown = {file: _shows_grouping(mark, own) for file, own in cells.items()}
    if verdicts := {*shown.values()} - {None}:
        return [file for file, own in shown.items() if own or (own is None and verdicts == {True})]
    doubted = next((each for records in files.values() for each in records if mark in str(each.label)), None)
    if doubted is None or not isinstance(cell := doubted.label, str):
        return []
    wholes = (abs(int(each)) for own in cells.values() for each in own if re.fullmatch(r"[-+]?\d{1,3}", each))
    if 10 < (largest := max(wholes, default=0)) <= 100:  # counts, or means on a scale of 100
        raise UserError(
            f"{doubted.place}: '{cell}' may have thousands or decimals, and no other number shows which. "
            f"Write all like it as {cell.replace(mark, '')}, or as {cell}0."
        )
    return list(files) if largest > 100 else []


def _shows_grouping(mark: str, cells: list[str]) -> bool | None:
    if any(map(_SURELY_GROUPED[mark].fullmatch, cells)):
        return True
    return None if all(_MAYBE_GROUPED[mark].fullmatch(cell) for cell in cells if mark in cell) else False


def _number(record: Labelled, cell: str, grouping: list[str]) -> float:
    """`1,234` has a decimal comma, unless its file shows that commas group thousands."""
    text = re.sub(r"(?<=\d)\s(?=\d{3}|%)", "", cell.replace("−", "-"))
    for mark in ".,":
        if _SURELY_GROUPED[mark].fullmatch(text) or (mark in grouping and _MAYBE_GROUPED[mark].fullmatch(text)):
            text = text.replace(mark, "")
            break
    if not NUMBER.fullmatch(text) or not math.isfinite(value := float(text.replace(",", ".").removesuffix("%"))):
        raise UserError(
            f"{record.place}: '{cell[:40]}' is not a number. Name another column as the label, or for classes "
            "set task: single-label or task: multi-label."
        )
    if abs(value) > LARGEST:
        raise UserError(f"{record.place}: {cell[:40]} is past the limit of {LARGEST:g}. Use larger units, or a log.")
    return value
