"""A text cut into stretches, each with the strength at which to shade it."""

from collections.abc import Iterator
from typing import Any, NamedTuple


class Stretch(NamedTuple):
    text: str
    share: float = 0.0
    strength: float = 0.0  # from -1 to 1, against the text's most relevant word


def methods_of(explained: dict[str, Any]) -> list[str]:
    return [key for key in explained["words"][0] if key not in ("word", "start", "end")]


def stretches(explained: dict[str, Any], method: str) -> Iterator[Stretch]:
    """From the JSON of an explanation. Together they spell its text."""
    text, done = explained["text"], 0
    largest = max(abs(word[method]) for word in explained["words"]) or 1
    for word in explained["words"]:
        yield Stretch(text[done : word["start"]])
        yield Stretch(word["word"], word[method], word[method] / largest)
        done = word["end"]
    yield Stretch(text[done:])
