"""Draws the page's charts with matplotlib, as SVG to put inline.

Titles and legends can hold users' text, so the templates write them as HTML. A chart holds only numbers and the name
of its axis.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

COLOURS = ("#2563b0", "#d9730d", "#98a2b3", "#12a37f", "#a855c7", "#c9a100", "#e0457b", "#1ab4cf")
MUTED, RULE = "#667085", "#e3e6ec"  # as in style.css
ROW_HEIGHT = 30  # pixels, of the table rows that an interval plot stands beside
MAX_MARKERS = 30  # a longer series is drawn as a bare line

_STYLE = {
    "svg.fonttype": "none",  # text stays text, which the browser draws in the page's font
    "text.parse_math": False,
    "path.simplify": False,
    "font.family": "DejaVu Sans",
    "font.size": 10.5,
    "lines.linewidth": 1.6,
    "lines.markeredgewidth": 0,
    "grid.color": RULE,
    "axes.autolimit_mode": "round_numbers",
    "axes.axisbelow": True,
    "axes.labelcolor": MUTED,
    **{f"axes.{axis}margin": 0 for axis in "xy"},
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in (("labelcolor", MUTED), ("major.pad", 6))},
    **{"xtick.bottom": False, "ytick.left": False},
}

Point = tuple[float, float]


@dataclass(frozen=True)
class LineChart:
    """Named series of points on shared axes."""

    title: str
    x_label: str
    series: dict[str, list[Point]]
    log_x: bool = False


class Estimate(NamedTuple):
    """A value, with its 95% confidence interval if it has one."""

    value: float
    interval: Sequence[float] | None = None


class ChartRenderer:
    """Renders the charts of one page. Its ids are unique within the page, and the same on every run."""

    def __init__(self) -> None:
        self._numbers = count()

    def lines(self, chart: LineChart) -> Markup:
        """Return a line chart that scales with its container. Pointing at a marker shows its value."""
        with self._axes(312, 168, Bbox.from_extents(48, 35, 298, 160)) as axes:
            if chart.log_x:
                axes.set_xscale("log")
                axes.minorticks_off()
                axes.xaxis.set_major_formatter(lambda tick, _position: f"{tick:.0e}".replace("e+", "e"))
            else:
                _set_ticks(axes.xaxis, integer=True)
            _set_ticks(axes.yaxis)
            for index, points in enumerate(chart.series.values()):
                marker = "o" if len(points) <= MAX_MARKERS else ""
                xs, ys = zip(*points, strict=True)
                axes.plot(xs, ys, color=colour(index), marker=marker, ms=5, clip_on=False, gid=f"series-{index}")
            axes.set_xlabel(chart.x_label)
            axes.grid(axis="y")
            svg = _to_svg(axes)
        for index, points in enumerate(chart.series.values()):
            markers = svg.findall(f".//g[@class='series-{index}']//use")
            for marker, (_, value) in zip(markers, points, strict=False):
                ElementTree.SubElement(marker, "title").text = format_number(value)
        del svg.attrib["width"], svg.attrib["height"]
        return _to_markup(svg, chart.title)

    def intervals(self, rows: Sequence[Sequence[Estimate | None]], label: str, from_zero: bool = False) -> Markup:
        """Return a dot-and-whisker plot to stand beside a table, with its axis in the header and a band for each row.

        A row has an estimate, or None, for each system.
        """
        width, height = 340, ROW_HEIGHT * (len(rows) + 1)
        with self._axes(width, height, Bbox.from_extents(28, 0, width - 16, height - ROW_HEIGHT)) as axes:
            _set_ticks(axes.xaxis)
            for top, row in enumerate(rows):
                for index, estimate in enumerate(row):
                    if estimate is not None:
                        _draw_estimate(axes, estimate, top + (index + 1) / (len(row) + 1), index)
            if from_zero:
                axes.axvline(0, color=MUTED, linewidth=1, clip_on=False)
            axes.set(ylim=(len(rows), 0), yticks=range(len(rows) + 1), yticklabels=[])
            axes.tick_params(labeltop=True, labelbottom=False)
            axes.grid()
            svg = _to_svg(axes)
        svg.attrib |= {"width": str(width), "height": str(height)}
        return _to_markup(svg, label)

    @contextmanager
    def _axes(self, width: int, height: int, area: Bbox) -> Iterator[Axes]:
        """Yield the axes of a new figure, in our style whatever the user's matplotlibrc says. Sizes are in pixels."""
        # Without a salt, matplotlib gives random ids to markers and clip paths.
        with style.context(["default", _STYLE, {"svg.hashsalt": str(next(self._numbers))}]):
            figure = Figure((width / 72, height / 72), frameon=False)  # its SVG has 72 units to the inch
            bounds = (area.x0 / width, area.y0 / height, area.width / width, area.height / height)
            yield figure.add_axes(bounds, frameon=False)


def colour(index: int) -> str:
    """Return the colour of a series, for its line and its legend alike."""
    return COLOURS[index % len(COLOURS)]


def format_number(value: Any) -> str:
    """Format a count or a large number as a whole number, and any other number to four digits. None is a dash."""
    if value is None:
        return "–"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def _draw_estimate(axes: Axes, estimate: Estimate, y: float, system: int) -> None:
    look = {"color": colour(system), "clip_on": False}
    if estimate.interval:
        axes.plot(estimate.interval, [y, y], solid_capstyle="butt", gid="whisker", **look)
    axes.plot(estimate.value, y, marker="o", ms=6 if system else 8, gid="estimate", **look)


def _set_ticks(axis: Any, integer: bool = False) -> None:
    """Ask for a few round ticks. Call it before plotting, since the limits are rounded to them."""
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=integer, min_n_ticks=1))
    axis.set_major_formatter(lambda tick, _position: _tick_label(tick))


def _tick_label(tick: float) -> str:
    """Abbreviate thousands and millions. matplotlib's EngFormatter would also write a rate of 0.001 as 1m."""
    for size, unit in ((1e6, "M"), (1e3, "k")):
        if abs(tick) >= size:
            return f"{tick / size:.10g}{unit}"
    return f"{round(tick, 14) + 0:.10g}"


def _to_svg(axes: Axes) -> ElementTree.Element:
    """Save the figure, and strip what only a file of its own may have. Each `gid` becomes a class."""
    figure: Any = axes.figure
    figure.savefig(file := io.StringIO(), format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = ElementTree.fromstring(file.getvalue())
    for element in svg.iter():
        element.tag = element.tag.rpartition("}")[2]  # HTML needs no namespaces
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        if element.tag == "g" and "id" in element.attrib:  # every figure numbers its groups from 1
            element.set("class", element.attrib.pop("id"))
    for definitions in svg.findall("defs[style]"):  # inline, its rules would apply to the whole page
        svg.remove(definitions)
    return svg


def _to_markup(svg: ElementTree.Element, label: str) -> Markup:
    svg.attrib |= {"role": "img", "aria-label": label}
    return Markup(" ".join(ElementTree.tostring(svg, "unicode").split()))
