"""CoNLL: a word and its tags on each line, and a blank line after each text."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ...core.errors import UserError
from .layout import FileLayout
from .record import BrokenLine, Record, Rows, Tags
from .source import Source

_TAGGED_WORD = re.compile(r"\S+\s+(\S+\s+){0,3}(?P<tag>O|[BILUES]-\S+( \w+){0,3}|[A-Z]{1,12}\$?|[^\w\s])")
_CONLL_U = re.compile(r"[\d.-]+(\t[^\t]+){9}")
# In tweets `#` is a word and a tag, so only `# key = value` is a comment.
_COMMENT = re.compile(
    r"# ?[\w. ]+ =( .*)?|# new(doc|par)|-DOCSTART-.*|(?i:(word|token|palabra)s?\t(tag|label|etiqueta)s?)"
)
_ENTITY_TAG = re.compile(r"(?<= )[BILUES]-\S")
UPOS_COLUMN = 4  # of CoNLL-U, counted from 1


class Token(NamedTuple):
    word: str
    tag: str
    space: str = " "  # what follows it


def is_conll(source: Source) -> bool:
    """Return whether the file is CoNLL. If tags are expected the lines' shape is enough; if not, they must be seen."""
    if {".conll", ".conllu"} & source.suffixes:
        return True
    expected = source.layout.verbatim and source.layout.wants("label")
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
    """Yield a record for each text, with the tags of its words as the label."""
    layout = source.layout
    if not layout.reads_tags:
        raise UserError(
            f"{source.path} is CoNLL: a word and its tags on each line. For that, set task: tagging "
            "(on a command, --task tagging or a model that tags)."
        )
    lines = ((number, line.strip(" \t\r\n")) for number, line in enumerate(source.lines(), 1))
    width = _width(source)
    for filled, group in groupby(lines, key=lambda each: bool(each[1])):
        block = list(group) if filled else []
        universal = any(_CONLL_U.fullmatch(line) for _, line in block)
        rows = [row for row in block if not (row[1].startswith("#") if universal else _COMMENT.fullmatch(row[1]))]
        word = _column(layout, "text", 2 if universal else 1)
        tag = _column(layout, "label", UPOS_COLUMN if universal else 0)
        table, expected = [], 10 if universal else width
        for number, line in rows:
            table.append(_cells(line, width))
            if reason := source.decoding_error(line) or _width_error(len(table[-1]), expected, max(word, tag)):
                yield BrokenLine(number, reason)
                break
        else:
            plain = (Token(cells[word - 1], cells[tag - 1]) for cells in table)
            if tokens := list(_written_tokens(table, word, tag) if universal else plain):
                stated = (line.partition("=")[2].strip() for _, line in block if line.startswith("# text ="))
                text, offsets = _text(tokens, next(stated, "") if universal else "")
                tags = Tags((layout.label_names.get(token.tag, token.tag) for token in tokens), offsets)
                yield Record(rows[0][0], text=text, label=tags if layout.wants("label") and expected != 1 else None)


def _width(source: Source) -> int:
    """Return the commonest number of columns. A line with an entity counts last, since its type may hold a space."""
    lines = [line for line in map(str.strip, source.head[:200]) if line and not _COMMENT.fullmatch(line)]
    widths = Counter(len(_cells(line)) for line in [each for each in lines if not _ENTITY_TAG.search(each)] or lines)
    return max(widths, key=widths.__getitem__, default=0)


def _cells(line: str, width: int = 0) -> list[str]:
    cells = re.split(r" *\t[ \t]*" if "\t" in line else " +", line)
    if 1 < width < len(cells) and "\t" not in line and _ENTITY_TAG.search(f" {cells[width - 1]}"):
        cells[width - 1 :] = [" ".join(cells[width - 1 :])]
    return cells


def _written_tokens(table: list[list[str]], word: int, tag: int) -> Iterator[Token]:
    """Yield the words of CoNLL-U as they are written. A contraction such as `del` has the tag of its first part."""
    tags, last_part = {cells[0]: cells[tag - 1] for cells in table}, 0
    for cells in table:
        first, _, last = cells[0].partition("-")
        if not (first + last).isdecimal() or not first or int(first[:9]) <= last_part:  # an elided word, or a part
            continue
        last_part = int((last or first)[:9])
        parts = (tags.get(str(number), "O") for number in range(int(first[:9]), min(last_part, len(table)) + 1))
        own = next((each for each in parts if each != "O"), "O") if last else cells[tag - 1]
        yield Token(cells[word - 1], own, "" if "SpaceAfter=No" in cells[-1] else " ")


def _text(tokens: list[Token], stated: str) -> tuple[str, list[tuple[int, int]]]:
    """Return the text and the offsets of its words. It is the stated one, if that has just these words."""
    words = [token.word for token in tokens]
    if "".join(stated.split()) != "".join(words):
        words = [word.replace(" ", "\xa0") for word in words]
        stated = "".join(word + token.space for word, token in zip(words, tokens, strict=True)).rstrip(" ")
    offsets, end = [], 0
    for word in words:
        if (start := stated.find(word, end)) < 0:
            return _text(tokens, "")
        offsets.append((start, end := start + len(word)))
    return stated, offsets


def _column(layout: FileLayout, field: str, default: int) -> int:
    """Return the field's column, counted from 1. The last column is 0."""
    return next((int(name) for name in layout.named.get(field, []) if name.isdecimal()), default)


def _width_error(found: int, width: int, needed: int) -> str | None:
    if found == width >= needed:
        return None
    return (
        f"found {found} columns instead of {max(width, needed)}. Each line of CoNLL has a word and its tags, "
        "with tabs between them if a word holds a space"
    )
