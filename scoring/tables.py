"""The tables that `compare` returns, and their Markdown, LaTeX and CSV forms."""

import csv
import io
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from statistics import stdev

from ..core.markup import latex_table, markdown_table
from .metrics import format_score


class ResultTable(ABC):
    """A table that prints as Markdown, which is also how Jupyter shows it."""

    def to_markdown(self) -> str:
        return markdown_table(self._display_rows())

    def to_latex(self) -> str:
        """Return a `tabular` for the booktabs package."""
        return latex_table(self._display_rows())

    def to_csv(self) -> str:
        """Return the table with one number in each cell, to four decimals."""
        text = io.StringIO()
        # A spreadsheet would run a folder's name that starts like a formula.
        rows = ([f"./{name}" if name[:1] in "=+-@" else name, *cells] for name, *cells in self._csv_rows())
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue()

    __str__ = _repr_markdown_ = to_markdown

    @abstractmethod
    def _display_rows(self) -> list[list[str]]: ...

    @abstractmethod
    def _csv_rows(self) -> list[list[str]]: ...


@dataclass(frozen=True)
class ComparisonRow:
    """The scores of one model or baseline. With several seeds, each score is their mean."""

    model: str
    variants: dict[str, float]
    mean: float  # over the variants
    interval: list[float]  # the 95% bootstrap confidence interval of the mean
    seeds: list[float]  # each seed's mean over the variants
    p_value: float | None  # of a paired randomisation test against the first row, with Holm's correction


@dataclass(frozen=True)
class Comparison(ResultTable):
    """Classifiers and their baselines on one split, by one metric. `rows` has the models first, in the order given."""

    metric: str
    split: str
    rows: list[ComparisonRow]

    def _display_rows(self) -> list[list[str]]:
        rows, shown = self.rows, partial(format_score, metric=self.metric)
        columns = [["Model", *(row.model for row in rows)]]
        columns += [[name, *(shown(row.variants[name]) for row in rows)] for name in rows[0].variants]
        if len(rows[0].variants) > 1:
            columns.append(["Mean", *(shown(row.mean) for row in rows)])
        columns.append(["95% interval", *(" to ".join(map(shown, row.interval)) for row in rows)])
        spreads = [f"{shown(row.mean)} ± {shown(stdev(row.seeds))}" if len(row.seeds) > 1 else "" for row in rows]
        if any(spreads):
            columns.append(["Seeds", *spreads])
        columns.append(["Difference", "", *(shown(row.mean - rows[0].mean, sign="+") for row in rows[1:])])
        columns.append(["p", "", *(f"{row.p_value:.4f}" for row in rows[1:])])
        return [list(row) for row in zip(*columns, strict=True)]

    def _csv_rows(self) -> list[list[str]]:
        table = [["model", *self.rows[0].variants, "mean", "low", "high", "seeds_mean", "seeds_std", "p"]]
        for row in self.rows:
            seeds = [row.mean, stdev(row.seeds)] if len(row.seeds) > 1 else [None, None]
            numbers = [*row.variants.values(), row.mean, *row.interval, *seeds, row.p_value]
            table.append([row.model, *("" if value is None else str(round(value, 4)) for value in numbers)])
        return table


@dataclass(frozen=True)
class SuiteComparison(ResultTable):
    """The score of each encoder or baseline on each task, and its `Mean`. A task that it lacks makes both None."""

    scores: dict[str, dict[str, float | None]]

    def _display_rows(self, decimals: int = 1) -> list[list[str]]:
        table = [["Encoder", *next(iter(self.scores.values()))]]
        for name, scores in self.scores.items():
            table.append([name, *("" if value is None else f"{value:.{decimals}f}" for value in scores.values())])
        return table

    def _csv_rows(self) -> list[list[str]]:
        return self._display_rows(decimals=4)
