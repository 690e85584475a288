"""Which words of a text are positive, negative, shifters or intensifiers, by the user's lexicons."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..core.errors import UserError
from ..tokenizer.words import words_of
from .lexicon_files import Entry, read_entries
from .settings import LexiconKind

GROUPS = ("positive", "negative", "shifters", "intensifiers")
POLAR = frozenset(GROUPS[:2])
# Tweets and lexicons both leave accents out. An ñ is another letter.
_WITHOUT_ACCENTS = str.maketrans("áéíóúü", "aeiouu")
# Some lexicons were published with this mark in place of every accented letter.
_LOST = "\ufffd"
_WITH_ACCENTS_LOST = str.maketrans(dict.fromkeys("áéíóúüñ", _LOST))


class Lexicon:
    def __init__(self, files: Mapping[LexiconKind, Sequence[str]]) -> None:
        found: defaultdict[str, set[str]] = defaultdict(set)
        for kind, paths in files.items():
            for path in map(Path, paths):
                for term, group in _grouped(read_entries(path), kind, path):
                    found[_key(term)].add(group)
        # A term that is listed as both positive and negative says nothing about either.
        self.terms = {key: groups - POLAR if groups >= POLAR else groups for key, groups in found.items() if key}
        self.longest = max((key.count(" ") + 1 for key in self.terms), default=0)

    def size(self, group: str) -> int:
        return sum(group in groups for groups in self.terms.values())

    def groups(self, forms: Sequence[str]) -> list[set[str]]:
        """For each word of a text. Every word of a phrase takes the phrase's group."""
        groups: list[set[str]] = [set() for _ in forms]
        for start in range(len(forms)):
            for end in range(start + 1, min(start + self.longest, len(forms)) + 1):
                phrase = " ".join(forms[start:end])
                for spelling in (_WITHOUT_ACCENTS, _WITH_ACCENTS_LOST):
                    for each in groups[start:end]:
                        each.update(self.terms.get(phrase.translate(spelling), ()))
        return groups


def _key(term: str) -> str:
    phrase = " ".join(word.form for word in words_of(term.replace("_", " ").replace(_LOST, "á")))
    return phrase.translate(_WITH_ACCENTS_LOST if _LOST in term else _WITHOUT_ACCENTS)


def _grouped(entries: list[Entry], kind: LexiconKind, path: Path) -> Iterator[tuple[str, str]]:
    """Each term with its group. What a file says of a term counts for more than the key it is listed under."""
    weights = [entry.weight for entry in entries if entry.weight is not None]
    # Weights that are never below zero measure strength, not polarity.
    signed = min(weights, default=0) < 0
    for term, polarity, weight, line in entries:
        if signed and weight is not None:
            polarity = "positive" if weight > 0 else "negative" if weight < 0 else "neutral"
        if kind in ("shifters", "intensifiers"):
            # SO-CAL lists downtoners, such as "apenas", as intensifiers of negative weight.
            yield term, "shifters" if (weight or 0) < 0 else kind
        elif polarity is None and kind == "polarity":
            raise UserError(
                f"{path}, line {line}: {term!r} has no polarity. Follow each term with positive or negative, or with a "
                "number that is like -0.5 for the negative ones; or list the file under positive or negative instead."
            )
        elif polarity != "neutral":
            yield term, polarity or kind
