"""Shares and their intervals as a picture."""

from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ....core.outputs import Output
from ....core.printable import printable
from ....corpus.settings import WHOLE_SPLIT
from ..destinations import suffix_of
from .groups import BLANK

MOST_TICKS = 24


def draw(lines: list[dict[str, Any]], output: Output, over_time: bool) -> None:
    """Periods as a line with a band for each label, and other groups as bars with whiskers."""
    if over_time:
        lines = [line for line in lines if line["group"] not in (WHOLE_SPLIT, BLANK)]
    groups, labels = (list(dict.fromkeys(line[key] for line in lines)) for key in ("group", "label"))
    figures = np.array([[line[key] for key in ("share", "low", "high")] for line in lines])
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure((9, 4.5), dpi=150, layout="constrained")
        axes, places, marks = figure.subplots(), np.arange(len(groups)), []
        for at in range(len(labels)):
            share, low, high = figures[at :: len(labels)].T
            if over_time:
                marks += axes.plot(places, share, marker="o", markersize=3)
                axes.fill_between(places, low, high, alpha=0.15)
            else:
                width = 0.8 / len(labels)
                marks += [axes.bar(places - 0.4 + (at + 0.5) * width, share, width, yerr=[share - low, high - share])]
        step = -(-len(groups) // MOST_TICKS)
        slant = {"rotation": 45, "ha": "right"} if len(groups) > 6 else {}
        axes.set_xticks(places[::step], [printable(name)[:30] for name in groups[::step]], **slant)
        axes.set(ylim=(0, None), title="Share of the texts, with 95% intervals")
        axes.yaxis.set_major_formatter(PercentFormatter(decimals=0))
        figure.legend(marks, list(map(printable, labels)), loc="outside right upper", frameon=False)
        with output.drafting() as draft:
            figure.savefig(draft, format=suffix_of(output.path))
