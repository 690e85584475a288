"""Texts with their labels, which may be in separate files that join by id or run parallel to the texts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ..core.errors import UserError
from ..tasks.given import ONE_LABEL
from .readers import Layout, Record, read_records, read_rows, unbroken
from .readers.layout import USUAL, USUAL_NAMES, plain
from .readers.record import Rows, record_from

_QREL = re.compile(r"(\d{6,}\S*)[ ,;]+(\S+)")
_ROLE = re.compile(r"text[so]*|tweets?|tuits?|sentences?|labels?|etiquetas?|gold|truth|\.(txt|[ct]sv|jsonl?|gz)\b")


class Gold:
    def __init__(self, paths: Iterable[Path] = (), layout: Layout = USUAL) -> None:
        self.layout = layout
        self.by_id: dict[str | None, Record] = {}
        self.parallel: dict[Path, list[Record]] = {}
        for path in paths:
            records = list(_labels_in(path, layout))
            if records and all(record.id is None for record in records):
                self.parallel[path] = records
                continue
            for record in records:
                if record.id is None or record.label is None:
                    raise UserError(f"{record.place}: a gold file needs an id and a label on every line.")
                self._require_agreement(record, self.by_id.setdefault(record.id, record))
        self.unused = {record.file for record in self.by_id.values()}
        self.unpaired = set(self.parallel)

    def texts(self, path: Path) -> Iterator[Record]:
        """The records of a file of texts, each with its gold label if it has one."""
        for record in unbroken(self.rows(path)):
            if record.text is None:
                raise UserError(
                    f"{record.place}: there is a label but no text. "
                    "A file of labels goes under gold; a column of texts should be named text, or under columns."
                )
            yield record

    def rows(self, path: Path) -> Rows:
        labels = iter(self._parallel_to(path))
        for row in read_rows(path, self.layout):
            parallel = next(labels, None)
            if isinstance(row, Record) and (gold := parallel or self.by_id.get(row.id)):
                self._require_agreement(row, gold)
                row.label = gold.label
                self.unused.discard(gold.file)
            yield row

    def require_used(self) -> None:
        if self.unused:
            raise UserError(f"{min(self.unused)}: none of its ids occurs among the texts. Is it the right gold file?")
        if self.unpaired:
            raise UserError(
                f"{min(self.unpaired)} has no ids, and no file of texts goes with it. "
                "Name the two alike, as in train_text.txt and train_labels.txt."
            )

    def _parallel_to(self, path: Path) -> list[Record]:
        """From the label file that is named like `path`, or else from the only one if `path` needs labels."""
        if not self.parallel:
            return []
        rows = list(read_rows(path, self.layout))
        alike = [each for each in self.parallel if _stem(each) == _stem(path)]
        fitting = [each for each in alike if each.parent == path.parent] or alike
        if not fitting and len(self.parallel) == 1 and not any(getattr(row, "label", None) for row in rows):
            [only] = self.parallel
            if not any(_stem(each) == _stem(only) and each != only for each in path.parent.iterdir()):
                fitting = list(self.unpaired)
        if len(fitting) != 1:
            return []
        labels = self.parallel[fitting[0]]
        if len(labels) != len(rows):
            raise UserError(
                f"{fitting[0]} has {len(labels)} labels for the {len(rows)} texts of {path}. "
                "Without ids they must match line by line; look for an empty text or a line break inside one."
            )
        self.unpaired.discard(fitting[0])
        return labels

    @staticmethod
    def _require_agreement(record: Record, gold: Record) -> None:
        if record.label not in (None, "", gold.label):
            labels = f"'{record.label}' here and '{gold.label}' in {gold.place}"
            raise UserError(
                f"{record.place}: {f'id {record.id}' if record.id else 'it'} is labelled {labels}. {ONE_LABEL}."
            )


def _labels_in(path: Path, layout: Layout) -> Iterator[Record]:
    # A gold file may head its columns like the texts' file, or in the usual way.
    named = {field: names for field, names in layout.named.items() if field in ("id", "label")}
    for index, record in enumerate(read_records(path, replace(layout, named=named, sheet=None, or_usual=True))):
        if record.id is None and record.label is None and record.text:  # a plain line
            if index == 0 and plain(record.text) in USUAL_NAMES["label"]:
                continue
            qrel = _QREL.fullmatch(record.text)
            row = record_from(record.line, {"id": qrel[1], "label": qrel[2]} if qrel else {"label": record.text})
            row.file = record.file
            yield from unbroken([row])
        else:
            yield record


def _stem(path: Path) -> str:
    return plain(_ROLE.sub("", path.name.lower()))
