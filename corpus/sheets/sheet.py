"""Builds the rows of a spreadsheet to write, with a model's prediction beside each text."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...core.errors import UserError, listed
from ...core.progress import say, warn
from ...tasks.formatting import Cell, column_names, rounded_cells
from ..readers import Record
from ..readers.archives import open_sources
from ..readers.formats import open_grid
from ..readers.grid import Cells, Grid
from ..readers.heuristics.header import TableSchema
from ..readers.layout import FileLayout, normalize_name
from ..readers.record import BrokenLine

if TYPE_CHECKING:
    from ...tasks.task import Answer, Task


class SheetRow(NamedTuple):
    """A row's own cells, and those to add after them."""

    number: int
    cells: Cells
    added: list[Cell]  # empty for a title, a broken row or a row without a text


@dataclass(frozen=True)
class Sheet:
    """A table to write. Its rows are computed as they are read, so they can be read only once."""

    rows: Iterable[SheetRow]
    width: int  # the added cells go after this many
    text_columns: frozenset[int]
    origin: Grid | None = None  # the table that it is a copy of


@dataclass(frozen=True)
class Labeller:
    """Turns a model's predictions into the columns to add."""

    task: "Task"
    predict: "Callable[[list[Record]], list[Answer]]"
    batch_size: int
    adds_in_domain: bool
    on_broken: Callable[[BrokenLine], None]
    extra_columns: Mapping[str, Callable[[Record], str]]  # what a new sheet has after the text, by heading

    def headings(self, table: TableSchema) -> list[Cell]:
        """Return headings for the added columns that no column of the table has yet."""
        first, *rest = column_names(self.task)
        # Beside true labels, a column headed `label` would later be read in their place.
        taken = {normalize_name(name) for name in table.header} | ({first} if "label" in table.columns else set())
        names = [f"predicted_{first}" if first in taken else first, *rest]
        if self.adds_in_domain:
            names.append("in_domain")
        suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
        suffix = next(each for each in suffixes if taken.isdisjoint(normalize_name(name + each) for name in names))
        return [name + suffix for name in names]

    def cells(self, records: list[Record]) -> Iterator[list[Cell]]:
        """Yield the cells to add for each record."""
        for answer in self.predict(records) if records else []:
            cells = rounded_cells(self.task, answer)
            if self.adds_in_domain:
                cells.append(bool(answer.get("in_domain")))
            yield cells


@contextmanager
def labelled_sheet(
    files: list[Path], layout: FileLayout, batches: Iterable[list[Record]], labeller: Labeller
) -> Iterator[Sheet]:
    """Yield a labelled copy of the input if it is one table, and otherwise a new sheet of the records in `batches`."""
    layout = layout.only("text", "context")
    width = _table_width(files[0], layout) if len(files) == 1 and files[0].is_file() else None
    if width is None:
        if len(files) > 1 and not labeller.extra_columns:
            warn("with several files, only the ids and texts are kept. Add columns with --keep, or label each alone.")
        yield Sheet(_new_rows(batches, labeller), 2 + len(labeller.extra_columns), frozenset({1}))
        return
    sources = open_sources(files[0], layout)
    with open_grid(next(sources)) as grid:
        assert grid
        if not grid.table.header:
            say(f"The table has no header. The added columns are: {listed(labeller.headings(grid.table))}.")
        columns = grid.table.columns
        texts = frozenset(index for field, index in columns.items() if field in ("text", "context", "parent"))
        yield Sheet(_copied_rows(grid, labeller), width, texts, grid)


def _table_width(path: Path, layout: FileLayout) -> int | None:
    """Return the width of the file's widest row, or None unless the file holds exactly one table."""
    width = None
    for source in open_sources(path, layout):
        with open_grid(source) as grid:
            if grid is None or width is not None:
                return None
            if "text" not in grid.table.columns:
                raise UserError(f"{source.path} has no column of text. Name it with --column text=NAME.")
            width, broken, any_readable = grid.table.width, None, False
            for number, cells in grid.lines:
                width = max(width, _filled_width(_cells_to_copy(cells)))
                if not any_readable and (row := grid.row(number, cells)):
                    broken, any_readable = broken or row, isinstance(row, Record)
            if isinstance(broken, BrokenLine) and not any_readable:
                raise source.refusal(broken.line, broken.reason)
    return width


def _cells_to_copy(cells: Cells | BrokenLine) -> Cells:
    """Return a row's cells. A broken row stays in the copy, with a question mark for each undecodable byte."""
    return [cell.encode(errors="replace").decode() for cell in cells.cells] if isinstance(cells, BrokenLine) else cells


def _filled_width(cells: Cells) -> int:
    return max((number for number, cell in enumerate(cells, 1) if cell not in (None, "")), default=0)


def _copied_rows(grid: Grid, labeller: Labeller) -> Iterator[SheetRow]:
    while batch := list(islice(grid.lines, labeller.batch_size)):
        rows = [grid.row(number, cells) for number, cells in batch]
        for broken in (row for row in rows if isinstance(row, BrokenLine)):
            labeller.on_broken(replace(broken, file=str(grid.source.path)))
        records = [row for row in rows if isinstance(row, Record) and row.text]
        added = dict(zip((record.line for record in records), labeller.cells(records), strict=True))
        if grid.table.header:
            added[grid.table.skipped_lines] = labeller.headings(grid.table)
        yield from (SheetRow(number, _cells_to_copy(cells), added.get(number, [])) for number, cells in batch)


def _new_rows(batches: Iterable[list[Record]], labeller: Labeller) -> Iterator[SheetRow]:
    numbers = count(1)
    yield SheetRow(next(numbers), ["id", "text", *labeller.extra_columns], labeller.headings(TableSchema(1, 2, {})))
    for batch in batches:
        for record, added in zip(batch, labeller.cells(batch), strict=True):
            extras = (cell(record) for cell in labeller.extra_columns.values())
            yield SheetRow(next(numbers), [record.id, record.text, *extras], added)
