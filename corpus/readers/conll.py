"""CoNLL: a word and its tags on each line, and a blank line after each text."""

import re
from collections import Counter
from itertools import groupby

from ...core.errors import UserError
from ...tasks import TAGGING
from .layout import FileLayout
from .record import BrokenLine, Record, Rows
from .source import Source

_TAGGED_WORD = re.compile(r"\S+\s+(\S+\s+){0,3}(?P<tag>O|[BILUES]-\S+|[A-Z]{1,12}\$?|[^\w\s])")
_CONLL_U = re.compile(r"[\d.-]+(\t[^\t]+){9}")
# In tweets `#` is a word and a tag, so only `# key = value` is a comment.
_COMMENT = re.compile(
    r"# ?[\w. ]+ =( .*)?|# new(doc|par)|-DOCSTART-.*|(?i:(word|token|palabra)s?\t(tag|label|etiqueta)s?)"
)
UPOS_COLUMN = 4  # of CoNLL-U, counted from 1


def is_conll(source: Source) -> bool:
    """Return whether the file is CoNLL. If tags are expected the lines' shape is enough; if not, they must be seen."""
    if {".conll", ".conllu"} & source.suffixes:
        return True
    expected = source.layout.task == TAGGING and source.layout.wants("label")
    head = [line.strip() for line in source.head[:200] if not _COMMENT.fullmatch(line.strip())]
    lines = [line for line in head if line]
    if len(lines) < 2:
        return False
    if all(map(_CONLL_U.fullmatch, lines)):
        return "\t_" in lines[0]
    [(width, agreeing)] = Counter(len(line.split()) for line in lines).most_common(1)
    words_first = 2 * sum(line[0].isdigit() for line in lines) < len(lines)
    if expected and ".csv" not in source.suffixes and width > 1 and agreeing >= 0.8 * len(lines):
        return words_first or "" in head
    tags = [match["tag"] for line in lines if (match := _TAGGED_WORD.fullmatch(line))]
    in_sentences = 0 < head.count("") < len(lines) / 2 and agreeing == len(lines)
    return len(tags) >= 0.9 * len(lines) and (
        any(re.match("[BIUS]-", tag) for tag in tags) or (in_sentences and words_first and width == 2)
    )


def read_conll(source: Source) -> Rows:
    """Yield a record for each text: its words joined by spaces, with the list of their tags as the label."""
    layout = source.layout
    if layout.task != TAGGING:
        raise UserError(
            f"{source.path} is CoNLL: a word and its tags on each line. For that, set task: tagging "
            "(on a command, --task tagging or a model that tags)."
        )
    lines = ((number, line.strip(" \t\r\n")) for number, line in enumerate(source.lines(), 1))
    width = None
    for filled, group in groupby(lines, key=lambda each: bool(each[1])):
        rows = [(number, line) for number, line in group if filled and not _COMMENT.fullmatch(line)]
        words, tags = [], []
        for number, line in rows:
            cells = re.split(r" *\t[ \t]*" if "\t" in line else " +", line)
            width, universal = width or len(cells), bool(_CONLL_U.fullmatch(line))
            if universal and not cells[0].isdecimal():  # a contraction, whose parts follow
                continue
            word = _column(layout, "text", 2 if universal else 1)
            tag = _column(layout, "label", UPOS_COLUMN if universal else 0)
            if reason := source.decoding_error(line) or _width_error(len(cells), width, max(word, tag)):
                yield BrokenLine(number, reason)
                break
            words.append(cells[word - 1].replace(" ", "\xa0"))
            tags.append(cells[tag - 1])
        else:
            if words:
                labelled = layout.wants("label") and width != 1
                yield Record(rows[0][0], text=" ".join(words), label=tags if labelled else None)


def _column(layout: FileLayout, field: str, default: int) -> int:
    """Return the field's column, counted from 1. The last column is 0."""
    return next((int(name) for name in layout.named.get(field, []) if name.isdecimal()), default)


def _width_error(found: int, width: int, needed: int) -> str | None:
    if found == width >= needed:
        return None
    return f"found {found} columns instead of {max(width, needed)}; each line of CoNLL has a word and its tags"
