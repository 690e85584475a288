"""One document to a file, with the file's name as its id, and BRAT's annotations of it in a file beside it."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from ...core.errors import UserError
from .fields import builder_for
from .record import Rows
from .source import Source

TEXT_SUFFIXES = (".txt", ".md")
_BRAT_SETTINGS = ("annotation.conf", "visual.conf", "tools.conf", "kb_shortcuts.conf")
_ENTITY = re.compile(r"T\w+\s+(?P<label>\S+) (?P<offsets>\d+ \d+(?:;\d+ \d+)*)(?:\s(?P<quote>.*))?")
_OTHER_ANNOTATION = re.compile(r"[RAEMN#*]\w*\s")  # a relation, an attribute, an event, a normalisation or a note


def is_document(source: Source) -> bool:
    path, layout = source.path, source.layout
    if path.suffix.lower() not in TEXT_SUFFIXES:
        return False
    has_gold = path.stem in layout.gold_ids or path.name in layout.gold_ids
    return bool(layout.documents) or has_gold or _has_sibling(source, ".ann")


def read_document(source: Source) -> Rows:
    values: dict[str, Any] = {"id": source.path.stem, "text": source.text()}
    if source.layout.reads_tags and source.layout.wants("label"):
        for annotations in source.sibling(f"{source.path.stem}.ann"):
            values["label"] = list(_spans(annotations, values["text"]))
    yield builder_for(source, *values, plain_newlines=True)(1, values)


def is_brat_companion(source: Source) -> bool:
    return source.path.suffix == ".ann" or source.path.name in _BRAT_SETTINGS


def skip_brat_companion(source: Source) -> Rows:
    """Yield nothing, because annotations are read with their text."""
    if source.path.suffix == ".ann" and not _has_sibling(source, ".txt"):
        raise UserError(
            f"{source.path} holds BRAT's annotations, and needs {source.path.stem}.txt beside it in a folder or a zip."
        )
    return ()


def annotations_of(file: Path) -> list[Path]:
    """Return the file of BRAT's annotations that is read with this one, if there is any."""
    return [file.with_suffix(".ann")] if file.suffix == ".txt" and file.with_suffix(".ann").is_file() else []


def require_annotated_texts(files: Collection[Path]) -> None:
    """Refuse annotations that were named without their text, since they would give no record."""
    texts = {file.with_suffix("") for file in files if file.suffix == ".txt"}
    if alone := next((file for file in files if file.suffix == ".ann" and file.with_suffix("") not in texts), None):
        raise UserError(f"{alone} holds BRAT's annotations of {alone.stem}.txt. Name that file, or their folder.")


def _has_sibling(source: Source, suffix: str) -> bool:
    return any(True for _ in source.sibling(source.path.stem + suffix))


def _spans(annotations: Source, text: str) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(annotations.text().split("\n"), 1):
        if not line.strip() or _OTHER_ANNOTATION.match(line):
            continue
        if not (entity := _ENTITY.fullmatch(line.strip())):
            raise annotations.refusal(number, "it is not BRAT's. An entity is written as `T1<tab>PER 0 3<tab>Ana`")
        offsets = [int(offset[:20]) for offset in re.findall(r"\d+", entity["offsets"])]
        # BRAT itself splits an entity at a line break.
        if any(text[end:start].strip() for end, start in list(pairwise(offsets))[1::2]):
            raise annotations.refusal(number, "the entity skips some words. Make each of its parts an entity")
        place = f"{annotations.path}, line {number}"
        yield {"start": offsets[0], "end": offsets[-1], "label": entity["label"], "text": entity["quote"], "at": place}
