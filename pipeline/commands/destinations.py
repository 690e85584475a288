"""Where a command may write: never over what it reads or the user made, nor under a name of another format."""

import os
import stat
import sys
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any, TextIO

from ...core.errors import UserError
from ...core.files import visible_files
from ...core.outputs import Output
from ...inference.formats import CONFIG, GRAPH, WEIGHTS
from ..store.store import artifact_at
from .streams import standard_input

# Any other suffix, such as .out or .txt, promises nothing.
FORMATS = {
    *("csv", "tsv", "xlsx", "xls", "xlsm", "xlsb", "ods", "parquet", "arrow", "feather", "pkl", "npy", "db", "sqlite"),
    *("xml", "html", "pdf", "doc", "docx", "odt", "png", "yaml", "gz", "bz2", "xz", "zst", "zip", "tar", "7z"),
}


def suffix_of(output: Path | None) -> str:
    return output.suffix.lower().removeprefix(".") if output else ""


def checked_output(
    path: Path | None, force: bool, suffixes: Collection[str], inputs: Iterable[Path | IO[Any]] = ()
) -> Output | None:
    """None stands for standard output."""
    if path:
        check_destination(output := Output(path, force), suffixes, inputs)
        return output
    if sys.stdout is None:
        raise UserError("Standard output is closed. Name a file with -o.")
    _require_unread(sys.stdout, "Standard output", inputs)
    return None


def check_destination(output: Output, suffixes: Collection[str], inputs: Iterable[Path | IO[Any]] = ()) -> None:
    """`--force` lifts only the last of these checks."""
    path = output.path
    _require_unread(path, str(path), inputs)
    if not path.absolute().parent.is_dir():
        raise UserError(f"There is no folder {path.parent} to write {path.name} in.")
    if suffix_of(path) in FORMATS - {*suffixes}:
        raise UserError(f"{path} cannot be written in that format. Name it .{' or .'.join(suffixes)}.")
    if artifact := artifact_at(path):
        raise UserError(f"{path} is inside {artifact.ref}, which must not change. Choose another folder.")
    if path.is_dir():
        raise UserError(f"{path} is a folder. Choose another name, or move it away.")
    if path.exists() and not os.access(path, os.W_OK):
        raise UserError(f"{path} is read-only. Choose another name.")
    output.require_expendable()


def _require_unread(written: Path | IO[Any], name: str, inputs: Iterable[Path | IO[Any]]) -> None:
    read = (file for each in inputs for file in (visible_files(each) if isinstance(each, Path) else [each]))
    if (identity := _identity(written)) and identity in map(_identity, read):
        raise UserError(f"{name} is also an input, and would be overwritten. Choose another name.")


def inputs_of(model: str, files: list[Path] | None) -> list[Path | IO[Any]]:
    model_files = (CONFIG, WEIGHTS, GRAPH, "tokenizer.json", "tokenizer_config.json")
    return [*(files or [standard_input()]), *(Path(model, name) for name in model_files)]


def destination(output: Output | None) -> AbstractContextManager[TextIO]:
    return output.writing() if output else nullcontext(sys.stdout)


def _identity(file: Path | IO[Any]) -> tuple[int, int] | None:
    """The same for every name of a regular file."""
    with suppress(OSError, ValueError):
        status = os.stat(file if isinstance(file, Path) else file.fileno())  # noqa: PTH116
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return None
