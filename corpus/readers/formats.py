"""Recognising a file's format from its content."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from ...core.errors import UserError
from ...tasks import TAGGING
from .archives import is_workbook
from .conll import is_conll, read_conll
from .grid import Grid
from .layout import Layout
from .lines import FASTTEXT_LABEL, read_fasttext, read_plain_text, read_story, refuse_bare_ids
from .objects.json_files import ASSIGNMENT, JsonLine, read_json, read_json_lines
from .objects.parquet import read_parquet
from .record import Broken, Record
from .source import Source
from .tables import delimited_grid
from .tass_xml import read_tass_xml
from .workbooks import sheet_grid

Entry = Record | Broken | JsonLine
Format = Literal["workbook", "parquet", "story", "xml", "json", "json lines", "fasttext", "conll", "text"]

_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as xlsx or CSV",
    b"%PDF": "a PDF file. Save its texts as CSV",
    b"Rar!\x1a": "a RAR archive. Unpack it",
    b"7z\xbc\xaf": "a 7-Zip archive. Unpack it",
    b"version https://git-lfs": "only a Git LFS pointer. Fetch the file with `git lfs pull`",
}
_UNREAD_TEXT = {
    r"(?is)(<\?xml[^>]*>\s*)?<(!--|!doctype html|(html|head|body|table|meta|style|div)[\s>])(?!.*<tweets\b)": "HTML, "
    "with no column of text. If it holds a table, open it in a spreadsheet and save it as xlsx or CSV",
    r"\{\\rtf": "an RTF document, with no column of text. Save it as plain text",
    r"(?im)(%.*\s+)*+@relation ": "Weka's ARFF, with no column of text. Save it as CSV",
}
_CONTROL = re.compile("[\0-\x08\x0e-\x19]")


def entries_of(source: Source, layout: Layout) -> Iterator[Entry]:
    with grid_of(source, layout) as grid:
        yield from grid.rows() if grid else _READERS[_format(source)](source, layout)


@contextmanager
def grid_of(source: Source, layout: Layout) -> Iterator[Grid | None]:
    """None, with the source still unread, unless it is a table."""
    if (found := _format(source)) == "workbook":
        with sheet_grid(source, layout) as grid:
            yield grid
    else:
        yield delimited_grid(source, layout) if found == "text" else None


def _format(source: Source) -> Format:
    if is_workbook(source):
        return "workbook"
    if source.sample.startswith(b"PAR1") and b"\0" in source.sample:
        return "parquet"
    for magic, what in _UNREAD.items():
        if source.sample.startswith(magic):
            raise UserError(f"{source.path} is {what}.")
    start = source.start.lstrip()[:4096]
    if len(_CONTROL.findall(start)) > max(2, len(start) / 50):
        raise UserError(f"{source.path} is not text, nor any other format that is read. Leave it out.")
    for opening, what in _UNREAD_TEXT.items():
        if re.match(opening, start):
            raise UserError(f"{source.path} is {what}.")
    if re.match(r"<\?xml|<!DOCTYPE|<tweets\b", start):
        return "xml"
    if ASSIGNMENT.match(start) or re.match(r'\[\s*[{\]]|\[{9}|\{[ \t]*[\r\n]|\[\s*"(\\.|[^"\\])*+",\s*"', start):
        return "json"
    if re.match(r'\{\s*["}]', start):
        return "json" if _spans_lines(source) else "json lines"
    # A dump may start in the middle of a line, or with a collector's message.
    if ".jsonl" in source.suffixes or _most_lines(source, lambda line: line.startswith('{"')):
        return "json lines"
    if ".json" in source.suffixes and re.search(r"^[\[{]", start, re.MULTILINE):
        return "json"
    if ".story" in source.suffixes or "@highlight\n" in source.head:
        return "story"
    if _most_lines(source, FASTTEXT_LABEL.search):
        return "fasttext"
    refuse_bare_ids(source)
    tagging = source.layout.task == TAGGING
    if is_conll(source, expected=tagging and source.layout.wants("label")):
        if not tagging:
            raise UserError(
                f"{source.path} is CoNLL: a word and its tags on each line. For that, set task: tagging "
                "(on a command, --task tagging or a model that tags)."
            )
        return "conll"
    return "text"


def _spans_lines(source: Source) -> bool:
    start = source.start.lstrip()
    try:
        return "\n" in start[: json.JSONDecoder().raw_decode(start)[1]]
    except (ValueError, RecursionError):
        return False


def _most_lines(source: Source, test: Callable[[str], object]) -> bool:
    lines = [line for line in source.head[:20] if line.strip()]
    return 2 * sum(bool(test(line)) for line in lines) >= len(lines) > 0


_READERS: dict[Format, Callable[[Source, Layout], Iterable[Entry]]] = {
    "parquet": read_parquet,
    "story": read_story,
    "xml": read_tass_xml,
    "json": read_json,
    "json lines": read_json_lines,
    "fasttext": read_fasttext,
    "conll": read_conll,
    "text": read_plain_text,
}
