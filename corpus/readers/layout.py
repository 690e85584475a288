"""The options for reading a file, and the matching of its columns or keys to the fields of a record."""

import codecs
import difflib
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ...core.errors import UserError, how_to_name, listed
from ...tasks import TAGGING
from .paths import KeyPath, first_step, normalize_name, split_path

# The usual column names of each field, as `normalize_name` spells them. The earliest name wins.
COLUMN_ALIASES = {
    "id": ("idstr", "tweetid", "idtweet", "idtuit", "statusid", "id", "identificador"),
    "text": (
        *("fulltext", "text", "texto", "tweettext", "tweet", "tuit", "rawcontent", "content", "contenido"),
        *("message", "mensaje", "sentence", "frase", "article", "articulo", "document", "documento", "noticia"),
        *("textodeltweet", "textodeltuit", "comment", "comentario", "hitsentence"),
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
    "annotator": ("annotator", "annotatorid", "anotador", "anotadora"),
    "round": ("suggestedround",),
    "date": ("createdat", "date", "datetime", "timestamp", "fecha"),
    "retweet": (
        *("isretweet", "retweet", "retweetedstatusid", "retweetedtweet", "referencedtweetsretweetedid", "reblogid"),
    ),
}
# In a flattened export these hold the whole text of a long post or a boost, and are empty for any other.
_LONG_TEXT_COLUMNS = ("notetweettext", "noteposttext", "extendedtweetfulltext", "reblogcontent")
# Tagging data may have a list of words in place of a text, beside a list of tags.
_TOKEN_COLUMNS = ("tokens", "words", "palabras")
_TAG_COLUMNS = ("nertags", "tags", "labels", "postags", "upos")
_FILE_COLUMNS = ("filename", "file", "archivo", "fichero")  # the ids in a table of labels for documents
# The nouns in id columns such as `comment_id`, from the most specific to the least.
_ROW_NOUNS = (
    *("comment", "comentario", "message", "mensaje", "msg", "review", "resena", "opinion", "sentence", "frase"),
    *("text", "texto", "post", "publicacion", "doc", "document", "documento", "article", "articulo", "noticia"),
    *("item", "sample", "example", "instance", "record", "registro", "row", "fila", "u", "uu", "gu", "unique"),
)
_ID_LIKE = re.compile(r"(?i:^id[\W_]|[\W_]id$)|[a-z]I[dD]$|^(id|Id|ID)[A-Z][a-z]")
CONTENT_FIELDS = frozenset({"id", "text", "label", "summary", "context", "reply_to", "annotated", "annotator"})
_PREFERRED_LABEL_NAMES = ("label", "etiqueta")  # these win over a column such as `category`
_NUMBERED_LABEL = re.compile(rf"({'|'.join(COLUMN_ALIASES['label'])})(\d+|[ab]|)")
ONE_LABEL_HINT = (
    "Multi-label data needs task: multi-label, and annotators' votes need annotators; or keep one label a text"
)
LABEL_NAMES_OPTION = "--label-names A,B,… (in a recipe, label_names)"


@dataclass(frozen=True, eq=False)
class FileLayout:
    """How to read a file, and which fields. A field that is not wanted is not validated, so it cannot break a row."""

    named: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the columns that the user named, by field
    sheet: str | None = None
    wanted: frozenset[str] = CONTENT_FIELDS
    encoding: str | None = None
    quotes: bool | None = None  # whether a delimited table's quotation marks are syntax
    repair: bool = True
    documents: bool | None = None  # whether a text file is one text, as opposed to a text on each line
    day_first: bool | None = None  # whether 03/04/2020 is in April
    decimal: str | None = None  # the decimal mark of a regression's values
    label_names: Mapping[str, str] = field(default_factory=dict)  # by a label as the files spell it
    or_usual: bool = False  # whether to fall back on the usual names where a named column is missing
    task: str | None = None  # with a task, labels are left unparsed, for `corpus.labels` to parse
    label_columns: Sequence[str] = ()  # multi-label flags, which replace the label in a file that has them all
    annotators: Sequence[str] = ()  # one column for each annotator; they replace the label in a file that has any
    keeps_cells: bool = False  # whether records also carry every column of their row
    any_task: bool = False  # without a task, whether to keep a label that is not one class, so that it can be shown
    gold_ids: Container[str | None] = ()  # a text file that is named after one of these is a document
    seen: set[str] = field(default_factory=set)  # the columns that the readers have met; copies share it

    @property
    def verbatim(self) -> bool:
        """Whether texts must stay unchanged, because span offsets point into them."""
        return self.task == TAGGING

    @property
    def reads_tags(self) -> bool:
        return self.verbatim or self.any_task

    @cached_property
    def paths(self) -> dict[str, KeyPath]:
        """The names given by the user that may be paths into nested values."""
        names = [*(name for given in self.named.values() for name in given), *self.label_columns, *self.annotators]
        return {name: path for name in names if len(path := split_path(name)) > 1}

    def missing_columns(self) -> list[str]:
        """Return the columns that the user named and no file has had so far, whose fields would be lost in silence."""
        # A missing text or label has an error of its own, and `shares --by` names a group that may be a period.
        fields = self.named.keys() - {"text", "label", "group"} - self.seen
        missing = [self.named[name][0] for name in sorted(fields) if self.wants(name)]
        if self.wants("label"):
            missing += [name for name in self.annotators if f"label {normalize_name(name)}" not in self.seen]
        return missing if self.seen and not self.or_usual else []

    def only(self, *fields: str) -> "FileLayout":
        """Return a copy that reads only these fields."""
        return replace(self, wanted=frozenset(fields))

    def wants(self, name: str) -> bool:
        if name == "long_text":
            return "text" in self.wanted and "text" not in self.named
        return name in self.wanted and bool(self.named.get(name, True))

    @property
    def positions(self) -> dict[str, int] | None:
        """The index of each field's column, if the user numbered the columns of a table without a header."""
        firsts = {name: names[0] for name, names in self.named.items() if names}
        if "text" in firsts and all(first.isdecimal() and int(first) for first in firsts.values()):
            return {name: int(first) - 1 for name, first in firsts.items()}
        return None


DEFAULT_LAYOUT = FileLayout()


def validate_encoding(name: str) -> str:
    """Return Python's name for a text encoding, or raise a `ValueError` if there is none."""
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise ValueError(f"there is no encoding '{name}'. Try utf-8, cp1252, mac_roman, cp850 or utf-16") from None


def parse_label_names(given: str | Sequence[object] | Mapping[Any, object]) -> dict[str, str]:
    """Return the name of each label, from a mapping, from names in order from 0, or from `a,b` or `1=a,2=b`."""
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",")]
        if all(re.match(r"[^=]+=.", str(name)) for name in given):
            given = dict(str(name).split("=", 1) for name in given)
    if not isinstance(given, Sequence | Mapping):
        raise ValueError("list the names in order from 0, or map each number to its name")
    pairs = given.items() if isinstance(given, Mapping) else enumerate(given)
    return {str(number): str(name) for number, name in pairs}


