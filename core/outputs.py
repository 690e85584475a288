"""The one rule for files outside the store: only our own unchanged output is replaced, unless the user insists.

An output is known by a hash of its name and content. That is kept in an extended attribute of the file or, on a file
system without those, in the user's ledger. A mark that gets lost costs a refusal, and never a file.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from .errors import UserError
from .files import checksum, digest, drafting, is_replaceable, sync

ATTRIBUTE = "user.tuitbert.output"


def is_marked(path: Path) -> bool:
    mark = _mark_of(path, path.resolve().name)
    with suppress(OSError):
        if sys.platform == "linux" and os.getxattr(path, ATTRIBUTE) == mark:
            return True
    with suppress(OSError), _ledger().open("rb") as ledger:
        return mark + b"\n" in ledger
    return False


@dataclass(frozen=True)
class Output:
    path: Path
    force: bool = False
    is_ours: Callable[[Path], bool] = is_marked  # some files show it by their content

    def require_expendable(self) -> None:
        """Call it before any long work. A stream or an empty file is no loss."""
        if self.force or not (is_replaceable(self.path) and self.path.exists() and self.path.stat().st_size):
            return
        if not (os.access(self.path, os.R_OK) and self.is_ours(self.path)):
            raise UserError(
                f"{self.path} exists already, and has been edited or is not known to be tuitbert's own output. "
                "Choose another name or move it away, or replace it with --force."
            )

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        with drafting(self.path) as draft:
            yield draft
            if is_replaceable(self.path):
                _mark(draft, self.path.resolve().name)
                sync(draft)  # which is slow, so it comes before the last check
            self.require_expendable()  # the user may have edited it meanwhile

    @contextmanager
    def writing(self) -> Iterator[TextIO]:
        with self.drafting() as draft, draft.open("w", encoding="utf-8") as file:
            yield file


def _mark(draft: Path, name: str) -> None:
    mark = _mark_of(draft, name)
    with suppress(OSError):
        if sys.platform == "linux":
            os.setxattr(draft, ATTRIBUTE, mark)
            return
    with suppress(OSError):  # a home that is read-only, as on some compute nodes
        _ledger().parent.mkdir(parents=True, exist_ok=True)
        with _ledger().open("ab") as ledger:
            ledger.write(mark + b"\n")


def _mark_of(path: Path, name: str) -> bytes:
    """With the name, since a copy that the user has put aside is theirs."""
    return digest([name, checksum(path)["sha256"]]).encode()


def _ledger() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state, "tuitbert", "outputs")
