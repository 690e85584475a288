"""Parses and validates a number for each text."""

import math
from collections.abc import Sequence
from statistics import fmean

from ...core.errors import UserError, listed
from ...core.progress import warn
from ...tasks.task import Task
from ..numbers import MISSING_VALUES, infer_thousands_separators, parse_number
from ..readers.record import Record, unwrap
from .checks import RecordsBySplit, refuse_totals, total_error

MAX_VALUE = 1e15  # Its square still fits in a 32-bit float.
MIN_RELATIVE_RANGE = 1e-5  # The least range of regression values, as a share of their size.


def parse(records: Sequence[Record], model: Task | None) -> None:
    """Parse a number for each text. Several annotators' values give their mean."""
    for record in records:
        if isinstance(record.label, dict):
            raise UserError(
                f"{record.place}: the label has several values ({listed(record.label)}). Name one under columns, "
                "or for their mean list them under annotators."
            )
        cells = record.label if isinstance(record.label, list) else [record.label]
        record.label = [cell for cell in map(str, map(unwrap, cells)) if cell.lower() not in MISSING_VALUES]
        record.votes = [] if len(cells) > 1 else None
    separators = infer_thousands_separators(records)
    _require_one_unit(records)
    for record in records:
        values = [_value(record, cell, separators[record.file]) for cell in record.label]
        record.label = fmean(values) if values else None
        record.votes = None if record.votes is None else values
        if values and record.text is not None and not record.text.strip():  # A file of labels has no texts at all.
            raise total_error(record, fmean(values))
    refuse_totals([(record, record.label) for record in records if record.label is not None])


def combine(record: Record, votes: list[float]) -> None:
    record.label, record.votes = fmean(votes), votes


def _require_one_unit(records: Sequence[Record]) -> None:
    """Refuse `50%` beside `0.5`, which would be a hundred times larger."""
    cells = ((record, cell) for record in reversed(records) for cell in record.label if parse_number(cell))
    if len(first := {cell.endswith("%"): (record, cell) for record, cell in cells}) > 1:
        (plain, number), (record, percentage) = first[False], first[True]
        raise UserError(
            f"{record.place}: {percentage} is a percentage, and {number} in {plain.place} is not. Write all alike."
        )


def _value(record: Record, cell: str, thousands: str) -> float:
    value = parse_number(cell, thousands)
    if value is None or not math.isfinite(value):
        raise UserError(
            f"{record.place}: '{cell[:40]}' is not a number. Name another column as the label, or for classes "
            "set task: single-label or task: multi-label."
        )
    if abs(value) > MAX_VALUE:
        raise UserError(f"{record.place}: {cell[:40]} is past the limit of {MAX_VALUE:g}. Use larger units, or a log.")
    return value


def validate(splits: RecordsBySplit) -> None:
    values = sorted({record.label for record in splits["train"]})
    if len(values) < 2:
        raise UserError(f"Train needs at least two different values, and has {values}.")
    if values[-1] - values[0] < MIN_RELATIVE_RANGE * abs(values[0]):
        raise UserError(
            f"Train's values, from {values[0]} to {values[-1]}, differ too little for their size: a model "
            "computes with seven digits. Subtract a constant from all of them."
        )
    if len(values) == 2:
        warn(f"train has only the values {values[0]:g} and {values[1]:g}. For classes, set task: single-label.")
