"""Which column or key holds each field: the one that the user names, or else one with a usual name."""

import codecs
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...core.errors import how_to_name, listed
from ...tasks import TAGGING
from ...tasks.given import ONE_LABEL
from .repairs import decoded_again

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
        *("referencedtweetsrepliedtoid", "referencedpostsrepliedtoid", "inreplytopostid", "inreplytoid", "replytoid"),
        *("replytostatusid", "replytotweetid", "replytopostid", "repliedto", "repliedtoid", "repliedtotweetid"),
        *("parenttweetid", "parentstatusid", "parentpostid", "parentcommentid", "parentid", "idparent", "idpadre"),
        *("idtweetpadre", "idtuitpadre", "respuestaa", "enrespuestaa", "respondea"),
    ),
    "language": ("lang", "language", "idioma", "lengua"),
    "author": ("authorid", "userid", "useridstr", "username", "screenname", "user", "author", "usuario", "autor"),
    "group": ("group", "grupo"),
    "annotated": (),
    "round": ("suggestedround",),
    "date": ("createdat", "date", "datetime", "timestamp", "fecha"),
    "retweet": ("isretweet", "retweet", "retweetedstatusid", "retweetedtweet", "referencedtweetsretweetedid"),
}
# Where a flattened export has the whole text of a long post, and nothing for a short one.
_LONG_TEXTS = ("notetweettext", "noteposttext", "extendedtweetfulltext")
# What a row may be called in a name such as `comment_id`, the narrowest first.
_ROW_NOUNS = (
    *("comment", "comentario", "message", "mensaje", "msg", "review", "resena", "opinion", "sentence", "frase"),
    *("text", "texto", "post", "publicacion", "doc", "document", "documento", "article", "articulo", "noticia"),
    *("item", "sample", "example", "instance", "record", "registro", "row", "fila", "u", "uu", "gu", "unique"),
)
_NAMES_AN_ID = re.compile(r"(?i:^id[\W_]|[\W_]id$)|[a-z]I[dD]$|^(id|Id|ID)[A-Z][a-z]")
CONTENT = frozenset({"id", "text", "label", "summary", "context", "reply_to", "annotated"})
_PLAINLY_LABEL = ("label", "etiqueta")  # these win over a column such as `category`
_ANOTHER_LABEL = re.compile(rf"({'|'.join(USUAL_NAMES['label'])})(\d+|[ab]|)")


@dataclass(frozen=True, eq=False)
class Layout:
    """What to read from a file. A field that is not wanted is not checked either, so it cannot spoil a row."""

    named: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sheet: str | None = None
    wanted: frozenset[str] = CONTENT
    encoding: str | None = None
    quotes: bool | None = None  # whether a delimited table's quotation marks are syntax
    repair: bool = True
    or_usual: bool = False  # a field whose named column is missing may have a usual one
    task: str | None = None  # given one, labels are left as the file has them, for the task to read
    label_columns: Sequence[str] = ()  # in a file that has them all, they take the place of the label
    annotators: Sequence[str] = ()  # likewise, in one that has any
    keeps_cells: bool = False

    @property
    def verbatim(self) -> bool:
        """Whether texts keep every character in its place, since offsets will point into them."""
        return self.task == TAGGING

    def only(self, *fields: str) -> "Layout":
        return replace(self, wanted=frozenset(fields))

    def wants(self, name: str) -> bool:
        if name == "long_text":
            return "text" in self.wanted and "text" not in self.named
        return name in self.wanted and bool(self.named.get(name, True))

    @property
    def positions(self) -> dict[str, int] | None:
        """For a table without a header, whose columns the user gives by number."""
        firsts = {name: names[0] for name, names in self.named.items() if names}
        if "text" in firsts and all(first.isdecimal() and int(first) for first in firsts.values()):
            return {name: int(first) - 1 for name, first in firsts.items()}
        return None


USUAL = Layout()


def known_encoding(name: str) -> str:
    """Python's own name for it."""
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise ValueError(f"there is no encoding '{name}'. Try utf-8, cp1252, mac_roman, cp850 or utf-16") from None


