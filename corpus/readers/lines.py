"""Text that is no table: a text on each line, fastText's labelled lines, or a news story."""

import re
from collections.abc import Iterator

from ...core.errors import UserError, how_to_name
from .layout import Layout
from .record import Broken, Rows, record_from
from .repairs import habits_of
from .source import Source, with_plain_breaks
from .tables import SAMPLED_ROWS, is_table

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)(?: ?,(?=\s))?")
_ID_OR_ADDRESS = re.compile(r"""["']?(\d{9,20}|https?://\S+/status(es)?/\d+\S*)["']?""")


def refuse_bare_ids(source: Source) -> None:
    """They would pass for texts."""
    lines = [line.strip() for line in source.head[:200] if line.strip() and not line.startswith("# ")]
    if len(lines) < 2:
        return
    if all(map(_ID_OR_ADDRESS.fullmatch, lines[1:])) and " " not in lines[0] and not re.match(r"(?i)text", lines[0]):
        raise UserError(f"{source.path} has ids and no texts. Fetch the tweets first, or join them to these ids.")


def read_plain_text(source: Source, layout: Layout) -> Rows:
    first = next((line.strip() for line in source.head if line.strip()), None)
    if first and is_table(source):
        raise UserError(
            f"{source.path}: no column of text was found; the file starts with {first[:80]!r}. Head that column "
            f"text, or give its name or number with {how_to_name('text')}."
        )
    source.habits = habits_of([line.strip() for line in source.head[:SAMPLED_ROWS]])
    return (row if isinstance(row, Broken) else record_from(row[0], {"text": row[1]}, source) for row in _lines(source))


def read_fasttext(source: Source, layout: Layout) -> Rows:
    for row in _lines(source):
        if isinstance(row, Broken):
            yield row
            continue
        values = {"text": FASTTEXT_LABEL.sub("", row[1]), "label": list(dict.fromkeys(FASTTEXT_LABEL.findall(row[1])))}
        yield record_from(row[0], {field: value for field, value in values.items() if layout.wants(field)}, source)


def read_story(source: Source, layout: Layout) -> Rows:
    """A CNN or Daily Mail article, followed by its highlights."""
    article, *highlights = re.split(r"^@highlight[ \t]*$", source.text(), flags=re.MULTILINE)
    summary = [highlight.strip() for highlight in highlights]
    yield record_from(1, {"id": source.path.name.partition(".story")[0], "text": article, "summary": summary}, source)


def _lines(source: Source) -> Iterator[tuple[int, str] | Broken]:
    for number, line in enumerate(source.lines(), 1):
        if reason := source.undecodable(line):
            yield Broken(number, reason)
        elif line.strip():
            yield number, with_plain_breaks(line)
