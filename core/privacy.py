"""Finding personal data in texts and configs, and deciding which terms are common enough to be stored."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from zlib import crc32

MIN_DOCUMENT_FREQUENCY = 3  # this many different texts must contain a term before it is stored
MIN_PERSONAL_DIGITS = 7  # a local phone number has this many
MIN_NAME_LENGTH = 5  # a shorter piece cannot identify anyone by itself
SKETCH_BITS, SKETCH_WORDS = 256, 40

# Every repetition is possessive or bounded, which keeps the search linear in the length of the text.
_INVISIBLE = r"\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"
_WORD = rf"\w++(?:[\u0300-\u036f{_INVISIBLE}]++\w*+){{0,4}}+"
_NAME = rf"{_WORD}(?:[.+'-]{_WORD}){{0,8}}"
_AT = rf"(?:[@＠﹫]|&#0?64;|%40)[{_INVISIBLE}]*+"
_SPELT_AT = rf"[ .]{{0,2}}(?:{_AT}|[(\[](?:@|at|arroba)[)\]]|\barroba\b) ?"
_SPELT_DOT = r" ?(?:\.|[(\[]?\b(?:dot|punto)\b[)\]]?) ?"
_DOMAIN = r"(?:com|net|org|edu|gob|gov|info|social|app|blog|dev|io|tv|xyz|cat|es|mx|ar|co|cl|ve|pe|uy|ec|bo|py|cr|cu)\b"
_PROVIDER = r"(?:g|hot|proton)mail|yahoo|outlook|icloud"
_INCLUSIVE = r"s\b(?!\.\w)"  # as in amig@s
_DIGIT = r"\d[\ufe0f\u20e3]*+"
_BETWEEN_DIGITS = rf"(?:[\s.()/_·*\u2010-\u2015{_INVISIBLE}-]{{0,3}}|[,'])"
_PATTERNS = {
    "link": rf"(?:https?://|www\.)\S*+|{_NAME}\.(?:[a-z]{{2,}}+/\S++|{_DOMAIN}(?!\.?\w|{_AT}))",
    # Nothing tells gracias@name from an address that was cut short, so both go whole.
    "address": rf"{_NAME}(?:(?:{_AT}(?!{_INCLUSIVE}){_NAME})++"
    rf"|{_SPELT_AT}(?:(?:{_PROVIDER})\b|{_WORD}(?={_SPELT_DOT}com\b|\.{_DOMAIN}))(?:{_SPELT_DOT}{_DOMAIN})*+)",
    "mention": rf"(?:{_AT}{_NAME})++",
    # This includes the letters of an identity number, as in X1234567L or GOMC800101HDFRRL09.
    "number": rf"[^\W\d]*+{_DIGIT}(?:{_BETWEEN_DIGITS}{_DIGIT}){{{MIN_PERSONAL_DIGITS - 1},}}+\w*+"
    rf"|(?:[^\W\d]*+\d){{{MIN_PERSONAL_DIGITS}}}\w*+",
}
_PERSONAL = re.compile(
    r"(?i)(?:(?<!\w)|(?=https?://))(?:"
    + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items())
    + ")"
)
_YEAR, _DAY = r"(?:19|20)\d\d", r"[0-3]?\d"
# Round amounts, dates and spans of years are long numbers that identify nobody.
_HARMLESS_NUMBER = re.compile(
    rf"\d[.,]?\d?[0., ]+|{_DAY}([./-]){_DAY}\1{_YEAR}|{_YEAR}([./-]){_DAY}\2{_DAY}|{_YEAR} ?[/–-] ?{_YEAR}"
)
PLACEHOLDERS = {"link": "[link]", "address": "[address]", "mention": "@usuario", "number": "[number]"}
_GENERIC_VALUES = {"link": "https://t.co/", "mention": "@usuario"}
# These parts of an address are shared by many people.
_SERVICE = re.compile(rf"(?i){_AT}[\w.-]+\.[a-z]{{2,3}}$|\b(?:{_PROVIDER}|arroba|punto)\b")
_PLAIN_WORD = re.compile(r"(?<![#\w])[^\W\d_]+")
# transformers notes in its settings where it loaded things from, and keeps any key that a model's author added.
_PROVENANCE = re.compile(r"_?name_or_path|is_local|local_files_only|cache_dir|token|use_auth_token|\w+_(file|path)")
_ABSOLUTE_PATH = re.compile(r"(?:~?/|[A-Za-z]:\\)[^/\\]+[/\\]")


def find_personal(text: str) -> Iterator[re.Match[str]]:
    """Yield the links, e-mail addresses, mentions and long numbers in a text. `lastgroup` names a match's kind."""
    return (match for match in _PERSONAL.finditer(text) if not _HARMLESS_NUMBER.fullmatch(match[0]))