def renames_words(label_names: Mapping[str, str]) -> bool:
    """Return whether the labels that are given names are not all numbers."""
    return not all(re.fullmatch(r"-?\d+", label) for label in label_names)


def require_columns(missing: Sequence[str]) -> None:
    if missing:
        raise UserError(f"No file has the column {missing[0]}. Correct its name, or leave it out.")


def paths_into(names: tuple[str, ...], layout: FileLayout) -> tuple[str, ...]:
    """Return the user's paths that start at one of these columns, and lead into the JSON that it holds."""
    return tuple(name for name, path in layout.paths.items() if (step := first_step(names, path)) and step[1])


def holds_tokens(text_column: str | None, layout: FileLayout) -> bool:
    """Return whether a list in the column of texts is a list of words."""
    if not text_column or not layout.reads_tags:
        return False
    return normalize_name(text_column) in _TOKEN_COLUMNS or (layout.verbatim and "text" in layout.named)


def find_columns(names: tuple[str, ...], layout: FileLayout) -> dict[str, str]:
    """Return which of `names` holds each field that is present, whether the field is wanted or not."""
    return {key: found[0] for key, found in _candidates(names, layout).items() if found}


def _candidates(names: tuple[str, ...], layout: FileLayout) -> dict[str, list[str]]:
    """Return every column that could hold each field, the best first."""
    present = {normalize_name(name): name for name in reversed(names)}
    chosen = {key: [normalize_name(name) for name in given] for key, given in layout.named.items()}
    if combined := _combined_label_columns(names, layout):
        chosen["label"] = list(map(normalize_name, combined))
    taken = {*(name for given in chosen.values() for name in given), *map(normalize_name, prediction_columns(names))}
    if "label" not in chosen and not present.keys().isdisjoint(COLUMN_ALIASES["summary"]):
        taken.add("labels")  # in a file of summaries, that column marks the sentences to extract
    usual = {key: [name for name in known if name not in taken] for key, known in COLUMN_ALIASES.items()}
    if layout.reads_tags:
        usual |= _tagging_columns([name for name in present if name not in taken], usual, layout)
    if layout.or_usual:
        chosen = {key: given + usual[key] for key, given in chosen.items()}
    known = usual | chosen | {"long_text": _LONG_TEXT_COLUMNS}
    if "id" not in chosen or layout.or_usual:
        text = [name for name in known["text"] if name in present][:1]
        # In a file of comments, `post_id` is the post that they answer, not their own id.
        nouns = _ROW_NOUNS[:2] if text and text[0] in _ROW_NOUNS[:2] else _ROW_NOUNS
        ids = (name for noun in (*text, *nouns) for name in (f"{noun}id", f"id{noun}") if name not in taken)
        known["id"] = [*known["id"], *ids, *(() if text else _FILE_COLUMNS)]
    return {key: [present[name] for name in options if name in present] for key, options in known.items()}


