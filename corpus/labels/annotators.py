"""Finds the rows that are several annotators' labels for one text, in a file for each or beside their names."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

from ..readers.record import Record

Copies = list[Record]  # one text, once for each annotator


def annotated_copies(records: Sequence[Record]) -> list[Copies]:
    """Return the texts that have a row for each of several annotators.

    Without a column of annotators, files are annotators' only if one shares most of its texts with the others.
    """
    texts: dict[Hashable, Copies] = defaultdict(list)
    repeats = Counter[Hashable]()
    for record in records:
        if record.text and not record.round:  # a sheet from `suggest` repeats rows of the original
            subject = (record.variant, record.text, record.context)
            repeats[_voter(record), subject] += 1
            texts[subject, repeats[_voter(record), subject]].append(record)
    shared = [copies for copies in texts.values() if len(copies) > 1]
    rows, shared_rows = Counter(map(_voter, records)), Counter(_voter(row) for copies in shared for row in copies)

    def is_annotator(record: Record) -> bool:
        return bool(record.annotator) or 2 * shared_rows[_voter(record)] > rows[_voter(record)]

    return [copies for copies in shared if any(map(is_annotator, copies))]


def cast_votes(texts: Sequence[Copies], marks_nothing: Callable[[Any], bool]) -> list[Copies]:
    """Return, for each text, the rows that are votes.

    doccano exports every text for every user, with an empty label if that user never saw it. So a file's empty labels
    count only if it has marked something in at least half of the texts in which others have.
    """
    chances, taken = Counter[Hashable](), Counter[Hashable]()
    for copies in texts:
        marked = [record.label is not None and not marks_nothing(record.label) for record in copies]
        for record, own in zip(copies, marked, strict=True):
            if sum(marked) > own:
                chances[_voter(record)] += 1
                taken[_voter(record)] += own

    def is_vote(record: Record) -> bool:
        is_present = record.annotator or 2 * taken[_voter(record)] >= chances[_voter(record)]
        return bool(is_present) or not marks_nothing(record.label)

    labelled = ([record for record in copies if record.label is not None] for copies in texts)
    return [list(filter(is_vote, copies)) or copies[:1] for copies in labelled]


def _voter(record: Record) -> Hashable:
    """Return who labelled a row. Where each document is a file, an annotator has a folder."""
    folder, _, name = record.file.rpartition("/")
    is_document = record.id and name.startswith(record.id) and Path(name).stem == record.id
    return folder if is_document else record.file, record.annotator
