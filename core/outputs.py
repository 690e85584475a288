"""The overwrite rule for files outside the store: only our own unchanged output is replaced without `--force`.

An output is recognised by a hash of its name and content. The hash is kept in an extended attribute of the file or, on
a file system without those, in a ledger in the user's home. If it gets lost, the result is a refusal and never a lost
file.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from .errors import UserError
from .files import atomic_write, checksum, is_replaceable, json_digest, sync
from .markup import escape_controls

ATTRIBUTE = "user.tuitbert.output"


def is_marked(path: Path) -> bool:
    """Return whether tuitbert wrote this file, and nothing has changed it since."""
    mark = _mark_of(path, path.resolve().name)
    with suppress(OSError):
        if sys.platform == "linux" and os.getxattr(path, ATTRIBUTE) == mark:
            return True
    with suppress(OSError), _ledger().open("rb") as ledger:
        return mark + b"\n" in ledger
    return False


@dataclass(frozen=True)
class Output:
    """A file that a command is about to write, guarded by the overwrite rule."""

    path: Path
    force: bool = False
    is_ours: Callable[[Path], bool] = is_marked  # some formats are recognised by their content instead

    @property
    def suffix(self) -> str:
        """The file's suffix in lower case, without its dot."""
        return self.path.suffix.lower().removeprefix(".")

    def require_overwritable(self) -> None:
        """Raise `UserError` if writing would destroy a file of the user's. Call it before any long work."""
        if self.force or not (is_replaceable(self.path) and self.path.exists() and self.path.stat().st_size):
            return
        if not (os.access(self.path, os.R_OK) and self.is_ours(self.path)):
            raise UserError(
                f"{self.path} exists already, and has been edited or is not known to be tuitbert's own output. "
                "Choose another name or move it away, or replace it with --force."
            )

    @contextmanager
    def atomic_write(self) -> Iterator[Path]:
        """Yield a temporary path that is marked as ours and replaces the file when the block ends."""
        with atomic_write(self.path) as draft:
            yield draft
            if is_replaceable(self.path):
                _mark(draft, self.path.resolve().name)
                sync(draft)  # this is slow, so it comes before the last check
            self.require_overwritable()  # the user may have edited it meanwhile

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Open the file for atomic writing as UTF-8 text."""
        with self.atomic_write() as draft, draft.open("w", encoding="utf-8") as file:
            yield file


def write_lines(batches: Iterable[list[str]], target: Output | TextIO) -> int:
    """Write and flush each batch of lines as it comes, and return the number of lines."""
    written = 0
    with target.open() if isinstance(target, Output) else nullcontext(target) as file:
        for lines in batches:
            text = "".join(f"{line}\n" for line in lines)
            file.write(escape_controls(text) if file.isatty() else text)
            file.flush()
            written += len(lines)
    return written


def _mark(draft: Path, name: str) -> None:
    mark = _mark_of(draft, name)
    with suppress(OSError):
        if sys.platform == "linux":
            os.setxattr(draft, ATTRIBUTE, mark)
            return
    with suppress(OSError):  # the home folder is read-only on some compute nodes
        _ledger().parent.mkdir(parents=True, exist_ok=True)
        with _ledger().open("ab") as ledger:
            ledger.write(mark + b"\n")


def _mark_of(path: Path, name: str) -> bytes:
    """Hash the name with the content, since a copy that the user has put aside under another name is theirs."""
    return json_digest([name, checksum(path)["sha256"]]).encode()


def _ledger() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state, "tuitbert", "outputs")
