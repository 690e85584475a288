"""Divides texts into groups by a column, by their file or by their date."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..corpus.dates import StreamedDates, is_numeric_date, record_date, record_dates
from ..corpus.readers import Record
from ..corpus.readers.layout import COLUMN_ALIASES, FileLayout, normalize_name
from ..corpus.streams import scan_records

if TYPE_CHECKING:
    from numpy.typing import NDArray

# For each kind of period, the name of the one that a day falls in.
PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(day.weekday())).isoformat(),  # its Monday
    "month": lambda day: day.isoformat()[:7],
}
NO_GROUP = "(none)"


def grouping_layout(layout: FileLayout, by: str | None = None) -> FileLayout:
    """Return a layout that reads the texts, with all that `group_names` may need."""
    # A column can fill only one field, so that of the context, which the model may need, is not made the group.
    if by and not _is_context(by, layout) and (by.isdecimal() or not layout.positions):
        layout = replace(layout, named={**layout.named, "group": [by]})
    return layout.only("id", "text", "context", "author", "group", "date", "round")


def group_names(records: list[Record], by: str, layout: FileLayout) -> list[str | None]:
    """Return each record's group, or None if it has none. A column named `by` wins over a period or the file."""
    names = [record.context if _is_context(by, layout) else record.group for record in records]
    if not any(names):
        names = _file_names(records) if by == "file" else _period_names(records, by)
    if (count := len(set(names))) > max(50, len(names) / 3):
        raise UserError(
            f"--by {by}: that makes {count:,} groups of {len(names):,} texts, which are too small to have shares. "
            "For dates, try --by week or --by month."
        )
    return names


class StreamedGroups:
    """Gives each record of a stream the group that `group_names` would. `reading` is the layout that reads them."""

    def __init__(self, paths: list[Path], by: str | None, layout: FileLayout, reading: FileLayout) -> None:
        self.by, self.reading, self.by_context = by, reading, bool(by) and _is_context(by or "", layout)
        self.dates = StreamedDates(lambda: scan_records(paths, reading))
        self.distinct_names = len({path.name for path in paths}) == len(paths) and all(map(Path.is_file, paths))
        self.found = False

    @property
    def has_column(self) -> bool:
        return ("context" if self.by_context else "group") in self.reading.seen

    def __call__(self, record: Record) -> str | None:
        name = record.context if self.by_context else record.group
        if not (name or self.has_column):
            if self.by == "file":
                name = Path(record.file).name if self.distinct_names else record.file
            elif self.by in PERIODS:
                month_first = is_numeric_date(record.date or "") and bool(self.dates.orders.get(record.file))
                name = PERIODS[self.by](day) if (day := record_date(record, month_first)) else None
        self.found |= bool(name)
        return name

    def require_found(self) -> None:
        if self.by and not self.found:
            raise _no_groups(self.by)


def _no_groups(by: str) -> UserError:
    if by in PERIODS:
        return UserError(f"--by {by}: no date could be read. Name the column of dates with --column date=NAME.")
    return UserError(f"--by {by}: there is no such column. Give a column's heading, or day, week, month or file.")


def numbered_groups(names: list[str | None]) -> "tuple[list[str], NDArray]":
    """Return the different groups, with numbers sorted by value and NO_GROUP last, and the index of each record's."""
    import numpy as np

    titles = sorted(
        {name or NO_GROUP for name in names},
        key=lambda name: (name == NO_GROUP, name.zfill(20) if name.isdecimal() else name),
    )
    numbers = {title: number for number, title in enumerate(titles)}
    return titles, np.array([numbers[name or NO_GROUP] for name in names], np.int64)


def _file_names(records: list[Record]) -> list[str | None]:
    """Return the name of each record's file, or its whole path if two files share a name."""
    paths = {record.file for record in records}
    are_distinct = len({Path(path).name for path in paths}) == len(paths)
    return [Path(record.file).name if are_distinct else record.file for record in records]


def _period_names(records: list[Record], by: str) -> list[str | None]:
    if by not in PERIODS or not any(days := record_dates(records)):
        raise _no_groups(by)
    return [PERIODS[by](day) if day else None for day in days]


def _is_context(column: str, layout: FileLayout) -> bool:
    return normalize_name(column) in map(normalize_name, layout.named.get("context", COLUMN_ALIASES["context"]))
