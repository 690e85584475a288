"""Shows how files are read, with the labels of any task."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ..tasks import TAGGING
from .gold import GoldReader
from .readers import BrokenLine, Record, layout_for
from .readers.layout import FileLayout
from .readers.record import Tags, has_spans
from .streams import Numbering

SHOWN_FIELDS = ("id", "text", "label", "reply_to", "summary")
BATCH_SIZE = 1000  # without a task, the tag scheme is judged by this many records at a time


def preview(
    paths: list[Path], gold: list[Path], layout: FileLayout, limit: int | None, on_broken: Callable[[BrokenLine], None]
) -> Iterator[dict[str, Any]]:
    """Yield the fields of up to `limit` records of each path.

    With a task, each path is read whole, and its labels are those that a dataset would have. Without one, a label is
    shown as the file has it, except that tags and offsets become spans with their text.
    """
    reader = GoldReader(gold, replace(layout, any_task=not layout.task and not gold))
    settled, numbered = layout_for(paths, reader.layout), Numbering(paths)

    def readable(path: Path) -> Iterator[Record]:
        for row in reader.rows(path, settled):
            if isinstance(row, BrokenLine):
                on_broken(row)
            else:
                yield row

    for path in paths:
        records = numbered(path, readable(path))
        parsed = _parsed(list(records), layout.task) if layout.task else _with_spans(islice(records, limit))
        for record in islice(parsed, limit):
            yield {name: value for name in SHOWN_FIELDS if (value := getattr(record, name)) is not None}
    if limit is None or layout.task:
        reader.require_used()


def _with_spans(records: Iterator[Record]) -> Iterable[Record]:
    while batch := list(islice(records, BATCH_SIZE)):
        if tagged := [record for record in batch if isinstance(record.label, Tags) or has_spans(record.label)]:
            _parsed(tagged, TAGGING, merge=False)
        yield from batch


def _parsed(records: list[Record], task: str, merge: bool = True) -> list[Record]:
    from ..tasks.tagging import Tagging
    from .labels import merge_annotators, parse_labels

    parse_labels(task, records)
    records = merge_annotators(task, records) if merge else records
    if task == TAGGING:
        labelled = [record for record in records if record.label is not None]
        tagging = Tagging.from_references([record.label for record in labelled])
        for record in labelled:
            record.label = tagging.spans_of(record.text or "", record.label)
    return records
