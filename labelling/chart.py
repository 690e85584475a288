"""Draws prevalence estimates with their confidence intervals, the plain count, and the sentences that go with them."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..core.markup import escape_controls
from ..core.outputs import Output
from ..corpus.settings import WHOLE_SPLIT
from .groups import NO_GROUP
from .shares import Shares

MAX_TICKS = 24
CAPTION_WIDTH, LINE_INCHES = 135, 0.15
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "svg.fonttype": "none"}


def write_chart(table: Shares, output: Output, over_time: bool) -> None:
    """Draw periods as a line with a band for each label, and other groups as bars with error bars."""
    rows = [row for row in table if not over_time or row.group not in (WHOLE_SPLIT, NO_GROUP)]
    groups, labels = list(dict.fromkeys(row.group for row in rows)), list(dict.fromkeys(row.label for row in rows))
    figures = np.array([(row.share, row.low, row.high, row.counted) for row in rows], np.float64)
    sentences = map(escape_controls, [*table.findings, *table.notes])
    caption = [line for sentence in sentences for line in textwrap.wrap(sentence, CAPTION_WIDTH)]
    with rc_context(_STYLE):
        figure = Figure((9, 4.5 + LINE_INCHES * len(caption)), dpi=150, layout="constrained")
        axes, x, handles, crosses = figure.subplots(), np.arange(len(groups)), [], []
        for index, (share, low, high, counted) in enumerate(figures.reshape(len(groups), -1, 4).transpose(1, 2, 0)):
            if over_time:
                handles += axes.plot(at := x, share, marker="o", markersize=3)
                axes.fill_between(x, low, high, alpha=0.15)
            else:
                width = 0.8 / len(labels)
                at = x - 0.4 + (index + 0.5) * width
                handles.append(axes.bar(at, share, width, yerr=[share - low, high - share]))
            crosses = axes.plot(at, counted, "x", color=f"C{index}" if over_time else "black", markersize=4)
        step = math.ceil(len(groups) / MAX_TICKS)
        slant = {"rotation": 45, "ha": "right"} if len(groups) > 6 else {}
        axes.set_xticks(x[::step], [escape_controls(name)[:30] for name in groups[::step]], **slant)
        if table.are_ratings:
            axes.set(title="Mean rating, with 95% intervals")
        else:
            axes.set(ylim=(0, None), title="Share of the texts, with 95% intervals")
            axes.yaxis.set_major_formatter(PercentFormatter(decimals=0))
        names = [*map(escape_controls, labels), "counted"]
        figure.legend([*handles, *crosses], names, loc="outside right upper", frameon=False)
        figure.supxlabel("\n".join(caption), x=0.01, ha="left", fontsize=8)
        with output.atomic_write() as draft:
            figure.savefig(draft, format=output.suffix)
