"""Parses and validates one class for each text."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...core.errors import UserError, listed
from ...core.progress import warn
from ...tasks.task import Task
from ..numbers import NUMBER, parse_number
from ..readers.layout import ONE_LABEL_HINT
from ..readers.record import LabelColumns, Record, Votes, majority_vote, unwrap
from .checks import (
    RecordsBySplit,
    refuse_scores_and_ids,
    refuse_totals,
    refuse_typos,
    require_one_spelling,
    require_texts,
)

_LIST_SEPARATOR = re.compile(r"\s*[,;|]\s*")
_ANY_SEPARATOR = re.compile(r"\s*[,;|+/&#\s]\s*")
_PRINTED_LIST = re.compile(r"[\[({].*[, ].*[\])}]")


def parse(records: Sequence[Record], model: Task | None) -> None:
    """Parse one class for each text. Several annotators' votes give their majority."""
    _read_columns_as_votes([record for record in records if isinstance(record.label, LabelColumns)])
    files_with_votes = {record.file for record in records if _must_be_votes(record.label)}
    for record in records:
        if isinstance(record.label, list | dict):
            votes = list(map(unwrap, record.label))
            is_flat = isinstance(record.label, list) and not any(isinstance(vote, list | dict) for vote in votes)
            if not is_flat or (len(votes) > 1 and record.file not in files_with_votes):
                raise UserError(f"{record.place}: {record.label!s:.60} looks like several labels. {ONE_LABEL_HINT}.")
            combine(record, [vote for vote in votes if vote and vote != "?"])
        record.label = record.label or None


def combine(record: Record, votes: list[str]) -> None:
    record.label, record.votes = majority_vote(votes), votes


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


def validate(splits: RecordsBySplit) -> None:
    labelled = [record for records in splits.values() for record in records if record.label]
    occurrences = [(record, record.label) for record in labelled]
    refuse_scores_and_ids(occurrences)
    _require_one_label_per_cell(labelled)
    require_texts([(record, record.label) for record in splits["train"]])
    refuse_totals([(record, parse_number(label) or 0) for record, label in occurrences if NUMBER.fullmatch(label)])
    known = {record.label.casefold(): record.label for record in splits["train"]}
    if new := next((record for record in labelled if record.label.casefold() not in known), None):
        raise UserError(f"{new.place}: the label '{new.label}' is not in train, which has {sorted(known.values())}.")
    require_one_spelling(occurrences)
    if len(known) < 2:
        raise UserError(f"Train needs at least two different labels, and has {sorted(known.values())}.")
    refuse_typos(occurrences)


def _require_one_label_per_cell(records: Sequence[Record]) -> None:
    """Refuse multi-label data. A name such as `ciencia, salud` is one label, unless its parts also occur elsewhere."""
    first_records = {record.label: record for record in reversed(records)}
    part_counts = Counter(part for label in first_records for part in set(_LIST_SEPARATOR.split(label)))
    for label, record in sorted(first_records.items(), key=lambda item: item[1].line):
        parts, pieces = _LIST_SEPARATOR.split(label), _ANY_SEPARATOR.split(label)
        is_half_step = re.fullmatch(r"-?\d+,[05]", label)
        shares_a_part = len(parts) > 1 and not is_half_step and any(part_counts[part] > 1 for part in parts)
        joins_labels = len(pieces) > 1 and all(piece in first_records for piece in pieces)
        if _PRINTED_LIST.fullmatch(label) or shares_a_part or joins_labels:
            raise UserError(
                f"{record.place}: '{label}' looks like several labels. {ONE_LABEL_HINT}. "
                "If this one is a single class, rename it."
            )