def _tagging_columns(present: list[str], usual: dict[str, list[str]], layout: FileLayout) -> dict[str, list[str]]:
    """Return the usual columns of the text and the label, where tagging data has others."""
    tokens, tags, texts, labels = (
        [name for name in known if name in present]
        for known in (_TOKEN_COLUMNS, _TAG_COLUMNS, usual["text"], usual["label"])
    )
    if tokens and (not texts or (tags and (layout.verbatim or tags[0] not in ("tags", "labels")))):
        return {"text": tokens, "label": (tags or labels)[:1]}
    if layout.verbatim and "text" in layout.named and tags:
        return {"label": (labels or tags)[:1]}
    return {"label": [*usual["label"], *([] if labels or not layout.verbatim else ["spans", "entities"])]}


def _matching(wanted: Sequence[str], names: tuple[str, ...]) -> list[str]:
    """Return the wanted columns that are among `names`, as the file spells them."""
    present = {normalize_name(name): name for name in reversed(names)}
    found = (name if name in names else present.get(normalize_name(name)) for name in wanted)
    return list(dict.fromkeys(filter(None, found)))


def _combined_label_columns(names: tuple[str, ...], layout: FileLayout) -> list[str]:
    flags = _matching(layout.label_columns, names)
    return flags if flags and len(flags) == len(layout.label_columns) else _matching(layout.annotators, names)


def _named_label_columns(names: tuple[str, ...], layout: FileLayout) -> list[str]:
    """Return the file's columns that the user named as the label. A final `label` is only a fallback."""
    named = list(layout.named.get("label", []))
    return _matching(named[:-1] if named[-1:] == ["label"] else named, names)


def label_columns(names: tuple[str, ...], layout: FileLayout) -> list[str]:
    """Return the columns that together make up the label, or an empty list if a single column holds it."""
    if not layout.task or not layout.wants("label"):
        return []
    named = _named_label_columns(names, layout)
    return _combined_label_columns(names, layout) or (named if len(named) > 1 else [])


