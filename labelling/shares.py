"""The result of `shares`: its rows, and the sentences that go with them in a terminal, a workbook or a chart."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from ..core.errors import listed
from ..core.markup import html_page, text_table
from ..corpus.settings import WHOLE_SPLIT
from ..scoring.metrics import decimals_for

MEAN = "mean"  # the label of a row of ratings
COMPARISON_FIELDS = ("versus", "difference", "difference_low", "difference_high", "differs")


@dataclass(frozen=True)
class Share:
    """The prevalence of one label in one group, from 0 to 100, or a mean rating, with its 95% confidence interval."""

    group: str
    label: str
    share: float
    low: float
    high: float
    texts: int
    labelled: int
    counted: float | None = None  # the plain count of the labeller's answers, if they use the true labels' names
    versus: str | None = None  # the group from which this one differs most clearly
    difference: float | None = None  # this share less that group's
    difference_low: float | None = None  # The interval allows for all the comparisons.
    difference_high: float | None = None
    differs: bool | None = None  # whether that interval leaves out zero


class Shares(list[Share]):
    """A list of `Share`, with `notes` on what they rest on and `findings` on whether the groups differ."""

    def __init__(self, rows: Iterable[Share] = (), notes: Iterable[str] = (), are_ratings: bool = False) -> None:
        super().__init__(rows)
        self.notes, self.are_ratings = list(notes), are_ratings

    @property
    def findings(self) -> list[str]:
        if not (compared := [row for row in self if row.versus]):
            return []
        by_label = {
            row.label: [each for each in compared if each.label == row.label]
            for row in self
            if row.group == WHOLE_SPLIT
        }
        clearest = [max(rows, key=_clarity) for rows in by_label.values()]
        closing = "The intervals of differences allow for comparing every pair of groups on every label."
        if not any(row.differs for row in clearest):
            nearest = self._difference(max(clearest, key=_clarity))
            return [f"No difference between the groups is shown. The clearest gap may be chance: {nearest}", closing]
        alike = [row.label for row in clearest if not row.differs]
        return [
            *(f"The groups differ. {self._difference(row)}" for row in clearest if row.differs),
            *([f"No difference is shown in {listed(alike)}."] if alike else []),
            closing,
        ]

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of a sheet or a frame. Without groups, they have no columns for comparing those."""
        dropped = () if any(row.versus for row in self) else COMPARISON_FIELDS
        return [{name: value for name, value in asdict(row).items() if name not in dropped} for row in self]

    def __str__(self) -> str:
        return "\n".join([text_table(self._table()), *([""] if self.findings else []), *self.findings])

    def _repr_html_(self) -> str:
        return html_page(self._table(), [*self.findings, *self.notes])

    def _table(self) -> list[tuple[object, ...]]:
        show, unit = self._format, "" if self.are_ratings else "%"
        header = (
            "group",
            "label",
            MEAN if self.are_ratings else "share",
            "95% interval",
            "counted",
            "texts",
            "labelled",
        )
        rows = (
            (
                *(row.group, row.label, show(row.share, unit), f"{show(row.low)} to {show(row.high)}"),
                *(show(row.counted, unit), row.texts, row.labelled),
            )
            for row in self
        )
        return [header, *rows]

    def _difference(self, row: Share) -> str:
        show, unit = self._format, "" if self.are_ratings else " points"
        interval = f"{show(row.difference_low)} to {show(row.difference_high)}"
        return (
            f"'{row.label}' is higher in {row.group} than in {row.versus} by {show(row.difference, unit)} ({interval})."
        )

    def _format(self, value: float | None, unit: str = "") -> str:
        decimals = decimals_for(self[0].share, 2) if self.are_ratings else 1
        return "-" if value is None else f"{value:.{decimals}f}{unit}"


def _clarity(row: Share) -> float:
    """Return how far above zero a difference's interval lies, as a multiple of its width."""
    low, high = row.difference_low or 0, row.difference_high or 0
    return (low + high) / (high - low or 1) if (row.difference or 0) >= 0 else -math.inf
