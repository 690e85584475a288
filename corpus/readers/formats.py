"""The table of file formats. To add a format, write a module with a `detect` and a `read` function, and add a row."""

import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, NoReturn

from ...core.errors import UserError
from . import conll, delimited, documents, plain_text, tass_xml, workbooks
from .archives import is_workbook
from .grid import Grid
from .heuristics.dialect import looks_delimited
from .objects import json_files, parquet
from .record import BrokenLine, Record, Rows
from .source import Source

Entry = Record | BrokenLine | json_files.JsonLines
Detector = Callable[[Source], bool]

_CONTROL_CHARACTER = re.compile("[\0-\x08\x0e-\x19]")
_HTML = r"(?is)(<\?xml[^>]*>\s*)?<(!--|!doctype html|(html|head|body|table|meta|style|div)[\s>])(?!.*<tweets\b)"


class Format(NamedTuple):
    detect: Detector  # may look at the source's sample, but must not read on
    read: Callable[[Source], Rows]
    # A table can also be opened as rows of cells, so that `predict` can write a copy of it.
    open_grid: Callable[[Source], AbstractContextManager[Grid | None]] = lambda source: nullcontext()
    # Lines can also be left unparsed, so that a worker quickly skips those of other workers.
    read_lazily: Callable[[Source], Iterable[Entry]] | None = None


def _tabular(detect: Detector, open_grid: Callable[[Source], AbstractContextManager[Grid]]) -> Format:
    def read(source: Source) -> Rows:
        with open_grid(source) as grid:
            yield from grid.rows()

    return Format(detect, read, open_grid)


def _unsupported(detect: Detector, problem: str) -> Format:
    """Return a row for files that are recognised only so that the error can say what to do with them."""

    def refuse(source: Source) -> NoReturn:
        raise UserError(f"{source.path} {problem}.")

    return Format(detect, refuse)


def _magic(prefix: bytes) -> Detector:
    return lambda source: source.sample.startswith(prefix)


def _opens_with(pattern: str) -> Detector:
    return lambda source: bool(re.match(pattern, source.opening))


def _is_binary(source: Source) -> bool:
    return len(_CONTROL_CHARACTER.findall(source.opening)) > max(2, len(source.opening) / 50)


DOCUMENT = Format(documents.is_document, documents.read_document)
PLAIN_TEXT = Format(lambda source: True, plain_text.read_plain_text)
# The first row that matches wins, so formats with a signature come before those that are known by their lines.
FORMATS = (
    _tabular(is_workbook, workbooks.open_sheet),
    Format(parquet.is_parquet, parquet.read_parquet),
    _unsupported(_magic(b"\xd0\xcf\x11\xe0"), "is an old or password-protected Excel file. Save it as xlsx or CSV"),
    _unsupported(_magic(b"%PDF"), "is a PDF file. Save its texts as CSV"),
    _unsupported(_magic(b"Rar!\x1a"), "is a RAR archive. Unpack it"),
    _unsupported(_magic(b"7z\xbc\xaf"), "is a 7-Zip archive. Unpack it"),
    _unsupported(_magic(b"version https://git-lfs"), "is only a Git LFS pointer. Fetch the file with `git lfs pull`"),
    _unsupported(_is_binary, "is not text, nor any other supported format. Leave it out"),
    Format(documents.is_brat_companion, documents.skip_brat_companion),
    DOCUMENT,
    _unsupported(
        _opens_with(_HTML),
        "is HTML, with no column of text. If it holds a table, open it in a spreadsheet and save it as xlsx or CSV",
    ),
    _unsupported(_opens_with(r"\{\\rtf"), "is an RTF document, with no column of text. Save it as plain text"),
    _unsupported(_opens_with(r"(?im)(%.*\s+)*+@relation "), "is Weka's ARFF, with no column of text. Save it as CSV"),
    Format(_opens_with(r"<\?xml|<!DOCTYPE|<tweets\b"), tass_xml.read_tass_xml),
    Format(json_files.is_json, json_files.read_json),
    Format(json_files.is_json_lines, json_files.read_json_lines, read_lazily=json_files.unparsed_lines),
    Format(plain_text.is_story, plain_text.read_story),
    Format(plain_text.is_fasttext, plain_text.read_fasttext),
    _unsupported(plain_text.is_id_list, "has ids and no texts. Fetch the tweets first, or join them to these ids"),
    Format(conll.is_conll, conll.read_conll),
    _tabular(delimited.is_delimited, delimited.open_delimited),
    Format(looks_delimited, delimited.refuse_without_text),
    PLAIN_TEXT,
)


def detect_format(source: Source) -> Format:
    return next(row for row in FORMATS if row.detect(source))


def open_grid(source: Source) -> AbstractContextManager[Grid | None]:
    """Open a table as rows of cells. For any other format, give None and leave the source unread."""
    return detect_format(source).open_grid(source)
