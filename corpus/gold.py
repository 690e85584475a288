"""Texts with their labels, which may be in separate files that join by id."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..core.errors import UserError
from .readers import Record, read_records


class Gold:
    def __init__(self, paths: Iterable[Path]) -> None:
        self.labels: dict[str, tuple[str, Path]] = {}
        self.unused: set[Path] = set()
        for path in paths:
            self.unused.add(path)
            for record in read_records(path):
                if record.id is None or record.label is None:
                    raise UserError(f"{path}, line {record.line}: a gold file needs an id and a label on every line.")
                self._agree(path, record)
                self.labels[record.id] = (record.label, path)

    def texts(self, path: Path) -> Iterator[Record]:
        """The records of a file of texts, with the gold label wherever the id has one."""
        for record in read_records(path):
            if record.text is None:
                raise UserError(
                    f"{path}, line {record.line}: there is a label but no text. "
                    "A file of labels goes under gold; a column of texts should be named text."
                )
            yield self.labelled(path, record)

    def labelled(self, path: Path, record: Record) -> Record:
        if record.id in self.labels:
            self._agree(path, record)
            record.label, origin = self.labels[record.id]
            self.unused.discard(origin)
        return record

    def require_used(self) -> None:
        if self.unused:
            raise UserError(f"{min(self.unused)}: none of its ids occurs among the texts. Is it the right gold file?")

    def _agree(self, path: Path, record: Record) -> None:
        label, origin = self.labels.get(record.id or "", (record.label, path))
        if record.label not in (None, label):
            raise UserError(
                f"{path}, line {record.line}: id {record.id} is labelled '{record.label}' here and '{label}' in {origin}."
            )
