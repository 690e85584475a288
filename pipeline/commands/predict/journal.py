"""The answers so far, kept beside the output until that is whole, so that the same command need not compute them again.

Each is kept under a hash of the model and the text. So it serves any format, and never a model or text that changed.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, TYPE_CHECKING

import orjson
from xxhash import xxh3_64_hexdigest

from ....core.errors import Stopped, UserError
from ....core.files import remove_drafts
from ....core.progress import say
from ....corpus.readers import Record

if TYPE_CHECKING:
    from ....tasks.task import Answer

WORTH_KEEPING = 1000  # answers, after a failure. After an interruption any are kept.


class Journal:
    def __init__(self, file: IO[bytes], model: str) -> None:
        self.file, self.model = file, model
        self.count, self.replaying = 0, True

    def recall(self, records: list[Record]) -> "list[Answer]":
        """The answers to as many of the first of these as an earlier run gave."""
        answers = []
        while self.replaying and len(answers) < len(records):
            start, entry = self.file.tell(), None
            with suppress(orjson.JSONDecodeError):  # cut short by a crash
                entry = orjson.loads(line) if (line := self.file.readline()).endswith(b"\n") else None
            if isinstance(entry, dict) and entry.get("hash") == self._hash(records[len(answers)]):
                answers.append(entry["answer"])
                continue
            self.replaying = False
            self.file.truncate(self.file.seek(start))
            if kept := self.count + len(answers):
                say(f"Going on after the {kept:,} answers that were kept.")
            elif entry:
                say("The answers that were kept are of another model or other texts, so it starts afresh.")
        self.count += len(answers)
        return answers

    def keep(self, records: list[Record], answers: "list[Answer]") -> None:
        pairs = zip(records, answers, strict=True)
        entries = ({"id": record.id, "answer": answer, "hash": self._hash(record)} for record, answer in pairs)
        self.file.write(b"".join(orjson.dumps(entry) + b"\n" for entry in entries))
        self.file.flush()
        self.count += len(answers)

    def _hash(self, record: Record) -> str:
        return xxh3_64_hexdigest(orjson.dumps([self.model, record.text, record.context]))


@contextmanager
def journal_for(output: Path, model: str, inputs: list[Path]) -> Iterator[Journal]:
    """`model` identifies its content."""
    output = output.resolve()
    among_inputs = any(output.is_relative_to(each.resolve()) for each in inputs)  # where only hidden files are not read
    name = f".{output.name}.partial" if among_inputs else f"{output.name}.partial"
    paths = (output.with_name(f"{name}-{number}" if number > 1 else name) for number in count(1))
    path = next(filter(_is_free_or_journal, paths))
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b") as file:
        with suppress(OSError):  # a file system without locks
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(
                    f"Another predict is writing {output.name}. Wait for it, or choose another name."
                ) from None
        remove_drafts(output)
        journal, earlier = Journal(file, model), path.stat().st_size
        try:
            yield journal
        except BaseException as error:
            interrupted = not isinstance(error, Exception)
            if not (earlier or journal.count >= (1 if interrupted else WORTH_KEEPING)):
                path.unlink()
                raise
            kept = f"The answers so far are kept in {path.name}, and the same command goes on from them."
            if interrupted:
                raise Stopped(f"Stopped after {journal.count:,} texts. {kept}") from None
            say(kept)
            raise
        path.unlink()


def _is_free_or_journal(path: Path) -> bool:
    """Anything else of that name is the user's."""
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK | os.W_OK):
        return False
    with path.open("rb") as file:
        return all(map(_is_entry, file))


def _is_entry(line: bytes) -> bool:
    try:
        entry = orjson.loads(line)
    except orjson.JSONDecodeError:  # only the last can have been cut short by a crash
        return not line.endswith(b"\n") and b'{"id":'.startswith(line.rstrip(b"\0")[:6])
    return isinstance(entry, dict) and entry.keys() == {"id", "answer", "hash"}
