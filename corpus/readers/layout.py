"""Which column or key holds each field: the one that the user names, or else one with a usual name."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

# For each field, its usual names, best first.
USUAL_NAMES = {
    "id": ("idstr", "tweetid", "idtweet", "idtuit", "statusid", "id", "identificador"),
    "text": (
        *("fulltext", "text", "texto", "tweettext", "tweet", "tuit", "rawcontent", "content", "contenido"),
        *("message", "mensaje", "sentence", "frase", "article", "articulo", "document", "documento", "noticia"),
        *("textodeltweet", "textodeltuit", "comment", "comentario"),
    ),
    "label": (
        *("label", "etiqueta", "class", "clase", "isironic", "polarity", "polaridad"),
        *("sentiment", "sentimiento", "category", "categoria", "labels", "etiquetas"),
    ),
    "summary": ("summary", "resumen", "highlights", "abstract"),
    "context": ("context", "contexto", "topic", "tema", "textpair", "parent", "parenttext"),
    "reply_to": (
        *("replyto", "inreplyto", "inreplytostatusidstr", "inreplytostatusid", "inreplytotweetid"),
        "referencedtweetsrepliedtoid",
    ),
    "language": ("lang", "language", "idioma", "lengua"),
    "author": ("authorid", "userid", "useridstr", "username", "screenname", "user", "author", "usuario", "autor"),
    "date": ("createdat", "date", "datetime", "timestamp", "fecha"),
    "retweet": ("isretweet", "retweet", "retweetedstatusid", "retweetedtweet", "referencedtweetsretweetedid"),
}
CONTENT = frozenset({"id", "text", "label", "summary", "context", "reply_to"})
_ANOTHER_LABEL = re.compile(rf"({'|'.join(USUAL_NAMES['label'])})(\d+|[ab]|)")


@dataclass(frozen=True, eq=False)
class Layout:
    """What to read from a file. A field that is not wanted is not checked either, so it cannot spoil a row."""

    named: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sheet: str | None = None
    wanted: frozenset[str] = CONTENT

    def only(self, *fields: str) -> "Layout":
        return replace(self, wanted=frozenset(fields))

    def wants(self, name: str) -> bool:
        return name in self.wanted and bool(self.named.get(name, True))

    @property
    def positions(self) -> dict[str, int] | None:
        """For a table without a header, whose columns the user gives by number."""
        firsts = {name: names[0] for name, names in self.named.items() if names}
        if "text" in firsts and all(first.isdecimal() and int(first) for first in firsts.values()):
            return {name: int(first) - 1 for name, first in firsts.items()}
        return None


USUAL = Layout()


def plain(name: str) -> str:
    """A column's name without case, accents and separators."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFD", name).lower())


@lru_cache(maxsize=1024)
def find_columns(names: tuple[str, ...], layout: Layout) -> dict[str, str]:
    """For each field that is present, wanted or not, which of `names` holds it."""
    present = {plain(name): name for name in reversed(names)}
    chosen = {key: [plain(name) for name in given] for key, given in layout.named.items()}
    taken = {name for given in chosen.values() for name in given}
    usual = {key: [name for name in known if name not in taken] for key, known in USUAL_NAMES.items()}
    matches = {key: [present[name] for name in known if name in present] for key, known in (usual | chosen).items()}
    if matches["summary"] and "label" not in chosen:  # there `labels` marks the sentences to extract
        matches["label"] = [name for name in matches["label"] if plain(name) != "labels"]
    return {key: found[0] for key, found in matches.items() if found}


@lru_cache(maxsize=1024)
def rival_labels(names: tuple[str, ...], layout: Layout) -> str | None:
    """An objection to columns such as `label_1` and `label_2`, unless the user has chosen among them."""
    if not layout.wants("label") or "label" in layout.named:
        return None
    series: dict[str, list[str]] = {}
    for name in names:
        if match := _ANOTHER_LABEL.fullmatch(plain(name)):
            series.setdefault(match[1], []).append(name)
    rivals = next((group for group in series.values() if len(group) > 1), None)
    if rivals is None:
        return None
    return f"there are several label columns ({listed(rivals)}). {ONE_LABEL}, and name it under columns"


ONE_LABEL = "Multi-label data is not supported: keep one label for each text"


def listed(names: Iterable[object]) -> str:
    return ", ".join([str(name)[:40] for name in names][:12])
