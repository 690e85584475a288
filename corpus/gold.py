"""Texts with their labels, which may be in separate files that join by id."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..core.errors import UserError
from .readers import Record, read_records


class Gold:
    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self.by_id: dict[str | None, Record] = {}
        for record in (record for path in paths for record in read_records(path)):
            if record.id is None or record.label is None:
                raise UserError(f"{record.place}: a gold file needs an id and a label on every line.")
            self._require_agreement(record, self.by_id.setdefault(record.id, record))
        self.unused = {record.file for record in self.by_id.values()}

    def texts(self, path: Path) -> Iterator[Record]:
        """The records of a file of texts, with the gold label wherever the id has one."""
        for record in read_records(path):
            if record.text is None:
                raise UserError(
                    f"{record.place}: there is a label but no text. "
                    "A file of labels goes under gold; a column of texts should be named text."
                )
            yield self.labelled(record)

    def labelled(self, record: Record) -> Record:
        if gold := self.by_id.get(record.id):
            self._require_agreement(record, gold)
            record.label = gold.label
            self.unused.discard(gold.file)
        return record

    def require_used(self) -> None:
        if self.unused:
            raise UserError(f"{min(self.unused)}: none of its ids occurs among the texts. Is it the right gold file?")

    @staticmethod
    def _require_agreement(record: Record, gold: Record) -> None:
        if record.label not in (None, gold.label):
            labels = f"'{record.label}' here and '{gold.label}' in {gold.place}"
            raise UserError(f"{record.place}: id {record.id} is labelled {labels}.")
