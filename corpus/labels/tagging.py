"""Parses and validates tagging data, which has either a tag for each word or spans with character offsets."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ...core.errors import UserError
from ...scoring.entities import OUTSIDE, are_entity_tags, entities_in, has_prefix, to_iob2
from ...tasks.tagging import Tagging, Word
from ...tasks.task import Task
from ...tasks.words import UNIT, Offsets, whitespace_words
from ..readers.layout import LABEL_NAMES_OPTION
from ..readers.record import Record, Tags, Votes, has_spans, is_span, majority_vote
from .checks import MAX_CLASSES, RecordsBySplit, refuse_blank_total, require_known_labels
from .spans import Span, best_counting, in_code_points, read_span

TaggedWords = list[tuple[Offsets, str]]

UNTYPED = "ENTITY"  # the type of the entities that bare `B` and `I` mark
# The ways to write a position in an entity, such as B-PER, b_PER, PER-B or B. `M` is for the middle.
TAG_SCHEMES = (
    re.compile(r"(?i)(?P<position>[BIESLUM])[-_:](?P<type>.+)"),
    re.compile(r"(?P<type>.+)[-_](?P<position>[BIESLUM])"),
    re.compile(r"(?i)(?P<position>[BIESLUM])(?P<type>)"),
)
_OUTSIDE_SPELLINGS = {OUTSIDE, "o", "0", "_", "-"}


def parse(records: Sequence[Record], model: Task | None) -> None:
    """Parse a list of words for each text, with entity tags converted to IOB2. Annotators vote on each word."""
    by_file = defaultdict(list)
    for record in records:
        if record.label in (None, "") and record.annotator and record.annotated is not False:
            record.label = []  # A tool exports nothing for a text without entities.
        if record.label not in (None, "") and record.text:
            by_file[record.file].append(record)
        else:
            record.label = None
    refuse_blank_total(records)
    parsed = [pair for file_records in by_file.values() for pair in _parse_file(file_records, model)]
    all_tags = (tag for _, votes in parsed for words in votes for _, tag in words)
    by_word = model.by_word if isinstance(model, Tagging) else not are_entity_tags(all_tags)
    for record, votes in parsed:
        labels = [_label([offsets for offsets, _ in words], [tag for _, tag in words], by_word) for words in votes]
        record.label = labels[0]
        if len(labels) > 1:
            combine(record, labels)


def combine(record: Record, votes: list[list[Word]]) -> None:
    """Give each word the tag that most annotators gave it. If they tie on any word, the text has no label."""
    offsets = [(word["start"], word["end"]) for word in max(votes, key=len)]
    record.votes = [_tags_at(offsets, words) for words in votes]
    tags = list(map(majority_vote, zip(*record.votes, strict=True)))
    by_word = not any(has_prefix(tag) for vote in record.votes for tag in vote)
    record.label = None if None in tags else _label(offsets, tags, by_word)


def validate(splits: RecordsBySplit) -> None:
    task = Tagging.from_references([record.label for record in splits["train"]])
    if not 1 < len(task.labels) <= MAX_CLASSES:
        raise UserError(
            f"{splits['train'][0].file} has {len(task.labels):,} different tags, but a tagger needs from 2 to "
            f"{MAX_CLASSES:,}. Name the column of tags by its number under columns, or for whole texts set "
            "task: single-label."
        )
    require_known_labels(task, (record for records in splits.values() for record in records), "train's")


def _label(offsets: list[Offsets], tags: list[str], by_word: bool) -> list[Word]:
    tags = tags if by_word else to_iob2(entities_in(tags), len(tags))
    return [Word(start=start, end=end, tag=tag) for (start, end), tag in zip(offsets, tags, strict=True)]


def _tags_at(offsets: list[Offsets], words: list[Word]) -> list[str]:
    """Return an annotator's tags for another division of the text into words."""
    starts = [word["start"] for word in words]
    found = ((start, words[max(0, bisect_right(starts, start) - 1)]) for start, _ in offsets)
    return [word["tag"] if word["start"] == start else re.sub("^B-", "I-", word["tag"]) for start, word in found]