def prediction_columns(names: tuple[str, ...]) -> list[str]:
    """Return the columns that hold labels from `predict`, which are known by the probabilities beside them."""
    ours = [name for name in names if name.startswith("predicted_label")]
    scores = [at for at, name in enumerate(names) if name.startswith(("p_", "scores."))]
    for first in (name for name in ("labels", "label") if name in names):
        second = f"predicted_{first}"
        in_table = len(scores) > 1 and (second not in names or scores[0] < names.index(second) - 1)
        if in_table or {"text", "scores"} <= set(names):
            ours.insert(0, first)
    return ours


def column_warnings(names: tuple[str, ...], layout: FileLayout) -> list[str]:
    """Return what the user should be told about how the columns were chosen."""
    warnings = (each(names, layout) for each in (_id_warning, _label_warning, _missing_column_warning))
    return list(filter(None, warnings))


def _missing_column_warning(names: tuple[str, ...], layout: FileLayout) -> str | None:
    if not layout.wants("label") or "label" not in (found := find_columns(names, layout)):
        return None
    if layout.named.get("annotated") and "annotated" not in found:
        return f"it has no column {layout.named['annotated'][0]}, so every row is taken to be annotated"
    if not layout.task and len(present := _named_label_columns(names, layout)) > 1:
        return f"it has all of {listed(present)}, and only {present[0]} is read here"
    return None


def _id_warning(names: tuple[str, ...], layout: FileLayout) -> str | None:
    found = find_columns(names, layout)
    if "id" in found or "id" in layout.named or not layout.wants("id"):
        return None
    if others := [name for name in names if _ID_LIKE.search(name) and name not in found.values()]:
        return f"no column is known to be the id, so rows are numbered. {how_to_name('id')} can name {listed(others)}"
    return None


def _label_warning(names: tuple[str, ...], layout: FileLayout) -> str | None:
    is_named = "label" in layout.named and not layout.or_usual
    if not layout.wants("label") or is_named or _combined_label_columns(names, layout):
        return None
    found, predicted = _candidates(names, layout)["label"], prediction_columns(names)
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


def _misspelt_annotator(names: tuple[str, ...], layout: FileLayout) -> str | None:
    """Return the reason to refuse a file in which an annotator's column seems to have another name."""
    used = {*find_columns(names, layout).values(), *_matching(layout.annotators, names)}
    others = {normalize_name(name): name for name in names if name not in used}
    for name in layout.annotators:
        if not _matching([name], names) and (alike := difflib.get_close_matches(normalize_name(name), others, 1)):
            return f"it has no column {name}, but it has {others[alike[0]]}. Rename that, or add {name} as an empty one"
    return None


def label_conflict(names: tuple[str, ...], layout: FileLayout) -> str | None:
    """Return the reason to refuse a file whose label column is ambiguous, as with `label_1` and `label_2`."""
    if not layout.wants("label") or "label" in layout.named:
        return None
    if _combined_label_columns(names, layout):
        return _misspelt_annotator(names, layout)
    if _matching(layout.label_columns, names) and "label" not in find_columns(names, layout):
        return f"it has no column {listed(name for name in layout.label_columns if not _matching([name], names))}"
    series: dict[str, list[str]] = {}
    predicted = prediction_columns(names)
    for name in names:
        if name not in predicted and (match := _NUMBERED_LABEL.fullmatch(normalize_name(name))):
            series.setdefault(match[1], []).append(name)
    rivals = next((group for group in series.values() if len(group) > 1), None)
    if rivals is None:
        found = _candidates(names, layout)["label"]
        if found[1:] and normalize_name(found[0]) not in _PREFERRED_LABEL_NAMES:
            return f"the label could be in any of {listed(found)}. Choose one with {how_to_name('label')}"
        return None
    return f"there are several label columns ({listed(rivals)}). {ONE_LABEL_HINT}, and name it under columns"
