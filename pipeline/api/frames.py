"""Data frames in place of files, through narwhals. A frame is read as JSON lines, so it gets the readers' checks."""

import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ...core.errors import UserError, listed
from ...core.files import json_digest, open_atomic
from ...core.progress import say
from ...corpus.readers.layout import FileLayout, find_columns
from ...corpus.readers.record import Record
from .arguments import Files, as_paths

if TYPE_CHECKING:
    import narwhals


class Frame(Protocol):
    """A pandas or Polars data frame, or any other that narwhals knows."""

    @property
    def columns(self) -> Any: ...


@dataclass(frozen=True)
class SavedFrame:
    """A data frame, and the file that holds those of its rows that have a text."""

    frame: "narwhals.DataFrame[Any]"
    path: Path
    rows: list[int]  # the position in the frame of each line of the file

    @property
    def headings(self) -> list[str]:
        return list(map(str, self.frame.columns))

    def like(self, rows: Sequence[Mapping[str, Any]]) -> Any:
        """Return a new frame of the same library."""
        import narwhals

        columns = {name: [row[name] for row in rows] for name in rows[0]}
        return narwhals.from_dict(columns, backend=self.frame.implementation).to_native()

    def take(self, records: Sequence[Record], constants: Mapping[str, str | None]) -> Any:
        """Return the rows of these records, with columns that have one value set or added."""
        chosen = self.frame[[self.rows[record.line - 1] for record in records], :]
        return _with_columns(chosen, {name: [value] * len(records) for name, value in constants.items()})

    def with_answers(self, headings: Sequence[str], answers: Mapping[int, Sequence[Any]]) -> Any:
        """Return a copy with the cells of each line's answer added. They are missing in a row without a text."""
        by_row, blank = {self.rows[line - 1]: cells for line, cells in answers.items()}, [None] * len(headings)
        columns = zip(*(by_row.get(row, blank) for row in range(len(self.frame))), strict=True)
        return _with_columns(self.frame, dict(zip(headings, map(list, columns), strict=True)))


def is_frame(value: object) -> bool:
    return not isinstance(value, str | Path) and hasattr(type(value), "columns")


@contextmanager
def as_files(
    source: Files | Frame | None, layout: FileLayout, optional: bool = False, by_id: bool = False
) -> Iterator[tuple[list[Path], SavedFrame | None]]:
    """Yield the paths to read, with the frame if `source` is one. An error in the block names the frame's own row.

    With `by_id`, a frame may have ids in place of texts.
    """
    if not is_frame(source):
        yield as_paths(source, optional=optional), None  # pyright: ignore[reportArgumentType]
        return
    with tempfile.TemporaryDirectory(prefix="tuitbert-") as folder:
        saved = save_frame(source, layout, Path(folder), by_id=by_id)
        with naming_frames([saved]):
            yield [saved.path], saved


def save_frame(
    native: Any, layout: FileLayout, folder: Path, only_labelled: bool = False, by_id: bool = False
) -> SavedFrame:
    """Write a frame's rows that have a text into `folder`, under a name that their content decides."""
    import narwhals

    frame = narwhals.from_native(native, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise UserError(f"A {type(native).__name__} cannot be read. Give a pandas or Polars frame; collect a lazy one.")
    columns = {str(name): _values(frame.get_column(name)) for name in frame.columns}
    found = find_columns(tuple(columns), layout)
    if by_id and "id" in found:
        found["text"] = found["id"]
    if "text" not in found:
        raise UserError(
            f"The frame has no column of text among {listed(columns)}. Name it with columns={{'text': NAME}}."
        )
    rows = [row for row, text in enumerate(columns[found["text"]]) if text is not None and str(text).strip()]
    if not rows:
        raise UserError(f"The frame has no texts in its column {found['text']}.")
    if missing := len(frame) - len(rows):
        say(f"{missing:,} rows have no text, and are passed over.")
    if only_labelled and "label" in found and "annotated" not in found and len(layout.named.get("label", [])) < 2:
        rows = [row for row in rows if columns[found["label"]][row] is not None] or rows
    lines = [json.dumps({name: values[row] for name, values in columns.items()}, default=_jsonable) for row in rows]
    folder.mkdir(parents=True, exist_ok=True)
    with open_atomic(path := folder / f"frame-{json_digest(lines)[:12]}.jsonl") as file:
        file.writelines(f"{line}\n" for line in lines)
    return SavedFrame(frame, path, rows)


@contextmanager
def naming_frames(frames: Sequence[SavedFrame]) -> Iterator[None]:
    """Make an error name a frame and a position in it, in place of its file and a line."""
    try:
        yield
    except UserError as error:
        message = str(error)
        for saved in frames:
            path = re.escape(str(saved.path))
            for line in set(re.findall(rf"{path}, line (\d+)", message)):
                message = re.sub(rf"{path}, line {line}\b", f"the frame, row {saved.rows[int(line) - 1]}", message)
            message = message.replace(str(saved.path), "the frame")
        raise type(error)(message) from None


def _values(series: "narwhals.Series[Any]") -> list[Any]:
    """Return a column's values, with None for each way in which a library marks a missing one."""
    pairs = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return [None if is_null or (isinstance(value, float) and value != value) else value for value, is_null in pairs]


def _jsonable(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _with_columns(frame: "narwhals.DataFrame[Any]", columns: Mapping[str, list[Any]]) -> Any:
    import narwhals

    def series(name: str, values: list[Any]) -> "narwhals.Series[Any]":
        # Polars could put no label into a column that it had typed by its nulls alone.
        needs_type = not frame.implementation.is_pandas_like() and all(value is None for value in values)
        return narwhals.new_series(name, values, narwhals.String if needs_type else None, backend=frame.implementation)

    return frame.with_columns(*(series(*each) for each in columns.items())).to_native()