def plain(name: str) -> str:
    """A column's name without case, accents and separators."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFD", decoded_again(name)).lower())


def find_columns(names: tuple[str, ...], layout: Layout) -> dict[str, str]:
    """For each field that is present, wanted or not, which of `names` holds it."""
    return {key: found[0] for key, found in _candidates(names, layout).items() if found}


def _candidates(names: tuple[str, ...], layout: Layout) -> dict[str, list[str]]:
    present = {plain(name): name for name in reversed(names)}
    chosen = {key: [plain(name) for name in given] for key, given in layout.named.items()}
    if together := _together(names, layout):
        chosen["label"] = list(map(plain, together))
    taken = {*(name for given in chosen.values() for name in given), *map(plain, predictions_in(names))}
    if "label" not in chosen and not present.keys().isdisjoint(USUAL_NAMES["summary"]):
        taken.add("labels")  # there it marks the sentences to extract
    usual = {key: [name for name in known if name not in taken] for key, known in USUAL_NAMES.items()}
    if layout.or_usual:
        chosen = {key: given + usual[key] for key, given in chosen.items()}
    known = usual | chosen | {"long_text": _LONG_TEXTS}
    if "id" not in chosen or layout.or_usual:
        text = [name for name in known["text"] if name in present][:1]
        # Beside comments, `post_id` is what they comment on.
        nouns = _ROW_NOUNS[:2] if text and text[0] in _ROW_NOUNS[:2] else _ROW_NOUNS
        ids = (name for noun in (*text, *nouns) for name in (f"{noun}id", f"id{noun}") if name not in taken)
        known["id"] = [*known["id"], *ids]
    return {key: [present[name] for name in options if name in present] for key, options in known.items()}


def _present(wanted: Sequence[str], names: tuple[str, ...]) -> list[str]:
    present = {plain(name): name for name in reversed(names)}
    found = (name if name in names else present.get(plain(name)) for name in wanted)
    return list(dict.fromkeys(filter(None, found)))


def _together(names: tuple[str, ...], layout: Layout) -> list[str]:
    flags = _present(layout.label_columns, names)
    return flags if flags and len(flags) == len(layout.label_columns) else _present(layout.annotators, names)


def _alternatives(names: tuple[str, ...], layout: Layout) -> list[str]:
    """The columns named as the label that this file has. A last `label` is only there for files that lack the rest."""
    named = list(layout.named.get("label", []))
    return _present(named[:-1] if named[-1:] == ["label"] else named, names)


def label_columns_in(names: tuple[str, ...], layout: Layout) -> list[str]:
    """Those that make up the label between them. None if a single column is the label."""
    if not layout.task or not layout.wants("label"):
        return []
    return _together(names, layout) or (named if len(named := _alternatives(names, layout)) > 1 else [])


def predictions_in(names: tuple[str, ...]) -> list[str]:
    """The columns in which `predict` put its labels, known by the probabilities that it put beside them."""
    ours = [name for name in names if name.startswith("predicted_label")]
    shares = [at for at, name in enumerate(names) if name.startswith(("p_", "scores."))]
    for first in (name for name in ("labels", "label") if name in names):
        second = f"predicted_{first}"
        in_table = len(shares) > 1 and (second not in names or shares[0] < names.index(second) - 1)
        if in_table or {"text", "scores"} <= set(names):
            ours.insert(0, first)
    return ours


def doubts_about(names: tuple[str, ...], layout: Layout) -> list[str]:
    """What the user should know of how the columns were chosen, unless they chose them."""
    doubts = (each(names, layout) for each in (_doubt_about_id, _doubt_about_label, _doubt_about_named))
    return list(filter(None, doubts))


def _doubt_about_named(names: tuple[str, ...], layout: Layout) -> str | None:
    if not layout.wants("label") or "label" not in (found := find_columns(names, layout)):
        return None
    if layout.named.get("annotated") and "annotated" not in found:
        return f"it has no column {layout.named['annotated'][0]}, so every row is taken to be annotated"
    if 0 < len(present := _present(layout.annotators, names)) < len(layout.annotators):
        return f"of the annotators, it has only {listed(present)}"
    if not layout.task and len(present := _alternatives(names, layout)) > 1:
        return f"it has all of {listed(present)}, and only {present[0]} is read here"
    return None


def _doubt_about_id(names: tuple[str, ...], layout: Layout) -> str | None:
    found = find_columns(names, layout)
    if "id" in found or "id" in layout.named or not layout.wants("id"):
        return None
    if others := [name for name in names if _NAMES_AN_ID.search(name) and name not in found.values()]:
        return f"no column is known to be the id, so rows are numbered. {how_to_name('id')} can name {listed(others)}"
    return None


def _doubt_about_label(names: tuple[str, ...], layout: Layout) -> str | None:
    if not layout.wants("label") or ("label" in layout.named and not layout.or_usual) or _together(names, layout):
        return None
    found, predicted = _candidates(names, layout)["label"], predictions_in(names)
    if len(found) > 1 and "label" not in layout.named:
        return f"the label could be in any of {listed(found)}. Reading {found[0]}; {how_to_name('label')} chooses"
    if predicted and not found:
        return (
            f"{predicted[0]} holds a model's predictions, so it is not read as the truth. Name the column of your own "
            f"labels with {how_to_name('label')}; if you corrected {predicted[0]} by hand, name that"
        )
    if predicted[:1] in (["label"], ["labels"]) and found[0] != predicted[0]:
        return f"{predicted[0]} holds a model's predictions, so the labels are read from {found[0]}"
    return None


def rival_labels(names: tuple[str, ...], layout: Layout) -> str | None:
    """An objection to columns such as `label_1` and `label_2`, unless the user has chosen among them."""
    if not layout.wants("label") or "label" in layout.named or _together(names, layout):
        return None
    if _present(layout.label_columns, names) and "label" not in find_columns(names, layout):
        return f"it has no column {listed(name for name in layout.label_columns if not _present([name], names))}"
    series: dict[str, list[str]] = {}
    predicted = predictions_in(names)
    for name in names:
        if name not in predicted and (match := _ANOTHER_LABEL.fullmatch(plain(name))):
            series.setdefault(match[1], []).append(name)
    rivals = next((group for group in series.values() if len(group) > 1), None)
    if rivals is None:
        found = _candidates(names, layout)["label"]
        if found[1:] and plain(found[0]) not in _PLAINLY_LABEL:
            return f"the label could be in any of {listed(found)}. Choose one with {how_to_name('label')}"
        return None
    return f"there are several label columns ({listed(rivals)}). {ONE_LABEL}, and name it under columns"
