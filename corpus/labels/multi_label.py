"""Parses and validates multi-label data: labels in one cell, lists, indicator columns, multi-hot vectors and votes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...core.errors import UserError, how_to_name
from ...core.progress import warn
from ...tasks.multi_label import MultiLabel, majority_labels
from ...tasks.task import Task
from ..readers.record import LabelColumns, Record, Votes
from .checks import (
    RecordsBySplit,
    refuse_blank_total,
    refuse_scores_and_ids,
    refuse_typos,
    require_known_labels,
    require_one_spelling,
    require_texts,
)

YES = {"1", "true", "yes", "y", "sí", "si", "x", "verdadero"}
NO = {"0", "false", "no", "n", "falso"}
UNKNOWN = {"", "none", "null", "na", "n/a", "nan"}
NO_LABEL = {"", "-", "NA", "NULL", "NaN", "nan"}


class LabelSplitter:
    """Splits a cell into labels at `;` and `|`, or at commas if no cell has those.

    Any weaker separator may be part of a name, as in `body shaming`, so it splits only into labels that occur alone.
    """

    WEAK_SEPARATORS = (r"\s*,\s*", r"\s*[+/&#]\s*", r"\s+")

    def __init__(self, cells: set[str], known_labels: list[str]) -> None:
        self.known = set(known_labels)
        has_strong_separator = any(re.search("[;|]", cell) for cell in cells - self.known)
        self.separator = re.compile("[;|]" if has_strong_separator else "[;|,]")
        self.seen_alone = {part for cell in cells for part in self._split(cell)} | self.known

    def __call__(self, raw: Any) -> list[str]:
        if isinstance(raw, dict):
            return sorted(name for name, flag in raw.items() if str(flag).lower() in YES)
        if isinstance(raw, list):
            return sorted({str(label) for label in raw if label})
        return sorted({label for part in self._split(raw) for label in self._split_weakly(part)})

    def _split(self, cell: str) -> list[str]:
        if cell in self.known:
            return [cell]
        if re.fullmatch(r"\[.*\]|\{.*\}", cell, re.DOTALL):  # A list of bare names, as PostgreSQL writes it.
            return [name for part in cell[1:-1].split(",") if (name := part.strip(" '\""))]
        return [part for part in map(str.strip, self.separator.split(cell)) if part not in NO_LABEL]

    def _split_weakly(self, part: str) -> list[str]:
        if part not in self.known:
            for separator in self.WEAK_SEPARATORS:
                if len(pieces := re.split(separator, part)) > 1 and self.seen_alone.issuperset(pieces):
                    return pieces
        return [part]


def parse(records: Sequence[Record], model: Task | None) -> None:
    """Parse a sorted list of labels for each text. Several annotators' votes give the labels of their majority."""
    by_file, cells = defaultdict(list), set()
    for record in records:
        by_file[record.file].append(record)
        votes = record.label if isinstance(record.label, Votes) else [record.label]
        if any(map(_is_nested, votes)):
            raise UserError(
                f"{record.place}: {record.label!s:.60} is not a list of labels. Name the path to them with "
                f"{how_to_name('label')}, as in label=topics.name."
            )
        cells.update(vote for vote in votes if isinstance(vote, str))
    split = LabelSplitter(cells, model.labels if model else [])
    for file_records in by_file.values():
        _parse_file(file_records, split)
    refuse_blank_total(records)


def combine(record: Record, votes: list[list[str]]) -> None:
    record.label, record.votes = majority_labels(votes) if votes else None, votes


def _is_nested(raw: Any) -> bool:
    items = raw.values() if isinstance(raw, dict) else raw if isinstance(raw, list) else ()
    return any(isinstance(item, list | dict) for item in items)


def _parse_file(records: Sequence[Record], split: LabelSplitter) -> None:
    raw_labels = [record.label for record in records if record.label is not None]
    column_values = {str(cell).lower() for raw in raw_labels if isinstance(raw, dict) for cell in raw.values()}
    columns_hold_names = column_values - UNKNOWN and column_values.isdisjoint(YES | NO)  # As in label_1 and label_2.
    blank_means_no = column_values.isdisjoint(NO)
    is_multi_hot = all(map(_is_multi_hot, raw_labels))
    for record in records:
        if isinstance(record.label, LabelColumns) and columns_hold_names:
            record.label = split(list(record.label.values()))
        elif isinstance(record.label, dict):
            record.label = _parse_indicators(record, blank_means_no)
        elif isinstance(record.label, Votes):
            combine(record, [split(vote) for vote in record.label if vote is not None])
        elif is_multi_hot and record.label:
            record.label = [str(index) for index, flag in enumerate(record.label) if flag == "1"]
        elif record.label is not None:
            record.label = split(record.label)
    # A file whose label columns are wholly empty has not been annotated yet.
    if blank_means_no and not any(record.label for record in records):
        for record in records:
            record.label = record.votes = None


def _is_multi_hot(raw: Any) -> bool:
    return type(raw) is list and len(raw) > 1 and all(flag in ("0", "1") for flag in raw)


def _parse_indicators(record: Record, blank_means_no: bool) -> list[str] | None:
    """Return the names of the indicator columns that are set, or None if the row was not annotated."""
    cells = {name: str(cell or "").lower() for name, cell in record.label.items()}
    all_no = blank_means_no and not any(record.label.values())
    if UNKNOWN.issuperset(cells.values()) and not all_no:
        return None
    for name, cell in cells.items():
        if cell and cell not in YES | NO:
            raise UserError(
                f"{record.place}: {name} is '{record.label[name]}', but each of label_columns must hold 0 or 1. "
                "If they are annotators' labels, list them under annotators instead; for scores, set task: regression."
            )
    return sorted(name for name, cell in cells.items() if cell in YES)


def validate(splits: RecordsBySplit) -> None:
    train, records = splits["train"], [record for records in splits.values() for record in records]
    if not any(record.label for record in train):
        raise UserError(f"{train[0].file}: no row of train has any label.")
    occurrences = [(record, label) for record in records for label in record.label or []]
    refuse_scores_and_ids(occurrences)
    require_one_spelling(occurrences)
    require_known_labels(MultiLabel.from_references([record.label for record in train]), records, "train's")
    require_texts(occurrences)
    refuse_typos(occurrences)
    if all(len(record.label) == 1 for record in train):
        warn("every row of train has exactly one label. If they exclude each other, set task: single-label.")
