"""Formatting results, and checking where they are written.

An output file never replaces an input or the user's work, and its suffix matches its format.
"""

import json
import os
import stat
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, Any, TextIO

from ...core.errors import UserError
from ...core.files import visible_files
from ...core.markup import escape_controls
from ...core.outputs import Output
from ..store.store import artifact_at
from .inputs import PathLike, as_path

# The suffixes that promise a format. Any other, such as .out or .txt, may hold anything.
FORMAT_SUFFIXES = {
    *("csv", "tsv", "xlsx", "xls", "xlsm", "xlsb", "ods", "parquet", "arrow", "feather", "pkl", "npy", "db", "sqlite"),
    *("xml", "html", "pdf", "doc", "docx", "odt", "png", "yaml", "gz", "bz2", "xz", "zst", "zip", "tar", "7z"),
}

PathOrStream = Path | IO[Any]


def json_line(value: Any) -> str:
    """Return `value` as one line of JSON that is safe to show on a terminal."""
    return escape_controls(json.dumps(value, ensure_ascii=False))


def text_table(rows: Iterable[Sequence[object]]) -> str:
    """Return aligned columns that are never wrapped or cut, so that grep and awk work on them."""
    cells = [[escape_controls(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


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


def file_suffix(path: Path) -> str:
    """Return the suffix in lower case, without its dot."""
    return path.suffix.lower().removeprefix(".")


def checked_output(
    path: PathLike, force: bool, suffixes: Collection[str], inputs: Iterable[PathOrStream] = ()
) -> Output:
    """Return the `Output` at `path`, having passed it through `check_destination`."""
    output = Output(as_path(path, "output"), force)
    check_destination(output, suffixes, inputs)
    return output


def check_destination(output: Output, suffixes: Collection[str], inputs: Iterable[PathOrStream] = ()) -> None:
    """Refuse an output that cannot or must not be written. `force` lifts only the last of these checks."""
    path = output.path
    require_not_an_input(path, str(path), inputs)
    require_writable_place(path)
    if file_suffix(path) in FORMAT_SUFFIXES - set(suffixes):
        raise UserError(f"{path} cannot be written in that format. Name it .{' or .'.join(suffixes)}.")
    if path.is_dir():
        raise UserError(f"{path} is a folder. Choose another name, or move it away.")
    if path.exists() and not os.access(path, os.W_OK):
        raise UserError(f"{path} is read-only. Choose another name.")
    output.require_overwritable()


def require_writable_place(path: Path) -> None:
    """Refuse a path whose parent folder is missing, or that lies inside an artifact."""
    if not path.absolute().parent.is_dir():
        raise UserError(f"There is no folder {path.parent} to write {path.name} in.")
    if artifact := artifact_at(path):
        raise UserError(f"{path} is inside {artifact.ref}, which must not change. Choose another folder.")


def require_not_an_input(output: PathOrStream, name: str, inputs: Iterable[PathOrStream]) -> None:
    """Refuse an output that is one of `inputs`, under any name, or a file in an input folder."""
    files = (file for each in inputs for file in (visible_files(each) if isinstance(each, Path) else [each]))
    if (inode := _inode(output)) and inode in map(_inode, files):
        raise UserError(f"{name} is also an input, and would be overwritten. Choose another name.")


def _inode(file: PathOrStream) -> tuple[int, int] | None:
    """Return the device and inode of a regular file, or None for anything else."""
    with suppress(OSError, ValueError):
        status = os.stat(file if isinstance(file, Path) else file.fileno())  # noqa: PTH116
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None
