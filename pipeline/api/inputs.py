"""The arguments that several functions share, and the checks on the records that they read."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, get_args

from ...core.errors import UserError, did_you_mean, how_to_name
from ...core.progress import warn
from ...corpus.readers import Record
from ...corpus.readers.layout import COLUMN_ALIASES, FileLayout, validate_encoding
from ..store.store import Store

if TYPE_CHECKING:
    from ...inference.classifier import Classifier
    from ...inference.summarizers.base import Summarizer

PathLike = str | os.PathLike[str]
Files = PathLike | Iterable[PathLike]
Columns = Mapping[str, str | int | Sequence[str] | None]
Language = Literal["es", "en"]

FIELDS = tuple(COLUMN_ALIASES)
LANGUAGES = get_args(Language)


class ReaderOptions(TypedDict, total=False):
    """The keywords that say how to read a file. Every function that reads texts takes them."""

    columns: Columns | None  # from a field to its column's name or number; None or "" if the file has no such column
    sheet: str | None
    encoding: str | None
    quotes: bool | None
    repair: bool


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
) -> FileLayout:
    """Check the reader options, and return them in the form that the readers take."""
    if not isinstance(columns, Mapping | None):
        raise UserError("columns must map fields to column names, as in {'text': 'texto'}.")
    named = {}
    for field, given in (columns or {}).items():
        if field not in FIELDS:
            raise UserError(f"columns: there is no field '{field}'. {did_you_mean(str(field), FIELDS)}")
        names = given if isinstance(given, list | tuple) else [given]
        named[field] = [str(name) for name in names if name not in (None, "")]
    try:
        encoding = validate_encoding(encoding) if encoding else None
    except ValueError as error:
        raise UserError(f"--encoding: {error}.") from None
    return FileLayout(named, sheet, encoding=encoding, quotes=quotes, repair=repair)


def as_path(value: PathLike, name: str) -> Path:
    """Return `value` as a path. `name` is the argument's, for the error message."""
    if not isinstance(value, str | os.PathLike):
        raise UserError(f"The {name} must be a name or a path, not {type(value).__name__}.")
    return Path(value).expanduser()


def as_paths(files: Files) -> list[Path]:
    """Return one path or several as a list, and refuse any that cannot be read."""
    if is_table(files):
        raise UserError(f"Expected a file or a list of files, not {type(files).__name__}. Save the table to a file.")
    given = [files] if isinstance(files, str | bytes) or not isinstance(files, Iterable) else files
    paths = [as_path(file, "file") for file in given]
    if not paths:
        raise UserError("The list of files is empty. Name at least one.")
    for path in paths:
        if not os.access(path, os.R_OK):
            raise UserError(f"There is no readable file or folder '{str(path)[:200]}'.")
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
    if value is not None and value not in choices:
        raise UserError(f"{name} cannot be {value!r}. {did_you_mean(str(value), choices)}")


def require_count(name: str, value: int | None, minimum: int = 1) -> None:
    """Refuse a value that is not an integer of at least `minimum`. None stands for the default, and passes."""
    if value is not None and not (isinstance(value, Integral) and value >= minimum):
        raise UserError(f"{name} must be a whole number of at least {minimum}, and is {value!r}.")


def record_texts(records: Iterable[Record]) -> list[str]:
    return [record.text or "" for record in records]


def require_contexts(classifier: "Classifier", records: Iterable[Record]) -> None:
    """Refuse a file without a context column if the model needs one. Single texts may lack a context."""
    if not classifier.reads_context:
        return
    has_contexts: dict[str, bool] = {}
    for record in records:
        if record.text:
            has_contexts[record.file] = has_contexts.get(record.file, False) or bool(record.context)
    if missing := [file for file, found in has_contexts.items() if not found]:
        raise UserError(
            f"{missing[0]} has no contexts, and the model was trained with one beside each text. "
            f"Give a table with a column headed context or topic, or name it with {how_to_name('context')}."
        )


@contextmanager
def reporting_truncation(model: "Classifier | Summarizer", unit: str) -> Iterator[None]:
    """Warn at the end of how many inputs the model truncated meanwhile. `unit` names them, such as "texts"."""
    before = model.texts_cut
    yield
    warn_truncated(model.texts_cut - before, unit)


def warn_truncated(count: int, unit: str) -> None:
    """Warn that `count` inputs were truncated. `unit` names them, such as "texts"."""
    if count:
        warn(f"{unit} longer than the model reads, and judged by their start: {count}.")
