"""Where a command may write: never over what it reads, and never under a name that promises another format."""

import os
import stat
import sys
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any, TextIO

from ...core.errors import UserError
from ...core.files import visible_files, writing
from ...inference.formats import CONFIG, GRAPH, WEIGHTS
from ..store.store import artifact_at

# Any other suffix, such as .out or .txt, promises nothing.
FORMATS = {
    *("csv", "tsv", "xlsx", "xls", "xlsm", "xlsb", "ods", "parquet", "arrow", "feather", "pkl", "npy", "db", "sqlite"),
    *("xml", "html", "pdf", "doc", "docx", "odt", "png", "yaml", "gz", "bz2", "xz", "zst", "zip", "tar", "7z"),
}


def suffix_of(output: Path | None) -> str:
    return output.suffix.lower().removeprefix(".") if output else ""


def check_destination(output: Path | None, suffixes: Collection[str], inputs: Iterable[Path | IO[Any]] = ()) -> None:
    """Without `output` it is standard output."""
    read = (file for each in inputs for file in (visible_files(each) if isinstance(each, Path) else [each]))
    if (written := _identity(output or sys.stdout)) and written in map(_identity, read):
        raise UserError(
            f"{output or 'Standard output'} is also an input, and would be overwritten. Choose another name."
        )
    if output:
        if not output.absolute().parent.is_dir():
            raise UserError(f"There is no folder {output.parent} to write {output.name} in.")
        if suffix_of(output) in FORMATS - {*suffixes}:
            raise UserError(f"{output} cannot be written in that format. Name it .{' or .'.join(suffixes)}.")
        if artifact := artifact_at(output):
            raise UserError(f"{output} is inside {artifact.ref}, which must not change. Choose another folder.")
        if output.exists() and not os.access(output, os.W_OK):
            raise UserError(f"{output} is read-only. Choose another name.")


def inputs_of(model: str, files: list[Path] | None) -> list[Path | IO[Any]]:
    model_files = (CONFIG, WEIGHTS, GRAPH, "tokenizer.json", "tokenizer_config.json")
    return [*(files or [sys.stdin]), *(Path(model, name) for name in model_files)]


def destination(output: Path | None) -> AbstractContextManager[TextIO]:
    return writing(output) if output else nullcontext(sys.stdout)


def _identity(file: Path | IO[Any]) -> tuple[int, int] | None:
    """The same for every name of a regular file."""
    with suppress(OSError, ValueError):
        status = os.stat(file if isinstance(file, Path) else file.fileno())  # noqa: PTH116
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return None
