"""Reads the spans that annotation tools export, and finds how their offsets count the characters of the text."""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from ...core.errors import UserError
from ...scoring.entities import OUTSIDE
from ..readers.heuristics.repairs import fix_surrogates
from ..readers.record import Record

Counting = Callable[[str], Iterable[int]]  # gives the number of units in each character of a text

_LABEL_KEYS = ("label", "labels", "entity", "entity_group", "type", "tag")
_QUOTE_KEYS = ("text", "word", "quote")


class Span(NamedTuple):
    start: int
    end: int
    label: str
    quote: str  # The text that the tool says the span covers, if it says so.
    place: str


def code_points(text: str) -> Iterable[int]:
    return [1] * len(text)


def utf16_units(text: str) -> Iterable[int]:
    """Count as JavaScript does, in which most emoji take two units."""
    return [1 + (character > "\uffff") for character in text]


def _utf8_bytes(text: str) -> Iterable[int]:
    return [len(character.encode()) for character in text]


def _with_line_ends(counting: Counting, units: int) -> Counting:
    """Return a counting for a text whose line ends were converted after it was annotated."""
    widths = {"\r": 0, "\n": units}
    return lambda text: [widths.get(character, own) for character, own in zip(text, counting(text), strict=True)]


# Only a span's own text can justify one of the rarer ways.
USUAL_COUNTINGS = (code_points, utf16_units)
RARE_COUNTINGS = (*(_with_line_ends(each, units) for units in (1, 2) for each in USUAL_COUNTINGS), _utf8_bytes)


def read_span(record: Record, raw: Any) -> list[Span]:
    """Return a span for each label of an object, or the one of a list `[start, end, label]`."""
    try:
        if isinstance(raw, dict):
            start, end = (raw.get(key, raw.get(f"{key}_offset")) for key in ("start", "end"))
            labels = next(raw[key] for key in _LABEL_KEYS if key in raw)
            quote, place = next((raw[key] for key in _QUOTE_KEYS if key in raw), ""), raw.get("at")
        else:
            start, end, labels, quote, place = (*raw, "", None) if len(raw) == 3 else (*raw, None)
        quote, place = quote if isinstance(quote, str) else "", str(place or record.place)
        names = labels if isinstance(labels, list) and labels else [labels]
        return [Span(int(start), int(end), _name(name), quote, place) for name in names]  # pyright: ignore[reportArgumentType]
    except (StopIteration, TypeError, ValueError, OverflowError):
        raise UserError(f"{record.place}: a span needs a start, an end and a label.") from None


def _name(label: Any) -> str:
    return unicodedata.normalize("NFC", fix_surrogates(str(label).strip())) if isinstance(label, str | int) else ""


def best_counting(texts: Iterable[tuple[str, Sequence[Span]]]) -> Counting:
    """Return the usual counting under which the most spans of a file cover their own text, or else whole words."""
    telling = [(text, spans) for text, spans in texts if spans and max(text) > "\uffff"]

    def aligned(counting: Counting) -> int:
        return sum(_is_aligned(span, text) for text, spans in telling for span in _converted(spans, text, counting))

    return max(USUAL_COUNTINGS, key=aligned)


def in_code_points(spans: Sequence[Span], text: str, counting: Counting) -> list[Span]:
    """Return the distinct spans in order, with Python's offsets. `counting` is that of their file."""
    result = {}
    for given, span in zip(spans, _converted(spans, text, counting), strict=True):
        if not _is_aligned(span, text):
            others = (*USUAL_COUNTINGS, *(RARE_COUNTINGS if span.quote else ()))
            readings = (_converted([given], text, each)[0] for each in others)
            fitting = next((each for each in readings if _is_aligned(each, text)), None)
            if fitting and span.quote:
                span = fitting
            elif fitting and (_problem(span, text) or _cuts_a_word(span, text)):
                raise _refusal(given, "counts an emoji differently from the other spans of its file")
        if problem := _problem(span, text):
            raise _refusal(given, problem)
        result[span.start, span.end, span.label] = span
    return sorted(result.values())


def _refusal(span: Span, problem: str) -> UserError:
    return UserError(f"{span.place}: the span {span.start} to {span.end} {problem}. Correct it, or remove it.")


def _converted(spans: Sequence[Span], text: str, counting: Counting) -> Sequence[Span]:
    """Return the spans with their offsets in code points. An offset inside a character, or past the end, becomes -1."""
    if counting is code_points:
        return spans
    starts = list(accumulate(counting(text), initial=0))

    def index(offset: int) -> int:
        found = bisect_left(starts, offset)
        return found if starts[found : found + 1] == [offset] else -1

    return [span._replace(start=index(span.start), end=index(span.end)) for span in spans]


def _problem(span: Span, text: str) -> str | None:
    covered = text[span.start : span.end]
    if span.label in ("", OUTSIDE):
        return "has no type of entity"
    if min(span.start, span.end) < 0 or span.end > len(text):
        return "lies outside the text"
    if not covered.strip():
        return "covers no word"
    if span.quote and _comparable(span.quote) != _comparable(covered):
        return f"covers {covered[:40]!r}, though its own text is {span.quote[:40]!r}"
    return None


def _is_aligned(span: Span, text: str) -> bool:
    """Return whether a span covers the text that it quotes or, if it has no quote, whole words."""
    if _problem(span, text):
        return False
    covered = text[span.start : span.end]
    return bool(span.quote) or (covered == covered.strip() and not _cuts_a_word(span, text))


def _cuts_a_word(span: Span, text: str) -> bool:
    return any(0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum() for edge in (span.start, span.end))


def _comparable(text: str) -> str:
    """Drop case and whitespace, including the backslash and `n` that Label Studio writes for a line break."""
    return "".join(text.replace("\\n", " ").casefold().split())
