"""What every reader yields, and the column names that they all recognise."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

# For each field, its usual names, best first.
COLUMN_NAMES = {
    "id": ("idstr", "tweetid", "idtweet", "idtuit", "statusid", "id", "identificador"),
    "text": (
        *("fulltext", "text", "texto", "tweettext", "tweet", "tuit", "rawcontent", "content", "contenido"),
        *("message", "mensaje", "sentence", "frase", "article", "articulo", "document", "documento", "noticia"),
    ),
    "label": (
        *("label", "etiqueta", "class", "clase", "isironic", "polarity", "polaridad"),
        *("sentiment", "sentimiento", "category", "categoria"),
    ),
    "summary": ("summary", "resumen", "highlights", "abstract"),
    "context": ("context", "contexto", "topic", "tema", "textpair", "parent", "parenttext"),
    "reply_to": ("replyto", "inreplyto", "inreplytostatusidstr", "inreplytostatusid", "inreplytotweetid"),
}
_ROUNDED_ID = re.compile(r"\d[.,]\d+[eE]\+\d+")
_WHOLE_WITH_POINT = re.compile(r"-?\d+\.0")  # pandas writes a column of integers so once it has a gap
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class Row:
    line: int
    file: str = field(default="", kw_only=True)  # set by `read_rows`; may name a member of an archive

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"


@dataclass(slots=True)
class Record(Row):
    id: str | None = None
    text: str | None = None  # None in a file of labels
    label: str | None = None
    reply_to: str | None = None
    summary: str | None = None
    context: str | None = None  # a second text, such as a topic or the parent tweet


@dataclass(slots=True)
class Broken(Row):
    """A line that could not be read. Whoever reads the file decides whether that is fatal."""

    reason: str


Rows = Iterable[Record | Broken]


@lru_cache(maxsize=256)
def find_columns(names: tuple[str, ...]) -> dict[str, str]:
    """For each field that is present, which of `names` holds it. Case, accents and separators are ignored."""
    plain = {re.sub("[^a-z0-9]", "", unicodedata.normalize("NFD", name).lower()): name for name in reversed(names)}
    matches = {key: [plain[name] for name in usual if name in plain] for key, usual in COLUMN_NAMES.items()}
    return {key: found[0] for key, found in matches.items() if found}


def record_from(line: int, values: Mapping[str, Any]) -> Record | Broken:
    """A record from values keyed by field."""
    fields: dict[str, Any] = {}
    for name, value in values.items():
        if name in ("text", "summary") and isinstance(value, list) and all(isinstance(each, str) for each in value):
            value = "\n".join(value)  # already split into sentences
        if isinstance(value, list | dict):
            if name == "context":
                continue
            return Broken(line, f"the {name} is not a single value")
        # A tweet cut in the middle of an emoji leaves half a surrogate pair, which UTF-8 cannot hold.
        cell = "" if value is None else _SURROGATE.sub("\ufffd", str(value)).strip()
        if name in ("id", "reply_to") and _ROUNDED_ID.fullmatch(cell):
            return Broken(line, f"the id {cell} was rounded, as spreadsheets do; export that column as text")
        if name in ("id", "reply_to", "label") and _WHOLE_WITH_POINT.fullmatch(cell):
            cell = cell.removesuffix(".0")
        fields[name] = cell if name == "text" else cell or None
    if label := fields.get("label"):
        fields["label"] = None if label == "?" else unicodedata.normalize("NFC", label)
    return Record(line, **fields)
