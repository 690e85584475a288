"""Refusing labels that would train a wrong model without any sign of it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from ..core.errors import UserError
from .readers import Record
from .readers.layout import ONE_LABEL

_LIST_MARKS, _WEAK_MARKS = re.compile(r"\s*[,;|]\s*"), re.compile(r"\s*[,;|+/&\s]\s*")
_WRITTEN_LIST = re.compile(r"[\[({].*[, ].*[\])}]")


def check_labels(splits: Mapping[str, Sequence[Record]]) -> None:
    labelled = [[record for record in records if record.label] for records in splits.values()]
    _require_one_label_per_cell([record for records in labelled for record in records])
    for records in labelled:  # not across them: TASS itself has a tweet in train and in dev, labelled differently
        _require_one_label_per_id(records)
    with_text = {record.label for record in splits["train"] if record.text}
    if stray := next((record for record in splits["train"] if record.label not in with_text), None):
        raise UserError(
            f"{stray.place}: no row labelled '{stray.label}' has a text. Remove it if it is a total or a note."
        )
    spellings: dict[str, str] = {}
    for name, records in splits.items():
        for record, label in ((record, record.label) for record in records if record.label):
            if name != "train" and label.casefold() not in spellings:
                known = sorted(spellings.values())
                raise UserError(f"{record.place}: the label '{label}' is not in train, which has {known}.")
            if (usual := spellings.setdefault(label.casefold(), label)) != label:
                raise UserError(f"{record.place}: '{label}' is written '{usual}' elsewhere. Use one spelling.")
    if len(spellings) < 2:
        raise UserError(f"Train needs at least two different labels, and has {sorted(spellings.values())}.")


def _require_one_label_per_cell(records: Sequence[Record]) -> None:
    """A name such as "ciencia, salud" or "muy positivo" is one label, unless its parts also occur elsewhere."""
    firsts = {record.label or "": record for record in reversed(records)}
    uses = Counter(part for label in firsts for part in set(_LIST_MARKS.split(label)))
    for label, record in sorted(firsts.items(), key=lambda each: each[1].line):
        listed, joined = _LIST_MARKS.split(label), _WEAK_MARKS.split(label)
        if (
            _WRITTEN_LIST.fullmatch(label)
            or (len(listed) > 1 and not re.fullmatch(r"-?\d+,[05]", label) and any(uses[part] > 1 for part in listed))
            or (len(joined) > 1 and all(part in firsts for part in joined))
        ):
            raise UserError(
                f"{record.place}: '{label}' looks like several labels. {ONE_LABEL}, "
                "or rename this one if it is a single class."
            )


def _require_one_label_per_id(records: Sequence[Record]) -> None:
    """With the text, because ids may be row numbers that start again in every file."""
    firsts: dict[tuple[str | None, str | None], Record] = {}
    for record in (record for record in records if record.id):
        first = firsts.setdefault((record.id, record.text), record)
        if (first.label or "").casefold() != (record.label or "").casefold():
            labels = f"'{record.label}' here and '{first.label}' in {first.place}"
            raise UserError(f"{record.place}: id {record.id} is labelled {labels}. {ONE_LABEL}.")
