"""The tables that `compare` returns, and their Markdown, LaTeX and CSV forms."""

import csv
import io
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean, stdev

from ..core.markup import Bold, latex_table, markdown_table
from .metrics import format_score

SIGNIFICANCE = 0.05


class ResultTable(ABC):
    """A table that prints as Markdown, which is also how Jupyter shows it."""

    def to_markdown(self) -> str:
        return "\n\n".join([markdown_table(self._display_rows()), *self._notes()])

    def to_latex(self) -> str:
        """Return a `tabular` for the booktabs package, after comments for its caption."""
        return "\n".join([*(f"% {note}" for note in self._notes()), latex_table(self._display_rows())])

    def to_csv(self) -> str:
        """Return the table with one number in each cell, to four decimals."""
        return _csv_text(self._csv_rows())

    __str__ = _repr_markdown_ = to_markdown

    def _notes(self) -> list[str]:
        """Return the paragraphs that go with the table. They are not escaped, and so hold no text of the user's."""
        return []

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
        table = [["model", *self.rows[0].variants, "mean", "low", "high", "seeds_mean", "seeds_std", "p", "difference"]]
        for row in self.rows:
            seeds = [row.mean, stdev(row.seeds)] if len(row.seeds) > 1 else [None, None]
            difference = None if row is self.rows[0] else row.mean - self.rows[0].mean
            numbers = [*row.variants.values(), row.mean, *row.interval, *seeds, row.p_value, difference]
            table.append([row.model, *map(csv_number, numbers)])
        return table


@dataclass(frozen=True)
class SuiteComparison(ResultTable):
    """The score of each encoder or baseline on each task, and its `Mean`. A task that it lacks makes both None.

    `seeds` has each seed's score, and `p_values` the test of each encoder against the first, by row and column too.
    """

    scores: dict[str, dict[str, float | None]]
    seeds: dict[str, dict[str, dict[int, float]]] = field(default_factory=dict)
    p_values: dict[str, dict[str, float]] = field(default_factory=dict)

    def to_long_csv(self) -> str:
        """Return a row for each seed of each encoder on each task."""
        rows = [["encoder", "task", "seed", "score", "p"]]
        for name, columns in self.seeds.items():
            for column, scores in columns.items():
                p = csv_number(self.p_values.get(name, {}).get(column))
                rows += [[name, column, str(seed), csv_number(score), p] for seed, score in scores.items()]
        return _csv_text(rows)

    def _display_rows(self) -> list[list[str]]:
        columns = list(next(iter(self.scores.values())))
        return [["Encoder", *columns], *([name, *(self._cell(name, each) for each in columns)] for name in self.scores)]

    def _cell(self, name: str, column: str) -> str:
        if (score := self.scores[name][column]) is None:
            return ""
        text = f"{score:.1f}"
        if len(seeds := self._seed_scores(name, column)) > 1:
            text += f" ± {stdev(seeds):.1f}"
        if self.p_values.get(name, {}).get(column, 1) < SIGNIFICANCE:
            text += "†"
        rivals = [round(each, 1) for scores in self.scores.values() if (each := scores[column]) is not None]
        return Bold(text) if len(rivals) > 1 and round(score, 1) == max(rivals) else text

    def _seed_scores(self, name: str, column: str) -> list[float]:
        """Return a cell's score with each seed. The mean has them only if all its tasks had the same seeds."""
        columns = self.seeds.get(name, {})
        if column in columns:
            return list(columns[column].values())
        if len({tuple(each) for each in columns.values()}) != 1:
            return []
        return list(map(fmean, zip(*(each.values() for each in columns.values()), strict=True)))

    def _notes(self) -> list[str]:
        counts = {len(scores) for columns in self.seeds.values() for scores in columns.values()}
        seeds = " or ".join(map(str, sorted(counts)))
        notes = [f"Mean ± standard deviation over {seeds} seeds."] if counts - {1} else []
        if self.p_values:
            over = "the texts alone, with one seed" if counts == {1} else "both the texts and the seeds"
            over += ", or over the texts alone where there is one seed" if counts > {1} else ""
            notes.append(f"† differs from the first row at p < {SIGNIFICANCE}, with Holm's correction, over {over}.")
            notes.append("The mean and the baselines are not tested.")
        return [" ".join(notes)] if notes else []

    def _csv_rows(self) -> list[list[str]]:
        table = [["Encoder", *next(iter(self.scores.values()))]]
        for name, scores in self.scores.items():
            table.append([name, *("" if value is None else f"{value:.4f}" for value in scores.values())])
        return table


def csv_number(value: float | None) -> str:
    return "" if value is None else str(round(value, 4))


def _csv_text(table: list[list[str]]) -> str:
    text = io.StringIO()
    # A spreadsheet would run a folder's name that starts like a formula.
    rows = ([f"./{name}" if name[:1] in "=+-@" else name, *cells] for name, *cells in table)
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