def mask_personal(text: str, placeholders: Mapping[str, str] = PLACEHOLDERS) -> str:
    """Replace each personal value with the placeholder for its kind, or with a space if there is none."""
    return _PERSONAL.sub(
        lambda match: (
            match[0] if _HARMLESS_NUMBER.fullmatch(match[0]) else placeholders.get(match.lastgroup or "", " ")
        ),
        text,
    )


def strip_personal(text: str) -> str:
    """Replace each personal value with a space. A vocabulary may learn from what is left."""
    return mask_personal(text, {})


def anonymize(text: str) -> str:
    """Remove personal values, but leave a generic link or mention where the text had one."""
    return mask_personal(text, _GENERIC_VALUES)


def names_in(text: str) -> Iterator[str]:
    """Yield the identifying part of each personal value, such as an address without its provider."""
    for match in find_personal(text):
        if match.lastgroup != "link":
            yield _SERVICE.sub(" ", match[0]) if match.lastgroup == "address" else match[0]
        elif not match[0].lower().startswith(("http", "www.", "pic.twitter.")):  # the cleaning replaces those whole
            yield from match[0].split("/")[1:2]


def without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a model's or tokenizer's config without file paths. Labels are kept, whatever they look like."""
    return {
        key: without_paths(value) if isinstance(value, dict) and key not in ("label2id", "id2label") else value
        for key, value in settings.items()
        if not _PROVENANCE.fullmatch(key) and not (isinstance(value, str) and _ABSOLUTE_PATH.match(value))
    }


def sketch(text: str) -> int:
    """Return a bit set of the hashes of a text's first words, hashtags aside, by which near copies are recognised."""
    words = islice(dict.fromkeys(_PLAIN_WORD.findall(text.lower())), SKETCH_WORDS)
    return sum({1 << crc32(word.encode()) % SKETCH_BITS for word in words})


def _are_near_copies(one: int, other: int) -> bool:
    """Return whether two sketches share half the words of the longer text, or the longer quotes the shorter."""
    shared, first, second = (one & other).bit_count(), one.bit_count(), other.bit_count()
    return 2 * shared >= max(first, second) or (shared >= 5 and shared >= 0.8 * min(first, second))


@dataclass
class DocumentFrequencies:
    """Counts the texts that contain each term, up to `MIN_DOCUMENT_FREQUENCY`. Near copies count as one text."""

    sketches: dict[str, tuple[int, ...]] = field(default_factory=dict)
    common: set[str] = field(default_factory=set)  # the terms that have reached the minimum

    def add(self, terms: Iterable[str], text_sketch: int) -> None:
        """Count the terms of one text, which is given by its sketch."""
        for term in set(terms) - self.common:
            others = self.sketches.get(term, ())
            if not any(_are_near_copies(text_sketch, other) for other in others):
                self.sketches[term] = (*others, text_sketch)
                if len(others) + 1 == MIN_DOCUMENT_FREQUENCY:
                    self.common.add(term)

    def update(self, sketches: Mapping[str, Iterable[int]]) -> None:
        """Merge in the `sketches` of another counter."""
        for term, text_sketches in sketches.items():
            for text_sketch in text_sketches:
                self.add([term], text_sketch)


def common_terms(texts: Iterable[str], tokenize: Callable[[str], Iterable[str]]) -> set[str]:
    """Return the terms that several different texts contain outside their personal values."""
    counter = DocumentFrequencies()
    for text in texts:
        counter.add(tokenize(anonymize(text)), sketch(strip_personal(text)))
    return counter.common
