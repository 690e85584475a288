"""The table for a paper."""

import csv
import sys
from statistics import stdev
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from ...core.errors import UserError
from ...core.markup import latex_table, markdown_table
from ...scoring.metrics import figure
from ..run.models import Model
from ..store.store import Store
from .common import SetOption, StoreOption
from .suite import Entry, entries_of, run_suite, suite_table

if TYPE_CHECKING:
    from ...scoring.comparison import Standing

METRIC_HELP = "One that `score` gives for the task, such as accuracy or rmse, or f1:LABEL. Default: its chief one."
MODELS_HELP = "Classifiers, of which the others are tested against the first. With --suite, encoders."
DATA_HELP = "The dataset; by default the first model's. With --suite, the folder of data sets."
SUITE_HELP = "Fine-tune each encoder on every task of this recipe, such as the bundled `suite`."

Style = Literal["markdown", "latex", "csv"]


def compare(
    models: Annotated[list[str] | None, Argument(help=MODELS_HELP, show_default=False)] = None,
    data: Annotated[str | None, Option(metavar="REF", help=DATA_HELP)] = None,
    split: Annotated[Literal["dev", "test"] | None, Option(help="Default: test if it has labels.")] = None,
    metric: Annotated[str | None, Option(help=METRIC_HELP)] = None,
    style: Annotated[Style, Option("--format")] = "markdown",
    suite: Annotated[str | None, Option(metavar="RECIPE", help=SUITE_HELP)] = None,
    overrides: SetOption = None,
    store: StoreOption = None,
) -> None:
    """Set classifiers beside their baselines, with intervals and paired tests, or encoders on a suite of tasks."""
    if suite:
        _require_no_metric(metric)
        _print_suite(run_suite(suite, models or [], data, overrides or [], Store(store)), split, style)
        return
    if overrides or not models:
        raise UserError("--set goes with --suite." if overrides else "Name some classifiers, or a --suite.")
    from .comparison import compare_models, of_different_tasks

    found = [Model(name, store) for name in models]
    if not data and (manifests := of_different_tasks(found)):
        _require_no_metric(metric)
        _print_suite(entries_of(manifests), split, style)
        return
    metric, entries = compare_models(found, Store(store), data, split, metric)
    _print(_figures(entries) if style == "csv" else _typeset(entries, metric), style)


def _require_no_metric(metric: str | None) -> None:
    if metric:
        raise UserError("--metric is for models of one task. In a table of several, each has its own.")


def _print(rows: list[list[Any]], style: Style) -> None:
    if style != "csv":
        print((markdown_table if style == "markdown" else latex_table)(rows))
        return
    # A folder's name could start as a spreadsheet's formula does.
    named = ([f"./{name}" if name.startswith(tuple("=+-@")) else name, *cells] for name, *cells in rows)
    csv.writer(sys.stdout, lineterminator="\n").writerows(named)


def _print_suite(entries: list[Entry], split: str | None, style: Style) -> None:
    def cell(value: float | None) -> str:
        return "" if value is None else f"{value:.{4 if style == 'csv' else 1}f}"

    headings, rows = suite_table(entries, split)
    _print([["Encoder", *headings], *([name, *map(cell, figures)] for name, figures in rows.items())], style)


def _typeset(entries: "list[tuple[str, Standing]]", metric: str) -> list[list[str]]:
    first = entries[0][1]
    several, seeded = len(first.by_variant) > 1, any(each.seeds[1:] for _, each in entries)
    rows = [["Model", *first.by_variant, *["Mean"] * several, "95% interval", *["Seeds"] * seeded, "Difference", "p"]]
    for name, each in entries:
        seeds = f"{figure(each.mean, metric)} ± {figure(stdev(each.seeds), metric)}" if each.seeds[1:] else ""
        scores = (figure(score, metric) for score in [*each.by_variant.values(), *[each.mean] * several])
        test = (
            ["", ""] if each.p_value is None else [figure(each.mean - first.mean, metric, "+"), f"{each.p_value:.4f}"]
        )
        interval = " to ".join(figure(end, metric) for end in each.interval)
        rows.append([name, *scores, interval, *[seeds] * seeded, *test])
    return rows


def _figures(entries: "list[tuple[str, Standing]]") -> list[list[object]]:
    rows: list[list[object]] = [
        ["model", *entries[0][1].by_variant, "mean", "low", "high", "seeds_mean", "seeds_std", "p"]
    ]
    for name, each in entries:
        seeds = [each.mean, stdev(each.seeds)] if each.seeds[1:] else [None, None]
        figures = [*each.by_variant.values(), each.mean, *each.interval, *seeds, each.p_value]
        rows.append([name, *(None if value is None else round(value, 4) for value in figures)])
    return rows
