"""Reads texts with their gold labels, which may be in separate files that join by id or line by line."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ..core.errors import UserError
from .readers import Record, layout_for, raise_on_broken, read_records, read_rows
from .readers.fields import builder_for
from .readers.layout import COLUMN_ALIASES, DEFAULT_LAYOUT, ONE_LABEL_HINT, FileLayout, normalize_name, require_columns
from .readers.record import Rows
from .readers.source import Source

_QREL = re.compile(r"(\d{6,}\S*)[ ,;]+(\S+)")  # A line of a TASS gold file: a tweet's id and its label.
# The parts of a file's name that differ between a file of texts and its file of labels.
_ROLE = re.compile(r"text[so]*|tweets?|tuits?|sentences?|labels?|etiquetas?|gold|truth|\.(txt|[ct]sv|jsonl?|gz)\b")


class GoldReader:
    """Reads files of texts, and fills in their labels from the gold files in `paths`, if there are any."""

    def __init__(self, paths: Iterable[Path] = (), layout: FileLayout = DEFAULT_LAYOUT) -> None:
        self.by_id: dict[str | None, Record] = {}
        self.layout = replace(layout, gold_ids=self.by_id)
        self.by_line: dict[Path, list[Record]] = {}  # The gold files that have no ids.
        for path in paths:
            records = list(read_labels_file(path, layout))
            if records and all(record.id is None for record in records):
                self.by_line[path] = records
                continue
            for record in records:
                if record.id is None or record.label is None:
                    raise UserError(f"{record.place}: a gold file needs an id and a label on every line.")
                _require_same_label(record, self.by_id.setdefault(record.id, record))
        self.unused_by_id = {record.file for record in self.by_id.values()}
        self.unused_by_line = set(self.by_line)

    def all_texts(self, paths: Iterable[Path]) -> list[Record]:
        """Return the records of several files, whose text files are all read one way."""
        layout = layout_for(paths := list(paths), self.layout)
        return [record for path in paths for record in self.texts(path, layout)]

    def texts(self, path: Path, layout: FileLayout | None = None) -> Iterator[Record]:
        """Yield the records of a file, and refuse any line that is unreadable or has no text."""
        for record in raise_on_broken(self.rows(path, layout or self.layout)):
            if record.text is None:
                raise UserError(
                    f"{record.place}: there is a label but no text. "
                    "A file of labels goes under gold; a column of texts should be named text, or under columns."
                )
            yield record

    def rows(self, path: Path, layout: FileLayout) -> Rows:
        """Yield the records and the unreadable lines of a file. `layout` is the reader's own, after `layout_for`."""
        labels_by_line = iter(self._labels_by_line(path, layout))
        for row in read_rows(path, layout):
            same_line = next(labels_by_line, None)
            if isinstance(row, Record) and (gold := same_line or self._gold_of(row)):
                _require_same_label(row, gold)
                row.label = gold.label
                self.unused_by_id.discard(gold.file)
            yield row

    def require_used(self) -> None:
        """Refuse a gold file that has labelled none of the texts that were read, and a column that no file had."""
        require_columns(self.layout.missing_columns())
        if self.unused_by_id:
            raise UserError(
                f"{min(self.unused_by_id)}: none of its ids occurs among the texts. Is it the right gold file?"
            )
        if self.unused_by_line:
            raise UserError(
                f"{min(self.unused_by_line)} has no ids, and no file of texts goes with it. "
                "Name the two alike, as in train_text.txt and train_labels.txt."
            )

    def _gold_of(self, record: Record) -> Record | None:
        """Return the gold label of the record's id. A document's may also be its file's whole name."""
        return (self.by_id.get(record.id) or self.by_id.get(f"{record.id}.txt")) if self.by_id else None

    def _labels_by_line(self, path: Path, layout: FileLayout) -> list[Record]:
        """Return the labels of the gold file that is named like `path` or, if `path` has none, of the only one."""
        if not self.by_line:
            return []
        rows = list(read_rows(path, layout))
        named_alike = [file for file in self.by_line if _stem(file) == _stem(path)]
        candidates = [file for file in named_alike if file.parent == path.parent] or named_alike
        if not candidates and len(self.by_line) == 1 and not any(getattr(row, "label", None) for row in rows):
            [only] = self.by_line
            if not any(_stem(file) == _stem(only) and file != only for file in path.parent.iterdir()):
                candidates = list(self.unused_by_line)
        if len(candidates) != 1:
            return []
        [gold_file] = candidates
        labels = self.by_line[gold_file]
        if len(labels) != len(rows):
            raise UserError(
                f"{gold_file} has {len(labels)} labels for the {len(rows)} texts of {path}. "
                "Without ids they must match line by line; look for an empty text or a line break inside one."
            )
        self.unused_by_line.discard(gold_file)
        return labels


def _require_same_label(record: Record, gold: Record) -> None:
    if record.label not in (None, "", [], gold.label, f"{gold.label}.0", str(gold.label).removesuffix(".0")):
        subject = f"id {record.id}" if record.id else "it"
        labels = f"'{record.label}' here and '{gold.label}' in {gold.place}"
        raise UserError(f"{record.place}: {subject} is labelled {labels}. {ONE_LABEL_HINT}.")


def read_labels_file(path: Path, layout: FileLayout) -> Iterator[Record]:
    """Yield the records of a file of labels, which may have ids and need not have texts."""
    # A gold file may name its columns as the file of texts does, or in the usual way.
    named = {field: names for field, names in layout.named.items() if field in ("id", "label", "context", "group")}
    layout = replace(layout, named=named, sheet=None, or_usual=True, documents=False)
    # A bare label is cleaned as one in a table is, so it takes a source, whose content is never read.
    build = builder_for(Source(path, lambda size: b"", replace(layout, seen=set())), "id", "label")
    for index, record in enumerate(read_records(path, layout)):
        if record.id is None and record.label is None and record.text:  # The readers take a plain line for a text.
            if index == 0 and normalize_name(record.text) in COLUMN_ALIASES["label"]:
                continue
            id, label = qrel.groups() if (qrel := _QREL.fullmatch(record.text)) else (None, record.text)
            row = build(record.line, {"id": id, "label": label})
            row.file = record.file
            yield from raise_on_broken([row])
        else:
            yield record


def _stem(path: Path) -> str:
    return normalize_name(_ROLE.sub("", path.name.lower()))
