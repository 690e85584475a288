"""What every reader yields, and the column names that they all recognise."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

# For each field, its usual names, best first.
COLUMN_NAMES = {
    "id": ("idstr", "tweetid", "idtweet", "idtuit", "statusid", "id", "identificador"),
    "text": (
        *("fulltext", "text", "texto", "tweettext", "tweet", "tuit", "rawcontent", "content", "contenido"),
        *("message", "mensaje", "sentence", "frase"),
    ),
    "label": (
        *("label", "etiqueta", "class", "clase", "isironic", "polarity", "polaridad"),
        *("sentiment", "sentimiento", "category", "categoria"),
    ),
    "reply_to": ("replyto", "inreplyto", "inreplytostatusidstr", "inreplytostatusid", "inreplytotweetid"),
}
_ROUNDED_ID = re.compile(r"\d[.,]\d+[eE]\+\d+")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class Record:
    line: int
    id: str | None = None
    text: str | None = None  # None in a file of labels
    label: str | None = None
    reply_to: str | None = None


@dataclass(slots=True)
class Broken:
    """A line that could not be read. Whoever reads the file decides whether that is fatal."""

    line: int
    reason: str


Rows = Iterable[Record | Broken]


@lru_cache(maxsize=256)
def find_columns(names: tuple[str, ...]) -> dict[str, str]:
    """For each field that is present, which of `names` holds it. Case, accents and separators are ignored."""
    plain = {re.sub("[^a-z0-9]", "", unicodedata.normalize("NFD", name).lower()): name for name in reversed(names)}
    matches = {field: [plain[name] for name in usual if name in plain] for field, usual in COLUMN_NAMES.items()}
    return {field: found[0] for field, found in matches.items() if found}


def record_from(line: int, values: Mapping[str, Any]) -> Record | Broken:
    """A record from values keyed by field."""
    fields: dict[str, str | None] = {}
    for field, value in values.items():
        if isinstance(value, list | dict):
            return Broken(line, f"the {field} is not a single value")
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            value = int(value)
        # A tweet cut in the middle of an emoji leaves half a surrogate pair, which UTF-8 cannot hold.
        cell = "" if value is None else _SURROGATE.sub("\ufffd", str(value)).strip()
        if field in ("id", "reply_to") and _ROUNDED_ID.fullmatch(cell):
            return Broken(line, f"the id {cell} was rounded, as spreadsheets do; export that column as text")
        fields[field] = cell if field == "text" else cell or None
    if label := fields.get("label"):
        fields["label"] = None if label == "?" else unicodedata.normalize("NFC", label)
    return Record(line, **fields)
