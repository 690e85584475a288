"""Checks that several tasks share. They refuse labels that would silently train a wrong model, such as typos."""

import difflib
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ...core.errors import UserError, how_to_name, listed
from ...tasks.task import Task
from ..numbers import NUMBER
from ..readers.layout import LABEL_NAMES_OPTION, ONE_LABEL_HINT
from ..readers.record import Record

MAX_CLASSES = 1000  # Reports and the TF-IDF baseline grow with the number of classes, or with its square.
MAX_SCALE_POINTS = 11  # A scale of half stars, from 0 to 5, may still be a set of classes.
MAX_TYPO_COUNT = 20  # A label that occurs more often than this is not a typo.
MIN_SUMMED_ROWS = 5  # Of fewer, the last may be the sum of the others by chance.
MISSING_MARKERS = {"NA", "NULL", "NaN"}

# Spaces, punctuation, accents and invisible characters, which do not tell two classes apart.
_INSIGNIFICANT = re.compile(r"""[\s.,;:_'"`´\u0300-\u036f\u200b-\u200f\ufeff]|(?<=\w)-(?=\w)""")
# A digit, a sign or a lone letter, which does tell two classes apart.
_CODE = re.compile(r"[\d+]|(?<![^\W_])([^\W_]|-)(?![^\W_])|-(?!\w)")
_TOTAL = re.compile(
    r"(?i)((grand? |sub|suma )?total(es)?|suma?|media|promedio|mean|average)( general)?(?P<of>\W+\w.{0,20})?\W*"
)

RecordsBySplit = Mapping[str, Sequence[Record]]
Occurrences = Sequence[tuple[Record, str]]  # Each label of each record.


def require_known_labels(task: Task, records: Iterable[Record], whose: str) -> None:
    """Refuse a gold label that `task` cannot predict. `whose` names its labels in the message, as in "train's"."""
    known = set(task.names)
    for record in records:
        if record.label is not None and (unknown := set(task.names_in(record.label)) - known):
            raise UserError(f"{record.place}: the label '{min(unknown)}' is not among {whose} {task.names}.")


def require_texts(occurrences: Occurrences) -> None:
    labels_with_text = {label for record, label in occurrences if record.text}
    for record, label in occurrences:
        if label not in labels_with_text:
            raise UserError(
                f"{record.place}: no row labelled '{label}' has a text. Remove it if it is a total or a note."
            )


def require_one_label_per_id(records: Sequence[Record]) -> None:
    # The text is part of the key, because ids may be row numbers that start again in every file.
    first_records: dict[tuple[str | None, str | None], Record] = {}
    for record in (record for record in records if record.id and record.label is not None):
        first = first_records.setdefault((record.id, record.text), record)
        if first.label != record.label:
            labels = f"{record.label!r:.60} here and {first.label!r:.60} in {first.place}"
            raise UserError(
                f"{record.place}: id {record.id} is labelled {labels}. {ONE_LABEL_HINT}. If each row is an "
                f"annotator's, name their column with {how_to_name('annotator')}."
            )


def refuse_totals(values: Sequence[tuple[Record, float]]) -> None:
    """Refuse a spreadsheet's row of totals, which is known by its words, by its place at the end, or by its value."""
    by_file = defaultdict(list)
    for record, value in values:
        by_file[record.file].append((record, value))
    for rows in by_file.values():
        words = [_TOTAL.fullmatch(record.text or "") for record, _ in rows]
        ordinary = [value for (_, value), word in zip(rows, words, strict=True) if not word]
        low, high = min(ordinary, default=-math.inf), max(ordinary, default=math.inf)
        (last, total), above = rows[-1], [value for _, value in rows[:-1]]
        if len(above) >= MIN_SUMMED_ROWS and total > 2 * max(above) > 0 and math.isclose(total, sum(above)):
            raise total_error(last, total)
        for (record, value), word in zip(rows, words, strict=True):
            is_out_of_place = word and (not low <= value <= high or (record is last and not word["of"]))
            if is_out_of_place or ((in_id := _TOTAL.fullmatch(record.id or "")) and not in_id["of"]):
                raise total_error(record, value)


def refuse_blank_total(records: Sequence[Record]) -> None:
    """Refuse a file's last row if it says `Total`, and its blank label would pass for a text that has none."""
    for record in {record.file: record for record in records}.values():
        if (word := _TOTAL.fullmatch(record.text or "")) and not word["of"] and record.label == []:
            raise UserError(f"{record.place}: '{record.text}' is not a text to learn. Remove it if it is a total.")


def total_error(record: Record, value: float) -> UserError:
    return UserError(f"{record.place}: {value:g} is not the value of a text. Remove it if it is a total.")


def require_one_spelling(occurrences: Occurrences) -> None:
    spellings: dict[str, str] = {}
    for record, label in occurrences:
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise UserError(f"{record.place}: '{label}' is written '{first}' elsewhere. Use one spelling.")


def refuse_scores_and_ids(occurrences: Occurrences) -> None:
    """Refuse labels that are too many, or too like continuous numbers, to be classes."""
    labels, rows = {label for _, label in occurrences}, len(occurrences)
    numbers = [label for label in labels if NUMBER.fullmatch(label)]
    subject = f"{occurrences[0][0].file}: its {len(labels):,} different labels, such as {listed(sorted(labels)[:4])},"
    remedy = f"For scores, set task: regression. Else merge them, or name another column with {how_to_name('label')}."
    if len(numbers) >= len(labels - MISSING_MARKERS) - 1:  # One other label may be a word for a missing value.
        integers = [int(label) for label in numbers if re.fullmatch(r"[-+]?\d{1,20}", label)]
        if len(integers) < len(numbers) and len(numbers) > min(MAX_SCALE_POINTS, max(3, rows / 2)):
            raise UserError(f"{subject} look like scores. {remedy}")
        # Class ids count up from 0 or 1, and so does a scale to 100.
        if MAX_SCALE_POINTS < len(integers) <= MAX_CLASSES and (
            min(integers) not in (-1, 0, 1) or max(integers) - min(integers) >= len(integers) or max(integers) == 100
        ):
            raise UserError(
                f"{subject} look like scores or ids. {remedy} If they are the codes of classes, name them with "
                f"{LABEL_NAMES_OPTION}, as in {min(integers)}=sports."
            )
    if len(labels) > MAX_CLASSES:
        raise UserError(f"{subject} are more than the limit of {MAX_CLASSES:,} classes. {remedy}")


def refuse_typos(occurrences: Occurrences) -> None:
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
