"""Draws prevalence estimates with their confidence intervals."""

import math

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..core.markup import escape_controls
from ..core.outputs import Output
from .groups import NO_GROUP
from .prevalence import GroupEstimate

MAX_TICKS = 24


def write_chart(groups: list[GroupEstimate], labels: list[str], output: Output, over_time: bool) -> None:
    """Draw periods as a line with a band for each label, and other groups as bars with error bars."""
    if over_time:
        groups = [group for group in groups[1:] if group.name != NO_GROUP]  # the first is the whole file
    by_label = np.array([group.prevalence for group in groups]).T  # [labels, 3, groups]
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure((9, 4.5), dpi=150, layout="constrained")
        axes, x, handles = figure.subplots(), np.arange(len(groups)), []
        for index, (share, low, high) in enumerate(by_label):
            if over_time:
                handles += axes.plot(x, share, marker="o", markersize=3)
                axes.fill_between(x, low, high, alpha=0.15)
            else:
                width = 0.8 / len(labels)
                handles.append(
                    axes.bar(x - 0.4 + (index + 0.5) * width, share, width, yerr=[share - low, high - share])
                )
        step = math.ceil(len(groups) / MAX_TICKS)
        slant = {"rotation": 45, "ha": "right"} if len(groups) > 6 else {}
        axes.set_xticks(x[::step], [escape_controls(group.name)[:30] for group in groups[::step]], **slant)
        axes.set(ylim=(0, None), title="Share of the texts, with 95% intervals")
        axes.yaxis.set_major_formatter(PercentFormatter(xmax=1, decimals=0))
        figure.legend(handles, list(map(escape_controls, labels)), loc="outside right upper", frameon=False)
        with output.atomic_write() as draft:
            figure.savefig(draft, format=output.suffix)
