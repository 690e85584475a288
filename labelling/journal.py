"""The journal that makes `predict` resumable: the answers so far, kept beside the output until that is complete.

Each answer is stored with a hash of the model and the text. It can therefore be reused for any output format, and never
after the model or the text has changed.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, TYPE_CHECKING

import orjson
from xxhash import xxh3_64_hexdigest

from ..core.errors import Stopped, UserError
from ..core.files import remove_temporary_files
from ..core.locks import try_lock
from ..core.progress import say
from ..corpus.readers import Record

if TYPE_CHECKING:
    from ..tasks.task import Answer

MIN_ANSWERS_AFTER_FAILURE = 1000  # A shorter journal is deleted after a failure, but kept after an interruption.


class PredictionJournal:
    """An open journal. It is first replayed in order, and then appended to."""

    def __init__(self, file: IO[bytes], model_hash: str) -> None:
        self.file, self.model_hash = file, model_hash
        self.count, self.replaying = 0, True

    def replay(self, records: list[Record]) -> "list[Answer]":
        """Return an earlier run's answers for the first of these records, as far as they match."""
        answers = []
        while self.replaying and len(answers) < len(records):
            start, entry = self.file.tell(), None
            with suppress(orjson.JSONDecodeError):  # A crash may have cut the line short.
                entry = orjson.loads(line) if (line := self.file.readline()).endswith(b"\n") else None
            if isinstance(entry, dict) and entry.get("hash") == self._hash(records[len(answers)]):
                answers.append(entry["answer"])
                continue
            self.replaying = False
            self.file.truncate(self.file.seek(start))
            if reused := self.count + len(answers):
                say(f"Resuming after the {reused:,} answers that an earlier run saved.")
            elif entry:
                say("The saved answers are for another model or other texts, so prediction starts from the beginning.")
        self.count += len(answers)
        return answers

    def append(self, records: list[Record], answers: "list[Answer]") -> None:
        pairs = zip(records, answers, strict=True)
        entries = ({"id": record.id, "answer": answer, "hash": self._hash(record)} for record, answer in pairs)
        self.file.write(b"".join(orjson.dumps(entry) + b"\n" for entry in entries))
        self.file.flush()
        self.count += len(answers)

    def _hash(self, record: Record) -> str:
        return xxh3_64_hexdigest(orjson.dumps([self.model_hash, record.text, record.context]))


@contextmanager
def open_journal(output: Path, model_hash: str, inputs: list[Path]) -> Iterator[PredictionJournal]:
    """Open and lock the journal of an output file. It is deleted once the block ends without an error."""
    output = output.resolve()
    path = _journal_path(output, inputs)
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b") as file:
        with suppress(OSError):  # Some file systems have no locks.
            if not try_lock(file):
                raise UserError(f"Another predict is writing {output.name}. Wait for it, or choose another name.")
        remove_temporary_files(output)
        journal, is_resumed = PredictionJournal(file, model_hash), path.stat().st_size > 0
        try:
            yield journal
        except BaseException as error:
            interrupted = not isinstance(error, Exception)
            if not is_resumed and journal.count < (1 if interrupted else MIN_ANSWERS_AFTER_FAILURE):
                path.unlink()
                raise
            advice = f"The answers so far are kept in {path.name}, and the same command resumes from them."
            if interrupted:
                raise Stopped(f"Stopped after {journal.count:,} texts. {advice}") from None
            say(advice)
            raise
        path.unlink()


def _journal_path(output: Path, inputs: list[Path]) -> Path:
    """Return OUTPUT.partial, with a number added if a file of the user's has that name."""
    # In a folder that is being read, only a hidden file is not taken for input.
    is_among_inputs = any(output.is_relative_to(each.resolve()) for each in inputs)
    name = f".{output.name}.partial" if is_among_inputs else f"{output.name}.partial"
    paths = (output.with_name(f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(filter(_is_free_or_journal, paths))


def _is_free_or_journal(path: Path) -> bool:
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK | os.W_OK):
        return False
    with path.open("rb") as file:
        return all(map(_is_entry, file))


def _is_entry(line: bytes) -> bool:
    try:
        entry = orjson.loads(line)
    except orjson.JSONDecodeError:  # A crash can have cut only the last line short.
        return not line.endswith(b"\n") and b'{"id":'.startswith(line.rstrip(b"\0")[:6])
    return isinstance(entry, dict) and entry.keys() == {"id", "answer", "hash"}
