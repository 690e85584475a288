"""Parses and validates tagging data, which has either a tag for each word or spans with character offsets."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from ...core.errors import UserError
from ...scoring.entities import OUTSIDE, are_entity_tags, entities_in, to_iob2
from ...tasks.tagging import Tagging, Word
from ...tasks.task import Task
from ...tasks.words import UNIT, Offsets, whitespace_words
from ..readers.record import Record, Votes, has_spans
from .checks import MAX_CLASSES, RecordsBySplit, require_known_labels

TaggedWords = list[tuple[Offsets, str]]


class Annotation(NamedTuple):
    """A span as an annotation tool exports it."""

    start: int
    end: int
    label: str
    quote: str = ""  # The text that the tool says the span covers.


def parse(records: Sequence[Record], model: Task | None) -> None:
    """Parse a list of words for each text, with entity tags converted to IOB2."""
    parsed = [(record, _tagged_words(record)) for record in records if record.label not in (None, "") and record.text]
    all_tags = (tag for _, words in parsed for _, tag in words)
    by_word = model.by_word if isinstance(model, Tagging) else not are_entity_tags(all_tags)
    for record in records:
        record.label = None
    for record, words in parsed:
        tags = [tag for _, tag in words]
        if not by_word:
            tags = to_iob2(entities_in(tags), len(tags))
        record.label = [Word(start=start, end=end, tag=tag) for ((start, end), _), tag in zip(words, tags, strict=True)]


def validate(splits: RecordsBySplit) -> None:
    task = Tagging.from_references([record.label for record in splits["train"]])
    if not 1 < len(task.labels) <= MAX_CLASSES:
        raise UserError(
            f"{splits['train'][0].file} has {len(task.labels):,} different tags, but a tagger needs from 2 to "
            f"{MAX_CLASSES:,}. Name the column of tags by its number under columns, or for whole texts set "
            "task: single-label."
        )
    require_known_labels(task, (record for records in splits.values() for record in records), "train's")


def _tagged_words(record: Record) -> TaggedWords:
    raw = record.label
    if isinstance(raw, Votes):  # Label Studio lists each span as a separate result.
        raw = [span for vote in raw for span in (vote if isinstance(vote, list) else [vote])]
    if raw == [] or has_spans(raw):
        return _words_from_spans(record, raw)
    tags, offsets = raw.split() if isinstance(raw, str) else list(raw), whitespace_words(record.text or "")
    if len(tags) != len(offsets) or not all(tag and isinstance(tag, str) for tag in tags):
        raise UserError(
            f"{record.place}: the text has {len(offsets)} words, but its label is not a tag for each. Give a CoNLL "
            "file, or for labels of whole texts set task: single-label, task: multi-label or task: regression."
        )
    return list(zip(offsets, tags, strict=True))


def _words_from_spans(record: Record, raw_spans: list[Any]) -> TaggedWords:
    text, words, position = record.text or "", [], 0

    def units(start: int, end: int) -> list[Offsets]:
        return [match.span() for match in UNIT.finditer(text, start, end)]

    for start, end, label in _spans(record, raw_spans):
        if start < position:
            raise UserError(f"{record.place}: the span {start} to {end} overlaps another. Keep one of the two.")
        words += [(offsets, OUTSIDE) for offsets in units(position, start)]
        words += [(offsets, f"{'I' if index else 'B'}-{label}") for index, offsets in enumerate(units(start, end))]
        position = end
    return words + [(offsets, OUTSIDE) for offsets in units(position, len(text))]


def _spans(record: Record, raw_spans: list[Any]) -> list[tuple[int, int, str]]:
    """Return the distinct spans in order, with offsets in code points."""
    text, spans = record.text or "", [_annotation(record, raw) for raw in raw_spans]
    if not all(_is_aligned(span, text) for span in spans):
        # Tools written in JavaScript count UTF-16 code units, of which most emoji take two.
        code_units = accumulate((2 if ord(character) > 0xFFFF else 1 for character in text), initial=0)
        index_of = {unit: index for index, unit in enumerate(code_units)}
        shifted = [span._replace(start=index_of.get(span.start, -1), end=index_of.get(span.end, -1)) for span in spans]
        if all(_is_aligned(span, text) for span in shifted):
            spans = shifted
    for span in spans:
        if problem := _problem(span, text):
            raise UserError(f"{record.place}: the span {span.start} to {span.end} {problem}. Correct it, or remove it.")
    return sorted({(span.start, span.end, span.label) for span in spans})


def _annotation(record: Record, raw: Any) -> Annotation:
    try:
        quote = ""
        if isinstance(raw, dict):
            offsets = (raw.get(key, raw.get(f"{key}_offset")) for key in ("start", "end"))
            raw, quote = [*offsets, raw.get("label") or raw["labels"][0]], raw.get("text")
        start, end, label = raw
        return Annotation(int(start), int(end), str(label or ""), quote if isinstance(quote, str) else "")
    except (LookupError, TypeError, ValueError):
        raise UserError(f"{record.place}: a span needs a start, an end and a label.") from None


def _problem(span: Annotation, text: str) -> str | None:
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


def _is_aligned(span: Annotation, text: str) -> bool:
    """Return whether a span covers the text that it quotes or, if it has no quote, whole words."""
    if _problem(span, text):
        return False
    covered = text[span.start : span.end]
    cuts_a_word = any(0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum() for edge in (span.start, span.end))
    return bool(span.quote) or (covered == covered.strip() and not cuts_a_word)


def _comparable(text: str) -> str:
    """Drop case and whitespace, including the backslash and `n` that Label Studio writes for a line break."""
    return "".join(text.replace("\\n", " ").casefold().split())
