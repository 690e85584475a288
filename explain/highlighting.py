"""Turns the JSON of an explanation into highlighted spans, for the terminal and the report. It needs no torch."""

from collections.abc import Iterator
from typing import Any, NamedTuple


class Highlight(NamedTuple):
    text: str
    share: float = 0.0
    strength: float = 0.0  # from -1 to 1, relative to the text's most relevant word


def attribution_methods(explained: dict[str, Any]) -> list[str]:
    return [key for key in explained["words"][0] if key not in ("word", "start", "end")]


def highlights(explained: dict[str, Any], method: str) -> Iterator[Highlight]:
    """Yield the words and the gaps between them, which together spell the text."""
    text, done = explained["text"], 0
    largest = max(abs(word[method]) for word in explained["words"]) or 1
    for word in explained["words"]:
        yield Highlight(text[done : word["start"]])
        yield Highlight(word["word"], word[method], word[method] / largest)
        done = word["end"]
    yield Highlight(text[done:])
