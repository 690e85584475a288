"""The arguments that several functions share, and their checks.

An output file never replaces an input or the user's work, and its suffix matches its format.
"""

import json
import os
import stat
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from numbers import Integral
from pathlib import Path
from typing import IO, Any, Literal, TypedDict, get_args

from ...core.errors import UserError, did_you_mean, listed
from ...core.files import visible_files
from ...core.outputs import Output, is_marked
from ...corpus.readers.layout import COLUMN_ALIASES, FileLayout, normalize_name, parse_label_names, validate_encoding
from ..store.store import Store, artifact_at

PathLike = str | os.PathLike[str]
Files = PathLike | Iterable[PathLike]
PathOrStream = Path | IO[Any]
Columns = Mapping[str, str | int | Sequence[str] | None]
LabelNames = str | Sequence[str] | Mapping[Any, str]
Language = Literal["es", "en"]

FIELDS = tuple(COLUMN_ALIASES)
LANGUAGES = get_args(Language)
# The suffixes that promise a format. Any other, such as .out or .txt, may hold anything.
FORMAT_SUFFIXES = {
    *("csv", "tsv", "xlsx", "xls", "xlsm", "xlsb", "ods", "parquet", "arrow", "feather", "pkl", "npy", "db", "sqlite"),
    *("xml", "html", "pdf", "doc", "docx", "odt", "png", "yaml", "gz", "bz2", "xz", "zst", "zip", "tar", "7z"),
}


class ReaderOptions(TypedDict, total=False):
    """The keywords that say how to read a file. Every function that reads texts takes them."""

    columns: Columns | None  # from a field to its column's name or number; None or "" if the file has no such column
    sheet: str | None
    encoding: str | None
    quotes: bool | None
    repair: bool
    documents: bool | None
    label_names: LabelNames | None
    decimal: str | None
    day_first: bool | None


class Assignments(tuple[str, ...]):
    """Overrides as `--set` gives them: STAGE.KEY=VALUE, with the value in YAML."""


Overrides = Mapping[str, Any] | Assignments


def as_assignments(overrides: Overrides | None) -> Assignments:
    """Return a mapping from "stage.key" to a value in the form that a recipe takes."""
    if isinstance(overrides, Assignments):
        return overrides
    if not isinstance(overrides, Mapping | None):
        raise UserError("overrides must map settings to values, as in {'encoder.steps': 200}.")
    return Assignments(
        f"{key}={json.dumps(value, ensure_ascii=False, default=_jsonable)}" for key, value in (overrides or {}).items()
    )


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, date):
        return value.isoformat()
    raise UserError(f"overrides: {value!r} cannot be the value of a setting.")


def make_layout(
    columns: Columns | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    quotes: bool | None = None,
    repair: bool = True,
    documents: bool | None = None,
    label_names: LabelNames | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    **unknown: object,
) -> FileLayout:
    """Check the reader options, and return them in the form that the readers take."""
    if unknown:
        raise UserError(f"There is no keyword '{min(unknown)}'. Files take {listed(ReaderOptions.__annotations__)}.")
    if not isinstance(columns, Mapping | None):
        raise UserError("columns must map fields to column names, as in {'text': 'texto'}.")
    named = {}
    for field, given in (columns or {}).items():
        if field not in FIELDS:
            raise UserError(f"columns: there is no field '{field}'. {did_you_mean(str(field), FIELDS)}")
        named[field] = [str(name) for name in as_list(given) if name not in (None, "")]
    # A named column is taken for no other field, but that of the labels may also mark the annotated rows.
    if (
        "label" not in named
        and (marks := named.get("annotated"))
        and normalize_name(marks[0]) in COLUMN_ALIASES["label"]
    ):
        named["label"] = marks
    try:
        encoding = validate_encoding(str(encoding)) if encoding else None
    except ValueError as error:
        raise UserError(f"--encoding: {error}.") from None
    try:
        names = parse_label_names(label_names or [])
    except ValueError as error:
        raise UserError(f"label_names: {error}.") from None
    require_choice("decimal", decimal, (".", ","))
    return FileLayout(
        named,
        None if sheet is None else str(sheet),
        encoding=encoding,
        quotes=quotes,
        repair=repair,
        documents=documents,
        day_first=day_first,
        decimal=decimal,
        label_names=names,
    )


def as_path(value: PathLike, name: str) -> Path:
    """Return `value` as a path. `name` is the argument's, for the error message."""
    if not isinstance(value, str | os.PathLike):
        raise UserError(f"The {name} must be a name or a path, not {type(value).__name__}.")
    return Path(value).expanduser()


def as_list(value: Any) -> list[Any]:
    """Return the items of an iterable, no item for None, and otherwise the one value."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def as_paths(files: Files | None, *, optional: bool = False) -> list[Path]:
    """Return one path or several as a list, and refuse any that cannot be read."""
    if is_table(files):
        raise UserError(f"Expected a file or a list of files, not {type(files).__name__}. Save that table to a file.")
    paths = [as_path(file, "file") for file in as_list(files)]
    if not paths and not optional:
        raise UserError("The list of files is empty. Name at least one.")
    for path in paths:
        if not os.access(path, os.R_OK):
            raise UserError(
                f"There is no readable file or folder '{str(path)[:200]}'. "
                "For texts in memory, use the methods of load(model)."
            )
    return paths


def is_table(value: object) -> bool:
    """Return whether `value` is a mapping, a data frame or a matrix, all of which iterate over the wrong thing."""
    if isinstance(value, str):  # numpy's strings have no dimensions
        return False
    return isinstance(value, Mapping) or hasattr(value, "columns") or getattr(value, "ndim", 1) != 1


def open_store(store: PathLike | None) -> Store:
    """Return the store in that folder: by default, in TUITBERT_STORE or ./artifacts."""
    return Store(as_path(store, "store") if store else None)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of `choices`. None stands for the default, and passes."""
    if value is not None and value not in list(choices):
        raise UserError(f"{name} cannot be {value!r}. {did_you_mean(str(value), choices)}")


def require_count(name: str, value: int | None, minimum: int = 1) -> None:
    """Refuse a value that is not an integer of at least `minimum`. None stands for the default, and passes."""
    if value is not None and not (isinstance(value, Integral) and value >= minimum):
        raise UserError(f"{name} must be a whole number of at least {minimum}, and is {value!r}.")


def checked_output(
    file: PathLike,
    force: bool,
    suffixes: Collection[str],
    inputs: Iterable[PathOrStream] = (),
    is_ours: Callable[[Path], bool] = is_marked,
) -> Output:
    """Return the `Output` of a file, unless it cannot or must not be written. `force` lifts only the last check."""
    output = Output(path := as_path(file, "output"), force, is_ours)
    require_not_an_input(path, str(path), inputs)
    require_writable_place(path)
    if output.suffix in FORMAT_SUFFIXES - set(suffixes):
        raise UserError(f"{path} cannot be written in that format. Name it .{' or .'.join(suffixes)}.")
    if path.is_dir():
        raise UserError(f"{path} is a folder. Choose another name, or move it away.")
    if path.exists() and not os.access(path, os.W_OK):
        raise UserError(f"{path} is read-only. Choose another name.")
    output.require_overwritable()
    return output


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
