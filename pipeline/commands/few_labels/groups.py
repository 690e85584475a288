"""Dividing texts by a column, by their file, or by their date."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from ....core.errors import UserError
from ....corpus.readers import Layout, Record
from ....corpus.readers.layout import USUAL_NAMES, plain
from .dates import days_of

PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(day.weekday())).isoformat(),  # named after its Monday
    "month": lambda day: day.isoformat()[:7],
}
BLANK = "(none)"


def layout_for(by: str | None, layout: Layout) -> Layout:
    """A column that is named for one field is lost to the others, and the model may need the context."""
    named = {"group": [by]} if by and not _is_context(by, layout) and (by.isdecimal() or not layout.positions) else {}
    return replace(layout, named={**layout.named, **named}).only("id", "text", "context", "group", "date", "round")


def groups_of(records: list[Record], by: str, layout: Layout) -> list[str | None]:
    """None for a row without a value. A column of that very name comes first."""
    values = [record.context if _is_context(by, layout) else record.group for record in records]
    if any(values):
        return values
    if by == "file":
        several = len({Path(record.file).name for record in records}) == len({record.file for record in records})
        return [Path(record.file).name if several else record.file for record in records]
    return [day and PERIODS[by](day) for day in days_of(records)] if by in PERIODS else values


def require_groups(groups: list[str | None], by: str) -> None:
    if not any(groups):
        if by in PERIODS:
            raise UserError(f"--by {by}: no date could be read. Name the column of dates with --column date=NAME.")
        raise UserError(f"--by {by}: there is no such column. Give a column's heading, or day, week, month or file.")
    if len(set(groups)) > max(50, len(groups) / 3):
        raise UserError(
            f"--by {by}: that makes {len(set(groups)):,} groups of {len(groups):,} texts, too small to have shares. "
            "For dates, try --by week or --by month."
        )


def _is_context(column: str, layout: Layout) -> bool:
    return plain(column) in map(plain, layout.named.get("context", USUAL_NAMES["context"]))
