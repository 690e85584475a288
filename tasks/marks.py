"""The stretches of a text that an annotator marked, however the labelling tool counted its characters."""

from itertools import accumulate
from typing import Any, NamedTuple

from ..core.errors import UserError
from .task import Labelled


class Mark(NamedTuple):
    start: int
    end: int
    kind: str
    quoted: str = ""  # the words that it claims to cover


def marks_in(record: Labelled, given: list[Any]) -> list[tuple[int, int, str]]:
    """In order, and counted as Python counts. JavaScript counts most emoji twice, which shows in where marks land."""
    text, marks = record.text or "", [_parsed(record, each) for each in given]
    if not all(_fits(mark, text) for mark in marks):
        units = accumulate((1 + (ord(character) > 0xFFFF) for character in text), initial=0)
        places = {unit: place for place, unit in enumerate(units)}
        moved = [mark._replace(start=places.get(mark.start, -1), end=places.get(mark.end, -1)) for mark in marks]
        marks = moved if all(_fits(mark, text) for mark in moved) else marks
    for mark in marks:
        if fault := _fault(mark, text):
            raise UserError(f"{record.place}: the span {mark.start} to {mark.end} {fault}. Correct it, or remove it.")
    return sorted({(mark.start, mark.end, mark.kind) for mark in marks})


def _parsed(record: Labelled, mark: Any) -> Mark:
    try:
        quoted = ""
        if isinstance(mark, dict):
            edges = (mark.get(edge, mark.get(f"{edge}_offset")) for edge in ("start", "end"))
            mark, quoted = [*edges, mark.get("label") or mark["labels"][0]], mark.get("text")
        start, end, kind = mark
        return Mark(int(start), int(end), str(kind or ""), quoted if isinstance(quoted, str) else "")
    except (LookupError, TypeError, ValueError):
        raise UserError(f"{record.place}: a span needs a start, an end and a label.") from None


def _fault(mark: Mark, text: str) -> str | None:
    covered = text[mark.start : mark.end]
    if mark.kind in ("", "O"):
        return "has no type of entity"
    if min(mark.start, mark.end) < 0 or mark.end > len(text):
        return "lies outside the text"
    if not covered.strip():
        return "covers no word"
    if mark.quoted and _letters(mark.quoted) != _letters(covered):
        return f"covers {covered[:40]!r}, though its own text is {mark.quoted[:40]!r}"
    return None


def _fits(mark: Mark, text: str) -> bool:
    """Whether it covers the words that it quotes or, if it quotes none, whole words."""
    if _fault(mark, text):
        return False
    covered = text[mark.start : mark.end]
    cuts_a_word = any(0 < at < len(text) and text[at - 1 : at + 1].isalnum() for at in (mark.start, mark.end))
    return bool(mark.quoted) or (covered == covered.strip() and not cuts_a_word)


def _letters(words: str) -> str:
    """Label Studio writes a span's line break as two characters."""
    return "".join(words.replace("\\n", " ").casefold().split())
