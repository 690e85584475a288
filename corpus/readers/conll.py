"""CoNLL: a word and its tags on each line, and a blank line after each text."""

import re
from collections import Counter
from itertools import groupby

from .layout import Layout
from .record import Broken, Record, Rows
from .source import Source

_TAGGED_WORD = re.compile(r"\S+\s+(\S+\s+){0,3}(?P<tag>O|[BILUES]-\S+|[A-Z]{1,12}\$?|[^\w\s])")
_CONLL_U = re.compile(r"[\d.-]+(\t[^\t]+){9}")
# In tweets `#` is a word and a tag, so only `# key = value` is a comment.
_NO_WORD = re.compile(
    r"# ?[\w. ]+ =( .*)?|# new(doc|par)|-DOCSTART-.*|(?i:(word|token|palabra)s?\t(tag|label|etiqueta)s?)"
)
UNIVERSAL_TAG = 4  # the column of CoNLL-U


def is_conll(source: Source, expected: bool) -> bool:
    """Where it is `expected`, the lines' shape is enough. Elsewhere the tags must look like tags."""
    head = [line.strip() for line in source.head[:200] if not _NO_WORD.fullmatch(line.strip())]
    lines = [line for line in head if line]
    if {".conll", ".conllu"} & source.suffixes or (lines[1:] and all(map(_CONLL_U.fullmatch, lines))):
        return bool({".conll", ".conllu"} & source.suffixes) or "\t_" in lines[0]
    if len(lines) < 2:
        return False
    [(width, agreeing)] = Counter(len(line.split()) for line in lines).most_common(1)
    words_first = 2 * sum(line[0].isdigit() for line in lines) < len(lines)
    if expected and ".csv" not in source.suffixes and width > 1 and agreeing >= 0.8 * len(lines):
        return words_first or "" in head
    tags = [match["tag"] for line in lines if (match := _TAGGED_WORD.fullmatch(line))]
    in_sentences = 0 < head.count("") < len(lines) / 2 and agreeing == len(lines)
    return len(tags) >= 0.9 * len(lines) and (
        any(re.match("[BIUS]-", tag) for tag in tags) or (in_sentences and words_first and width == 2)
    )


def read_conll(source: Source, layout: Layout) -> Rows:
    """The text is the words with a space between them, and the label lists their tags."""
    lines = ((number, line.strip(" \t\r\n")) for number, line in enumerate(source.lines(), 1))
    width = None
    for filled, group in groupby(lines, key=lambda each: bool(each[1])):
        rows = [(number, line) for number, line in group if filled and not _NO_WORD.fullmatch(line)]
        words, tags = [], []
        for number, line in rows:
            cells = re.split(r" *\t[ \t]*" if "\t" in line else " +", line)
            width, universal = width or len(cells), bool(_CONLL_U.fullmatch(line))
            if universal and not cells[0].isdecimal():  # a contraction, whose parts follow
                continue
            word, tag = _column(layout, "text", 1 + universal), _column(layout, "label", UNIVERSAL_TAG * universal)
            if reason := source.undecodable(line) or _misfit(len(cells), width, max(word, tag)):
                yield Broken(number, reason)
                break
            words.append(cells[word - 1].replace(" ", "\xa0"))
            tags.append(cells[tag - 1])
        else:
            if words:
                yield Record(
                    rows[0][0], text=" ".join(words), label=tags if layout.wants("label") and width != 1 else None
                )


def _column(layout: Layout, field: str, usual: int) -> int:
    """From 1, with 0 for the last."""
    return next((int(name) for name in layout.named.get(field, []) if name.isdecimal()), usual)


def _misfit(found: int, width: int, needed: int) -> str | None:
    if found == width >= needed:
        return None
    return f"found {found} columns instead of {max(width, needed)}; each line of CoNLL has a word and its tags"
