"""Checks that several tasks share. They refuse labels that would silently train a wrong model, such as typos."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ...core.errors import UserError, how_to_name, listed
from ...core.progress import warn
from ...tasks.task import Task
from ..numbers import NUMBER
from ..readers.record import Record

MAX_CLASSES = 1000  # Reports and the TF-IDF baseline grow with the number of classes, or with its square.
MAX_SCALE_POINTS = 11  # A scale of half stars, from 0 to 5, may still be a set of classes.
MAX_TYPO_COUNT = 20  # A label that occurs more often than this is not a typo.
MISSING_MARKERS = {"NA", "NULL", "NaN"}

# Spaces, punctuation, accents and invisible characters, which do not tell two classes apart.
_INSIGNIFICANT = re.compile(r"""[\s.,;:_'"`´\u0300-\u036f\u200b-\u200f\ufeff]|(?<=\w)-(?=\w)""")
# A digit, a sign or a lone letter, which does tell two classes apart.
_CODE = re.compile(r"[\d+]|(?<![^\W_])([^\W_]|-)(?![^\W_])|-(?!\w)")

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
        # Class ids are consecutive, and so is a scale to 100.
        if MAX_SCALE_POINTS < len(integers) <= MAX_CLASSES and (
            max(integers) - min(integers) >= len(integers) or len(integers) in (100, 101)
        ):
            if len(integers) > rows / 2:
                raise UserError(f"{subject} look like scores or ids. {remedy}")
            warn(f"{subject} look like scores or ids, and each is taken for a class. {remedy}")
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
