"""What may identify a person in a text or in a model's settings, and which terms are common enough to be stored."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from zlib import crc32

FEWEST_TEXTS = 3  # different ones, that must have a term
FEWEST_DIGITS = 7  # of a long number, as in a local phone number
SHORTEST_NAME = 5  # characters of a piece that may identify someone by itself
SKETCH_BITS, SKETCH_WORDS = 256, 40

# Every repetition is possessive or bounded, which keeps the search linear in the length of the text.
_UNSEEN = r"\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"
_WORD = rf"\w++(?:[\u0300-\u036f{_UNSEEN}]++\w*+){{0,4}}+"
_NAME = rf"{_WORD}(?:[.+'-]{_WORD}){{0,8}}"
_AT = rf"(?:[@＠﹫]|&#0?64;|%40)[{_UNSEEN}]*+"
_SPELT_AT = rf"[ .]{{0,2}}(?:{_AT}|[(\[](?:@|at|arroba)[)\]]|\barroba\b) ?"
_SPELT_DOT = r" ?(?:\.|[(\[]?\b(?:dot|punto)\b[)\]]?) ?"
_DOMAIN = r"(?:com|net|org|edu|gob|gov|info|social|app|blog|dev|io|tv|xyz|cat|es|mx|ar|co|cl|ve|pe|uy|ec|bo|py|cr|cu)\b"
_PROVIDER = r"(?:g|hot|proton)mail|yahoo|outlook|icloud"
_INCLUSIVE = r"s\b(?!\.\w)"  # as in amig@s
_DIGIT = r"\d[\ufe0f\u20e3]*+"
_BETWEEN_DIGITS = rf"(?:[\s.()/_·*\u2010-\u2015{_UNSEEN}-]{{0,3}}|[,'])"
_PATTERNS = {
    "link": rf"(?:https?://|www\.)\S*+|{_NAME}\.(?:[a-z]{{2,}}+/\S++|{_DOMAIN}(?!\.?\w|{_AT}))",
    # Nothing tells gracias@name from an address that was cut short, so both go whole.
    "address": rf"{_NAME}(?:(?:{_AT}(?!{_INCLUSIVE}){_NAME})++"
    rf"|{_SPELT_AT}(?:(?:{_PROVIDER})\b|{_WORD}(?={_SPELT_DOT}com\b|\.{_DOMAIN}))(?:{_SPELT_DOT}{_DOMAIN})*+)",
    "mention": rf"(?:{_AT}{_NAME})++",
    # With the letters of an identity number, as in X1234567L or GOMC800101HDFRRL09.
    "number": rf"[^\W\d]*+{_DIGIT}(?:{_BETWEEN_DIGITS}{_DIGIT}){{{FEWEST_DIGITS - 1},}}+\w*+"
    rf"|(?:[^\W\d]*+\d){{{FEWEST_DIGITS}}}\w*+",
}
_PERSONAL = re.compile(
    r"(?i)(?:(?<!\w)|(?=https?://))(?:"
    + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items())
    + ")"
)
_YEAR, _DAY = r"(?:19|20)\d\d", r"[0-3]?\d"
# A round amount, a date, or a span of years.
_NOBODY = re.compile(
    rf"\d[.,]?\d?[0., ]+|{_DAY}([./-]){_DAY}\1{_YEAR}|{_YEAR}([./-]){_DAY}\2{_DAY}|{_YEAR} ?[/–-] ?{_YEAR}"
)
PLACEHOLDERS = {"link": "[link]", "address": "[address]", "mention": "@usuario", "number": "[number]"}
_STAND_INS = {"link": "https://t.co/", "mention": "@usuario"}
# What many people's addresses share.
_SERVICE = re.compile(rf"(?i){_AT}[\w.-]+\.[a-z]{{2,3}}$|\b(?:{_PROVIDER}|arroba|punto)\b")
_PROSE = re.compile(r"(?<![#\w])[^\W\d_]+")
# transformers notes in its settings where it loaded things from, and keeps any key that a model's author added.
_PROVENANCE = re.compile(r"_?name_or_path|is_local|local_files_only|cache_dir|token|use_auth_token|\w+_(file|path)")
_ABSOLUTE_PATH = re.compile(r"(?:~?/|[A-Za-z]:\\)[^/\\]+[/\\]")


def personal(text: str) -> Iterator[re.Match[str]]:
    """Its links, e-mail addresses, mentions and long numbers. A match's `lastgroup` says which."""
    return (match for match in _PERSONAL.finditer(text) if not _NOBODY.fullmatch(match[0]))


def masked(text: str, placeholders: Mapping[str, str] = PLACEHOLDERS) -> str:
    """The text with a placeholder for each personal value, or a space where its kind has none."""
    return _PERSONAL.sub(
        lambda match: match[0] if _NOBODY.fullmatch(match[0]) else placeholders.get(match.lastgroup or "", " "), text
    )


def impersonal(text: str) -> str:
    """What a vocabulary may learn from."""
    return masked(text, {})


def anonymous(text: str) -> str:
    """Likewise, but it still has a link or a mention where it had one."""
    return masked(text, _STAND_INS)


def names_in(text: str) -> Iterator[str]:
    """Of each personal value, the part that is one person's own."""
    for match in personal(text):
        if match.lastgroup != "link":
            yield _SERVICE.sub(" ", match[0]) if match.lastgroup == "address" else match[0]
        elif not match[0].lower().startswith(("http", "www.", "pic.twitter.")):  # the cleaning replaces those whole
            yield from match[0].split("/")[1:2]


def without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Of a config.json or its like. A label is the user's to name."""
    return {
        key: without_paths(value) if isinstance(value, dict) and key not in ("label2id", "id2label") else value
        for key, value in settings.items()
        if not _PROVENANCE.fullmatch(key) and not (isinstance(value, str) and _ABSOLUTE_PATH.match(value))
    }


def sketch(text: str) -> int:
    """A bit for each of its first words, hashtags aside, by which near copies are known."""
    words = islice(dict.fromkeys(_PROSE.findall(text.lower())), SKETCH_WORDS)
    return sum({1 << crc32(word.encode()) % SKETCH_BITS for word in words})


def _alike(one: int, other: int) -> bool:
    """Whether they share half the words of the longer, or the longer quotes the shorter."""
    shared, first, second = (one & other).bit_count(), one.bit_count(), other.bit_count()
    return 2 * shared >= max(first, second) or (shared >= 5 and shared >= 0.8 * min(first, second))


@dataclass
class Support:
    """For each term, the sketches of the first few different texts that have it. Copies and near copies are one."""

    sketches: dict[str, tuple[int, ...]] = field(default_factory=dict)
    common: set[str] = field(default_factory=set)  # the terms that have enough

    def add(self, terms: Iterable[str], text: int) -> None:
        """Record the terms of the text with that sketch."""
        for term in set(terms) - self.common:
            others = self.sketches.get(term, ())
            if not any(_alike(text, other) for other in others):
                self.sketches[term] = (*others, text)
                if len(others) + 1 == FEWEST_TEXTS:
                    self.common.add(term)

    def update(self, sketches: Mapping[str, Iterable[int]]) -> None:
        for term, texts in sketches.items():
            for text in texts:
                self.add([term], text)


def common_terms(texts: Iterable[str], terms_of: Callable[[str], Iterable[str]]) -> set[str]:
    """The terms that several different texts have outside their personal values."""
    support = Support()
    for text in texts:
        support.add(terms_of(anonymous(text)), sketch(impersonal(text)))
    return support.common
