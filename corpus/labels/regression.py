"""Parses and validates a number for each text."""

import math
import re
from collections.abc import Sequence
from statistics import fmean

from ...core.errors import UserError, listed
from ...core.progress import warn
from ...tasks.task import Task
from ..numbers import infer_thousands_separators, parse_number
from ..readers.record import Record, unwrap
from .checks import RecordsBySplit

MISSING_VALUES = {"", "null", "na", "n/a", "#n/a", "#n/d", "nan", "none", "-", "<na>"}
MAX_VALUE = 1e15  # Its square still fits in a 32-bit float.
MIN_RELATIVE_RANGE = 1e-5  # The least range of regression values, as a share of their size.
_TOTAL = re.compile(r"(?i)((sub)?total(es)?( general)?|grand total|suma?|media|promedio|mean|average)\W*")


def parse(records: Sequence[Record], model: Task | None) -> None:
    """Parse a number for each text. Several annotators' values give their mean."""
    separators = infer_thousands_separators(records)
    for record in records:
        if isinstance(record.label, dict):
            raise UserError(
                f"{record.place}: the label has several values ({listed(record.label)}). Name one under columns, "
                "or for their mean list them under annotators."
            )
        cells = [str(unwrap(cell)) for cell in (record.label if isinstance(record.label, list) else [record.label])]
        values = [_value(record, cell, separators[record.file]) for cell in cells if cell.lower() not in MISSING_VALUES]
        record.label = fmean(values) if values else None
        record.votes = values if len(cells) > 1 else None
    _refuse_totals([record for record in records if record.label is not None])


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


def _refuse_totals(records: Sequence[Record]) -> None:
    """Refuse a spreadsheet's row of totals: one without a text, or a file's last row if it says `Total`."""
    last_rows = {record.file: record for record in records}
    for record in records:
        text = record.text or ""
        if not text.strip() or (record is last_rows[record.file] and _TOTAL.fullmatch(text)):
            raise UserError(f"{record.place}: {record.label:g} is not the value of a text. Remove it if it is a total.")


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
