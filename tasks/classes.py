"""Refusing labels that would train a wrong model without any sign of it."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from ..core.errors import UserError, how_to_name, listed
from ..core.progress import warn
from .given import NUMBER, ONE_LABEL
from .task import Labelled

_LIST_MARKS, _WEAK_MARKS = re.compile(r"\s*[,;|]\s*"), re.compile(r"\s*[,;|+/&#\s]\s*")
_WRITTEN_LIST = re.compile(r"[\[({].*[, ].*[\])}]")
_UNMEANT = re.compile(r"""[\s.,;:_'"`´\u0300-\u036f\u200b-\u200f\ufeff]|(?<=\w)-(?=\w)""")
_CODE = re.compile(r"[\d+]|(?<![^\W_])([^\W_]|-)(?![^\W_])|-(?!\w)")  # a digit, a sign, or a letter by itself
MOST_CLASSES = 1000  # reports and the TF-IDF baseline grow with the classes, or with their square
GAPS = {"NA", "NULL", "NaN"}
MOST_SLIPS = 20  # a misspelling is not repeated more often
FEW_SCORES = 11  # a scale of half stars

Uses = Sequence[tuple[Labelled, str]]  # each label of each record


def check_classes(splits: Mapping[str, Sequence[Labelled]]) -> None:
    labelled = [[record for record in records if record.label] for records in splits.values()]
    every = [record for records in labelled for record in records]
    uses = [(record, record.label) for record in every]
    require_classes(uses)
    _require_one_label_per_cell(every)
    for records in labelled:  # not across them: TASS itself has a tweet in train and in dev, labelled differently
        _require_one_label_per_id(records)
    require_texts([(record, record.label) for record in splits["train"]])
    known = {record.label.casefold(): record.label for record in splits["train"]}
    if new := next((record for record in every if record.label.casefold() not in known), None):
        raise UserError(f"{new.place}: the label '{new.label}' is not in train, which has {sorted(known.values())}.")
    require_one_spelling(uses)
    if len(known) < 2:
        raise UserError(f"Train needs at least two different labels, and has {sorted(known.values())}.")
    refuse_mistyped(uses)


def require_texts(uses: Uses) -> None:
    with_text = {label for record, label in uses if record.text}
    for record, label in uses:
        if label not in with_text:
            raise UserError(
                f"{record.place}: no row labelled '{label}' has a text. Remove it if it is a total or a note."
            )


def require_one_spelling(uses: Uses) -> None:
    spellings: dict[str, str] = {}
    for record, label in uses:
        if (usual := spellings.setdefault(label.casefold(), label)) != label:
            raise UserError(f"{record.place}: '{label}' is written '{usual}' elsewhere. Use one spelling.")


def require_classes(uses: Uses) -> None:
    """As opposed to scores, or to ids and names."""
    labels, records = {label for _, label in uses}, [record for record, _ in uses]
    numbers = [label for label in labels if NUMBER.fullmatch(label)]
    what = f"{records[0].file}: its {len(labels):,} different labels, such as {listed(sorted(labels)[:4])},"
    remedy = f"For scores, set task: regression. Else merge them, or name another column with {how_to_name('label')}."
    if len(numbers) > len(labels - GAPS) - 2:  # one may be another word for a gap
        whole = [int(label) for label in numbers if re.fullmatch(r"[-+]?\d{1,20}", label)]
        if len(whole) < len(numbers) and len(numbers) > min(FEW_SCORES, max(3, len(records) / 2)):
            raise UserError(f"{what} look like scores. {remedy}")
        if FEW_SCORES < len(whole) <= MOST_CLASSES and (
            max(whole) - min(whole) >= len(whole) or len(whole) in (100, 101)
        ):
            if len(whole) > len(records) / 2:  # hardly a repeat
                raise UserError(f"{what} look like scores or ids. {remedy}")
            warn(f"{what} look like scores or ids, and each is taken for a class. {remedy}")
    if len(labels) > MOST_CLASSES:
        raise UserError(f"{what} are more than the limit of {MOST_CLASSES:,} classes. {remedy}")


def refuse_mistyped(uses: Uses) -> None:
    """`P.` beside `P`, or a rare `positvo`."""
    counts, usual = Counter(label for _, label in uses), dict[str, str]()
    for label, count in counts.most_common():
        bare = _UNMEANT.sub("", unicodedata.normalize("NFD", label).casefold())
        commoner = (other for other in usual.values() if count <= min(MOST_SLIPS, counts[other] / 3))
        meant = usual.get(bare) or next((other for other in commoner if _is_slip(label, other)), None)
        if meant and bare and not NUMBER.fullmatch(label):
            place = next(record.place for record, used in uses if used == label)
            raise UserError(
                f"{place}: '{label}' looks like a mistyped '{meant}'. Correct it or, if it is a class of its own, "
                "give it a name that is less alike."
            )
        usual.setdefault(bare, label)


def _is_slip(label: str, other: str) -> bool:
    """Whether one letter of a long word is wrong or misplaced. `P+`, `tema2`, `tipo B` and `ilegal` are meant."""
    one, two = sorted((label.casefold(), other.casefold()), key=len)
    if len(two) - len(one) > 1 or len(two) < 5 or two in (f"a{one}", f"i{one}") or _CODE.search(f"{one} {two}"):
        return False
    matcher = difflib.SequenceMatcher(None, one, two)
    wrong = len(two) - sum(block.size for block in matcher.get_matching_blocks())
    return wrong == 1 and matcher.ratio() >= 0.85


def _require_one_label_per_cell(records: Sequence[Labelled]) -> None:
    """A name such as "ciencia, salud" or "muy positivo" is one label, unless its parts also occur elsewhere."""
    firsts = {record.label or "": record for record in reversed(records)}
    uses = Counter(part for label in firsts for part in set(_LIST_MARKS.split(label)))
    for label, record in sorted(firsts.items(), key=lambda each: each[1].line):
        parts, joined = _LIST_MARKS.split(label), _WEAK_MARKS.split(label)
        if (
            _WRITTEN_LIST.fullmatch(label)
            or (len(parts) > 1 and not re.fullmatch(r"-?\d+,[05]", label) and any(uses[part] > 1 for part in parts))
            or (len(joined) > 1 and all(part in firsts for part in joined))
        ):
            raise UserError(
                f"{record.place}: '{label}' looks like several labels. {ONE_LABEL}. "
                "If this one is a single class, rename it."
            )


def _require_one_label_per_id(records: Sequence[Labelled]) -> None:
    """With the text, because ids may be row numbers that start again in every file."""
    firsts: dict[tuple[str | None, str | None], Labelled] = {}
    for record in (record for record in records if record.id):
        first = firsts.setdefault((record.id, record.text), record)
        if (first.label or "").casefold() != (record.label or "").casefold():
            labels = f"'{record.label}' here and '{first.label}' in {first.place}"
            raise UserError(f"{record.place}: id {record.id} is labelled {labels}. {ONE_LABEL}.")
