"""Refuse parsed labels that would silently train a wrong model, such as typos, totals or scores taken for classes."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ...core.errors import UserError, how_to_name, listed
from ...core.progress import warn
from ...tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TAGGING
from ...tasks.multi_label import MultiLabel
from ...tasks.tagging import Tagging
from ...tasks.task import Task
from ..numbers import NUMBER
from ..readers.record import Record
from .raw import ONE_LABEL_HINT

MAX_CLASSES = 1000  # Reports and the TF-IDF baseline grow with the number of classes, or with its square.
MAX_SCALE_POINTS = 11  # A scale of half stars, from 0 to 5, may still be a set of classes.
MAX_TYPO_COUNT = 20  # A label that occurs more often than this is not a typo.
MIN_RELATIVE_RANGE = 1e-5  # The least range of regression values, as a share of their size.
MISSING_MARKERS = {"NA", "NULL", "NaN"}

_LIST_SEPARATOR = re.compile(r"\s*[,;|]\s*")
_ANY_SEPARATOR = re.compile(r"\s*[,;|+/&#\s]\s*")
_PRINTED_LIST = re.compile(r"[\[({].*[, ].*[\])}]")
# Spaces, punctuation, accents and invisible characters, which do not tell two classes apart.
_INSIGNIFICANT = re.compile(r"""[\s.,;:_'"`´\u0300-\u036f\u200b-\u200f\ufeff]|(?<=\w)-(?=\w)""")
# A digit, a sign or a lone letter, which does tell two classes apart.
_CODE = re.compile(r"[\d+]|(?<![^\W_])([^\W_]|-)(?![^\W_])|-(?!\w)")

RecordsBySplit = Mapping[str, Sequence[Record]]
Occurrences = Sequence[tuple[Record, str]]  # Each label of each record.


def validate_labels(task_name: str, splits: RecordsBySplit) -> None:
    """Raise a `UserError` that names the first doubtful label. Every row of the train split must have a label."""
    VALIDATORS[task_name](splits)


def require_known_labels(task: Task, records: Iterable[Record], whose: str) -> None:
    """Refuse a gold label that `task` cannot predict. `whose` names its labels in the message, as in "train's"."""
    known = set(task.names)
    for record in records:
        if record.label is not None and (unknown := set(task.names_in(record.label)) - known):
            raise UserError(f"{record.place}: the label '{min(unknown)}' is not among {whose} {task.names}.")


def validate_classes(splits: RecordsBySplit) -> None:
    labelled_splits = [[record for record in records if record.label] for records in splits.values()]
    labelled = [record for records in labelled_splits for record in records]
    occurrences = [(record, record.label) for record in labelled]
    _refuse_scores_and_ids(occurrences)
    _require_one_label_per_cell(labelled)
    # Ids are compared only within a split, because TASS itself labels a tweet differently in train and in dev.
    for records in labelled_splits:
        _require_one_label_per_id(records)
    _require_texts([(record, record.label) for record in splits["train"]])
    known = {record.label.casefold(): record.label for record in splits["train"]}
    if new := next((record for record in labelled if record.label.casefold() not in known), None):
        raise UserError(f"{new.place}: the label '{new.label}' is not in train, which has {sorted(known.values())}.")
    _require_one_spelling(occurrences)
    if len(known) < 2:
        raise UserError(f"Train needs at least two different labels, and has {sorted(known.values())}.")
    _refuse_typos(occurrences)


def validate_label_lists(splits: RecordsBySplit) -> None:
    train, records = splits["train"], [record for records in splits.values() for record in records]
    if not any(record.label for record in train):
        raise UserError(f"{train[0].file}: no row of train has any label.")
    occurrences = [(record, label) for record in records for label in record.label or []]
    _refuse_scores_and_ids(occurrences)
    _require_one_spelling(occurrences)
    require_known_labels(MultiLabel.from_references([record.label for record in train]), records, "train's")
    _require_texts(occurrences)
    _refuse_typos(occurrences)
    if all(len(record.label) == 1 for record in train):
        warn("every row of train has exactly one label. If they exclude each other, set task: single-label.")


def validate_values(splits: RecordsBySplit) -> None:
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


def validate_tags(splits: RecordsBySplit) -> None:
    task = Tagging.from_references([record.label for record in splits["train"]])
    if not 1 < len(task.labels) <= MAX_CLASSES:
        raise UserError(
            f"{splits['train'][0].file} has {len(task.labels):,} different tags, but a tagger needs from 2 to "
            f"{MAX_CLASSES:,}. Name the column of tags by its number under columns, or for whole texts set "
            "task: single-label."
        )
    require_known_labels(task, (record for records in splits.values() for record in records), "train's")


VALIDATORS = {
    SINGLE_LABEL: validate_classes,
    MULTI_LABEL: validate_label_lists,
    REGRESSION: validate_values,
    TAGGING: validate_tags,
}


def _require_texts(occurrences: Occurrences) -> None:
    labels_with_text = {label for record, label in occurrences if record.text}
    for record, label in occurrences:
        if label not in labels_with_text:
            raise UserError(
                f"{record.place}: no row labelled '{label}' has a text. Remove it if it is a total or a note."
            )


def _require_one_spelling(occurrences: Occurrences) -> None:
    spellings: dict[str, str] = {}
    for record, label in occurrences:
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise UserError(f"{record.place}: '{label}' is written '{first}' elsewhere. Use one spelling.")


def _refuse_scores_and_ids(occurrences: Occurrences) -> None:
    """Refuse labels that are too many, or too like continuous numbers, to be classes."""
    labels, rows = {label for _, label in occurrences}, len(occurrences)
    numbers = [label for label in labels if NUMBER.fullmatch(label)]
    subject = f"{occurrences[0][0].file}: its {len(labels):,} different labels, such as {listed(sorted(labels)[:4])},"
    remedy = f"For scores, set task: regression. Else merge them, or name another column with {how_to_name('label')}."
    if len(numbers) >= len(labels - MISSING_MARKERS) - 1:  # One other label may be a word for a missing value.
        integers = [int(label) for label in numbers if re.fullmatch(r"[-+]?\d{1,20}", label)]
        if len(integers) < len(numbers) and len(numbers) > min(MAX_SCALE_POINTS, max(3, rows / 2)):
            raise UserError(f"{subject} look like scores. {remedy}")
        # Class ids are consecutive, and so is a scale to 100.
        if MAX_SCALE_POINTS < len(integers) <= MAX_CLASSES and (
            max(integers) - min(integers) >= len(integers) or len(integers) in (100, 101)
        ):
            if len(integers) > rows / 2:
                raise UserError(f"{subject} look like scores or ids. {remedy}")
            warn(f"{subject} look like scores or ids, and each is taken for a class. {remedy}")
    if len(labels) > MAX_CLASSES:
        raise UserError(f"{subject} are more than the limit of {MAX_CLASSES:,} classes. {remedy}")


def _refuse_typos(occurrences: Occurrences) -> None:
    """Refuse a label such as `P.` beside `P`, or a rare `positvo` beside `positivo`."""
    counts = Counter(label for _, label in occurrences)
    accepted: dict[str, str] = {}
    for label, count in counts.most_common():
        key = _INSIGNIFICANT.sub("", unicodedata.normalize("NFD", label).casefold())
        more_common = (other for other in accepted.values() if count <= min(MAX_TYPO_COUNT, counts[other] / 3))
        intended = accepted.get(key) or next((other for other in more_common if _is_typo(label, other)), None)
        if intended and key and not NUMBER.fullmatch(label):
            place = next(record.place for record, other in occurrences if other == label)
            raise UserError(
                f"{place}: '{label}' looks like a mistyped '{intended}'. Correct it or, if it is a class of its own, "
                "give it a name that is less alike."
            )
        accepted.setdefault(key, label)


def _is_typo(label: str, other: str) -> bool:
    """Return whether two long words differ in one letter. `P+`, `tema2`, `tipo B` and `ilegal` are not typos."""
    shorter, longer = sorted((label.casefold(), other.casefold()), key=len)
    is_negation = longer in (f"a{shorter}", f"i{shorter}")
    if len(longer) - len(shorter) > 1 or len(longer) < 5 or is_negation or _CODE.search(f"{shorter} {longer}"):
        return False
    matcher = difflib.SequenceMatcher(None, shorter, longer)
    unmatched = len(longer) - sum(block.size for block in matcher.get_matching_blocks())
    return unmatched == 1 and matcher.ratio() >= 0.85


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


def _require_one_label_per_id(records: Sequence[Record]) -> None:
    # The text is part of the key, because ids may be row numbers that start again in every file.
    first_records: dict[tuple[str | None, str | None], Record] = {}
    for record in records:
        first = first_records.setdefault((record.id, record.text), record)
        if record.id and first.label.casefold() != record.label.casefold():
            labels = f"'{record.label}' here and '{first.label}' in {first.place}"
            raise UserError(f"{record.place}: id {record.id} is labelled {labels}. {ONE_LABEL_HINT}.")
