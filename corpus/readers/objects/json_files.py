"""JSON lines, JSON, and the JavaScript files of a personal Twitter archive."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, count
from typing import Any

import orjson

from ....core.errors import UserError
from .. import limits
from ..record import BrokenLine, Record, Row, Rows
from ..source import Source, as_text
from .reader import ObjectReader
from .twitter import LongPosts

_ASSIGNMENT = re.compile(r"\s*(window\.YTD\.(?P<topic>\w+)\.part\d+|Grailbird\.data\.\w+)\s*=")
_LIST_OR_INDENTED_OBJECT = re.compile(r'\[\s*[{\]]|\[{9}|\{[ \t]*[\r\n]|\[\s*"(\\.|[^"\\])*+",\s*"')
_OBJECT, _COMPACT_OBJECT = re.compile(r'\{\s*["}]'), re.compile(r'^\{"')
_BETWEEN_VALUES = re.compile(r"[\s,;]*")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')


@dataclass(slots=True)
class JsonLines(Row):
    """Some lines that have not been parsed yet, so that a worker can quickly skip those of other workers."""

    contents: Sequence[str | bytes]
    objects: ObjectReader
    notices: int = 0  # the lines that held no record, once they are parsed

    def parse(self) -> list[Record | BrokenLine]:
        items = list(map(_parse_strictly, self.contents))
        parsed: list[Record | BrokenLine] = [*(self.objects.plain_records(self.line, items) or [])]
        for number, item, content in zip(count(self.line), [] if parsed else items, self.contents):
            rows = None if item is None else self.objects.rows(number, item)
            if rows is None or (len(rows) == 1 and type(rows[0]) is BrokenLine):
                if not (line := as_text(content)).strip():
                    continue
                rows = self._parse_leniently(number, line)
            self.notices += not rows
            parsed += rows
        return parsed

    def _parse_leniently(self, number: int, line: str) -> list[Record | BrokenLine]:
        """Unlike orjson, Python's parser accepts NaN and lone surrogates, and rounds no id beyond 64 bits."""
        if reason := self.objects.source.decoding_error(line) or (_is_too_deep(line) and limits.TOO_DEEP):
            return [BrokenLine(number, reason)]
        try:
            item = json.loads(line)
        except ValueError as error:
            return [BrokenLine(number, f"not valid JSON ({getattr(error, 'msg', error)})")]
        return self.objects.rows(number, item)


def _parse_strictly(content: str | bytes) -> Any:
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        return None


def is_json(source: Source) -> bool:
    if _ASSIGNMENT.match(source.opening) or _LIST_OR_INDENTED_OBJECT.match(source.opening):
        return True
    if _OBJECT.match(source.opening):
        return _first_value_spans_lines(source.start.lstrip())
    has_value = re.search(r"^[\[{]", source.opening, re.MULTILINE)
    return ".json" in source.suffixes and bool(has_value) and not is_json_lines(source)


def is_json_lines(source: Source) -> bool:
    # A dump may start in the middle of a line, or with a collector's message.
    return (
        bool(_OBJECT.match(source.opening)) or ".jsonl" in source.suffixes or source.most_lines_match(_COMPACT_OBJECT)
    )


def _first_value_spans_lines(text: str) -> bool:
    try:
        return "\n" in text[: json.JSONDecoder().raw_decode(text)[1]]
    except (ValueError, RecursionError):
        return False


def read_json_lines(source: Source) -> Rows:
    return chain.from_iterable(map(JsonLines.parse, unparsed_lines(source)))


def unparsed_lines(source: Source) -> Iterator[JsonLines]:
    objects = ObjectReader(source)
    return (JsonLines(number, lines, objects) for number, lines in source.line_batches())


def read_json(source: Source) -> Rows:
    assignment = _ASSIGNMENT.match(source.start)
    if assignment and assignment["topic"] not in (None, "tweet", "tweets", "deleted_tweets", "community_tweet"):
        raise UserError(f"{source.path} holds an archive's {assignment['topic']}, not tweets. Name its data/tweets.js.")
    objects = ObjectReader(source)
    notes = assignment and LongPosts(_notes(source))
    for line, item in _values(source):
        if notes:
            notes.complete(item)
        yield from objects.rows(line, {"text": item} if isinstance(item, str) else item)


def _notes(source: Source) -> Iterator[Any]:
    """Yield the entries of the files in which a personal archive keeps its long posts."""
    for part in count():
        files = source.sibling(f"note-tweet-part{part}.js" if part else "note-tweet.js")
        if not (entries := [item for file in files for _, item in _values(file)]):
            return
        yield from entries


def _values(source: Source) -> Iterator[tuple[int, Any]]:
    """Stream each top-level value with its line number, or each item if that value is a list.

    ijson would refuse NaN, turn a lone surrogate into another character, and give no line number for an error.
    """
    chunks, decoder = source.chunks(), json.JSONDecoder()
    text, counted, line, in_list = next(chunks, ""), 0, 1, False
    position = assignment.end() if (assignment := _ASSIGNMENT.match(text)) else 0
    while True:
        position = _BETWEEN_VALUES.match(text, position).end()  # pyright: ignore[reportOptionalMemberAccess]
        line, counted = line + text.count("\n", counted, position), position
        if text.startswith("]" if in_list else "[", position):
            position, in_list = position + 1, not in_list
            continue
        try:
            item, end = decoder.raw_decode(text, position)
        except RecursionError:
            raise source.refusal(line, limits.TOO_DEEP) from None
        except ValueError as error:
            # The value may only be cut short by the end of the chunk.
            more = next(chunks, "")
            if more and len(text) - position <= limits.RECORD_SIZE:
                text, position, counted = text[position:] + more, 0, 0
                continue
            if position == len(text) and not in_list:
                return
            stop, cause = getattr(error, "pos", position), getattr(error, "msg", str(error))
            if more and (cause.startswith("Unterminated") or len(text) - stop < 10):
                raise source.refusal(line, f"{limits.TOO_LONG}. Save it as a list, or as JSON lines") from None
            cause = "the file ends inside a list" if position == len(text) else cause
            raise source.refusal(line + text.count("\n", position, stop), f"not valid JSON ({cause})") from None
        if reason := source.decoding_error(text[position:end]):
            raise source.refusal(line, reason)
        yield line, item
        position = end


def _is_too_deep(text: str) -> bool:
    brackets = re.findall(r"[][{}]", _STRING.sub("", text))
    return any(depth > limits.NESTING for depth in accumulate(1 if each in "[{" else -1 for each in brackets))
