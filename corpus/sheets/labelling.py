"""The rows of a spreadsheet, with a model's answer added to each text."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...core.errors import UserError, listed
from ...core.progress import say, warn
from ..readers import Broken, Layout, Record
from ..readers.archives import sources_in
from ..readers.formats import grid_of
from ..readers.grid import Cells, Grid, Table
from ..readers.layout import plain

if TYPE_CHECKING:
    from ...tasks.task import Answer, Task


class Line(NamedTuple):
    number: int
    cells: Cells
    added: list[str | float]  # empty for a title, a broken row or a row without a text


@dataclass(frozen=True)
class Sheet:
    lines: Iterable[Line]
    width: int  # the added cells go after this many
    texts: frozenset[int]  # the columns that hold tweets
    origin: Grid | None = None  # the table that it is a copy of


@dataclass(frozen=True)
class Labeller:
    task: "Task"
    score: "Callable[[list[Record]], list[Answer]]"
    batch_size: int
    marks_domain: bool
    pass_over: Callable[[Broken], None]
    others: Mapping[str, Callable[[Record], str]]  # by their headings, the columns that a new sheet has after the text

    def headings(self, table: Table) -> list[str | float]:
        """Names that no column has yet. Beside true labels ours is not called `label`, or it would be read instead."""
        first, *others = self.task.headings
        taken = {plain(name) for name in table.header} | ({first} if "label" in table.columns else set())
        names = [f"predicted_{first}" if first in taken else first, *others, *["in_domain"] * self.marks_domain]
        endings = (f"_{number}" if number > 1 else "" for number in count(1))
        ending = next(each for each in endings if taken.isdisjoint(plain(name + each) for name in names))
        return [name + ending for name in names]

    def cells(self, records: list[Record]) -> Iterator[list[str | float]]:
        for answer in self.score(records) if records else []:
            cells = [self.task.rounded(cell) if isinstance(cell, float) else cell for cell in self.task.cells(answer)]
            yield [*cells, *[str(answer.get("in_domain")).lower()] * self.marks_domain]


@contextmanager
def sheet_from(
    files: list[Path], layout: Layout, batches: Iterable[list[Record]], labeller: Labeller
) -> Iterator[Sheet]:
    """A copy of the input if that is one table, and otherwise the ids and texts of `batches`."""
    layout = layout.only("text", "context")
    width = _table_width(files[0], layout) if len(files) == 1 and files[0].is_file() else None
    if width is None:
        if len(files) > 1 and not labeller.others:
            warn("of several files only the ids and texts are kept. Name others with --keep, or label each on its own.")
        yield Sheet(_new_lines(batches, labeller), 2 + len(labeller.others), frozenset({1}))
        return
    sources = sources_in(files[0], layout)
    with grid_of(next(sources), layout) as grid:
        assert grid
        if not grid.table.header:
            say(f"The table has no header. The added columns are: {listed(labeller.headings(grid.table))}.")
        texts = frozenset(at for field, at in grid.table.columns.items() if field in ("text", "context", "parent"))
        yield Sheet(_copied_lines(grid, labeller), width, texts, grid)


def _table_width(path: Path, layout: Layout) -> int | None:
    width = None
    for source in sources_in(path, layout):
        with grid_of(source, layout) as grid:
            if grid is None or width is not None:
                return None
            if "text" not in grid.table.columns:
                raise UserError(f"{source.path} has no column of text. Name it with --column text=NAME.")
            width, broken, sound = grid.table.width, None, False
            for number, cells in grid.lines:
                width = max(width, _filled_width(_kept(cells)))
                if not sound and (row := grid.row(number, cells)):
                    broken, sound = broken or row, isinstance(row, Record)
            if isinstance(broken, Broken) and not sound:
                raise source.refusal(broken.line, broken.reason)
    return width


def _kept(cells: Cells | Broken) -> Cells:
    """A broken row stays in the copy, with a question mark for each byte that fits no character."""
    return [cell.encode(errors="replace").decode() for cell in cells.cells] if isinstance(cells, Broken) else cells


def _filled_width(cells: Cells) -> int:
    return max((at for at, cell in enumerate(cells, 1) if cell not in (None, "")), default=0)


def _copied_lines(grid: Grid, labeller: Labeller) -> Iterator[Line]:
    while batch := list(islice(grid.lines, labeller.batch_size)):
        rows = [grid.row(number, cells) for number, cells in batch]
        for broken in (row for row in rows if isinstance(row, Broken)):
            labeller.pass_over(replace(broken, file=str(grid.source.path)))
        records = [row for row in rows if isinstance(row, Record) and row.text]
        added = dict(zip((record.line for record in records), labeller.cells(records), strict=True))
        if grid.table.header:
            added[grid.table.skipped_lines] = labeller.headings(grid.table)
        yield from (Line(number, _kept(cells), added.get(number, [])) for number, cells in batch)


def _new_lines(batches: Iterable[list[Record]], labeller: Labeller) -> Iterator[Line]:
    numbers = count(1)
    yield Line(next(numbers), ["id", "text", *labeller.others], labeller.headings(Table(1, 2, {})))
    for batch in batches:
        for record, added in zip(batch, labeller.cells(batch), strict=True):
            yield Line(
                next(numbers), [record.id, record.text, *(cell(record) for cell in labeller.others.values())], added
            )
