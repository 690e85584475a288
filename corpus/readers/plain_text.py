"""Text that is not a table: a text on each line, fastText's labelled lines, or a CNN/DailyMail story."""

import re
from collections.abc import Callable
from typing import Any

from .fields import builder_for
from .heuristics.repairs import SAMPLE_TEXTS, infer_repairs
from .record import BrokenLine, Rows
from .source import Source, normalize_newlines

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)(?: ?,(?=\s))?")
_TWEET_ID_OR_URL = re.compile(r"""["']?(\d{9,20}|https?://\S+/status(es)?/\d+\S*)["']?""")


def is_id_list(source: Source) -> bool:
    """Return whether the file only lists tweets' ids or URLs, which would otherwise pass for texts."""
    lines = [line.strip() for line in source.head[:200] if line.strip() and not line.startswith("# ")]
    if len(lines) < 2 or " " in lines[0] or lines[0].lower().startswith("text"):
        return False
    return all(map(_TWEET_ID_OR_URL.fullmatch, lines[1:]))


def read_plain_text(source: Source) -> Rows:
    source.repairs = infer_repairs([line.strip() for line in source.head[:SAMPLE_TEXTS]])
    return _read_lines(source, lambda line: {"text": line}, "text")


def is_fasttext(source: Source) -> bool:
    return source.most_lines_match(_FASTTEXT_LABEL)


def read_fasttext(source: Source) -> Rows:
    def values(line: str) -> dict[str, Any]:
        return {"text": _FASTTEXT_LABEL.sub("", line), "label": list(dict.fromkeys(_FASTTEXT_LABEL.findall(line)))}

    return _read_lines(source, values, "text", "label")


def is_story(source: Source) -> bool:
    return ".story" in source.suffixes or "@highlight\n" in source.head


def read_story(source: Source) -> Rows:
    """Read one article, with the highlights that follow it as its summary."""
    article, *highlights = re.split(r"^@highlight[ \t]*$", normalize_newlines(source.text()), flags=re.MULTILINE)
    values = {"id": source.path.name.partition(".story")[0], "text": article, "summary": [*map(str.strip, highlights)]}
    yield builder_for(source, *values)(1, values)


def _read_lines(source: Source, values: Callable[[str], dict[str, Any]], *fields: str) -> Rows:
    build = builder_for(source, *fields)
    for number, line in enumerate(source.lines(), 1):
        if reason := source.decoding_error(line):
            yield BrokenLine(number, reason)
        elif line.strip():
            yield build(number, values(normalize_newlines(line)))