def _parse_file(records: list[Record], model: Task | None) -> list[tuple[Record, list[TaggedWords]]]:
    """Return each annotator's words for each record. A file has one way to count offsets, and one tag scheme."""
    votes = [(record, _votes(record)) for record in records]
    spans = [(record.text or "", vote) for record, own in votes for vote in own if not isinstance(vote, Tags)]
    counting = best_counting(spans)
    tagged = [(record, vote) for record, own in votes for vote in own if isinstance(vote, Tags)]
    spelling = _standard_spelling({tag for _, tags in tagged for tag in tags})
    for record, tags in tagged:
        numbers = (tag for tag in tags if re.fullmatch(r"-?\d+", spelling.get(tag, tag)))
        if (number := next(numbers, None)) and not (model and number in model.labels):
            raise UserError(
                f"{record.place}: the tag {number} is a number. Give the tags' names, in order from 0, with "
                f"{LABEL_NAMES_OPTION}, as in O,B-PER,I-PER."
            )

    def words(record: Record, vote: Any) -> TaggedWords:
        if isinstance(vote, Tags):
            return [(offsets, spelling.get(tag, tag)) for offsets, tag in zip(vote.offsets, vote, strict=True)]
        return _words_from_spans(record.text or "", in_code_points(vote, record.text or "", counting))

    return [(record, [words(record, vote) for vote in own]) for record, own in votes]


def _votes(record: Record) -> list[Tags | list[Span]]:
    raw = record.label
    if isinstance(raw, Votes) and raw and not any(isinstance(vote, dict) for vote in raw):
        return [_vote(record, vote) for vote in raw]
    return [_vote(record, raw)]


def _vote(record: Record, raw: Any) -> Tags | list[Span]:
    if raw == [] or has_spans(raw) or (isinstance(raw, dict) and is_span(raw)):
        return [span for each in ([raw] if isinstance(raw, dict) else raw) for span in read_span(record, each)]
    tags = raw.split() if isinstance(raw, str) else list(raw or [])
    offsets = getattr(raw, "offsets", None) or whitespace_words(record.text or "")
    if len(tags) != len(offsets) or not all(tag and isinstance(tag, str) for tag in tags):
        raise UserError(
            f"{record.place}: the text has {len(offsets)} words, but its label is not a tag for each. Give a CoNLL "
            "file, or for labels of whole texts set task: single-label, task: multi-label or task: regression."
        )
    return Tags(tags, offsets)


def _standard_spelling(tags: set[str]) -> Mapping[str, str]:
    """Return the usual spelling of each tag, if all of them fit one scheme for entities."""
    inside = tags - _OUTSIDE_SPELLINGS
    for scheme in TAG_SCHEMES:
        matches = [match for tag in inside if (match := scheme.fullmatch(tag))]
        positions = {match["position"].upper() for match in matches}
        if len(matches) == len(inside) and not positions.isdisjoint("BI"):
            return dict.fromkeys(tags - inside, OUTSIDE) | {
                match[0]: f"{match['position'].upper().replace('M', 'I')}-{match['type'] or UNTYPED}"
                for match in matches
            }
    return {}


def _words_from_spans(text: str, spans: list[Span]) -> TaggedWords:
    words, position = [], 0

    def units(start: int, end: int) -> list[Offsets]:
        return [match.span() for match in UNIT.finditer(text, start, end)]

    for start, end, label, _, place in spans:
        if start < position:
            raise UserError(f"{place}: the span {start} to {end} overlaps another. Keep one of the two.")
        words += [(offsets, OUTSIDE) for offsets in units(position, start)]
        words += [(offsets, f"{'I' if index else 'B'}-{label}") for index, offsets in enumerate(units(start, end))]
        position = end
    return words + [(offsets, OUTSIDE) for offsets in units(position, len(text))]
