"""Turn the raw label of each record into the gold label of its task."""

import math
import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ...core.errors import UserError, listed
from ...core.progress import warn
from ...tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TAGGING
from ...tasks.task import Task
from ..numbers import infer_thousands_separators, parse_number
from ..readers.record import Record
from .multi_label import parse_label_lists
from .raw import ONE_LABEL_HINT, LabelColumns, Votes, has_spans, majority_vote
from .tags import parse_tags

MISSING_VALUES = {"", "null", "na", "n/a", "#n/a", "#n/d", "nan", "none", "-", "<na>"}
MAX_VALUE = 1e15  # Its square still fits in a 32-bit float.
_TOTAL = re.compile(r"(?i)((sub)?total(es)?( general)?|grand total|suma?|media|promedio|mean|average)\W*")


def parse_labels(task_name: str, records: Sequence[Record], model: Task | None = None) -> None:
    """Replace each record's raw label with a gold label, or with None if it is missing, and keep any `votes`.

    `model` is the task of a trained model that will be scored on the records. Its labels settle ambiguous cells.
    """
    for record in records:
        if task_name != TAGGING and has_spans(record.label):
            raise UserError(f"{record.place}: the label marks parts of the text. For that, set task: tagging.")
    PARSERS[task_name](records, model)


def parse_classes(records: Sequence[Record], model: Task | None) -> None:
    """Parse one class for each text. Several annotators' votes give their majority."""
    _read_columns_as_votes([record for record in records if isinstance(record.label, LabelColumns)])
    files_with_votes = {record.file for record in records if _must_be_votes(record.label)}
    for record in records:
        if isinstance(record.label, list | dict):
            votes = list(map(_unwrap, record.label))
            is_flat = isinstance(record.label, list) and not any(isinstance(vote, list | dict) for vote in votes)
            if not is_flat or (len(votes) > 1 and record.file not in files_with_votes):
                raise UserError(f"{record.place}: the label is not a single value. {ONE_LABEL_HINT}.")
            record.votes = [vote for vote in votes if vote and vote != "?"]
            record.label = majority_vote(record.votes)
        record.label = record.label or None


def _read_columns_as_votes(records: Sequence[Record]) -> None:
    if not records:
        return
    file, names = records[0].file, listed(records[0].label)
    if {str(cell or 0).lower() for record in records for cell in record.label.values()} <= {"0", "1", "true", "false"}:
        raise UserError(
            f"{file} has all of {names}, which hold 0 or 1. If each is a label, set task: multi-label and "
            f"label_columns: [{names}]. If each is an annotator, set annotators: [{names}]."
        )
    warn(f"{file} has all of {names}, so they are read as annotators, and their majority is the label.")
    for record in records:
        record.label = Votes(record.label.values())


def _must_be_votes(label: Any) -> bool:
    """Return whether a label is a list of votes. A set of labels repeats none, unless it is a vector of 0 and 1."""
    if not isinstance(label, list):
        return False
    distinct = set(map(str, label))
    return isinstance(label, Votes) or (len(distinct) < len(label) and distinct != {"0", "1"})


def _unwrap(vote: Any) -> Any:
    return vote[0] if isinstance(vote, list) and len(vote) == 1 else vote


def parse_values(records: Sequence[Record], model: Task | None) -> None:
    """Parse a number for each text. Several annotators' values give their mean."""
    separators = infer_thousands_separators(records)
    for record in records:
        if isinstance(record.label, dict):
            raise UserError(
                f"{record.place}: the label has several values ({listed(record.label)}). Name one under columns, "
                "or for their mean list them under annotators."
            )
        cells = [str(_unwrap(cell)) for cell in (record.label if isinstance(record.label, list) else [record.label])]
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


PARSERS = {SINGLE_LABEL: parse_classes, MULTI_LABEL: parse_label_lists, REGRESSION: parse_values, TAGGING: parse_tags}
