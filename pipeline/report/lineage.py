"""Lays out the graph of which artifact was made from which, in layers from left to right (Sugiyama's method).

matplotlib has no graph layout, and Graphviz is a program that a compute node may lack.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean

from .runs import Run

BOX_HEIGHT, GAP, ROW_GAP, PADDING = 42, 26, 10, 18
LETTER_WIDTH = 7.25  # of the monospaced font in the boxes


@dataclass(eq=False)
class Node:
    """A box. Without a title it is a dummy node, at which a long edge crosses a column."""

    title: str = ""
    kind: str = ""
    run: Run | None = None
    parents: list["Node"] = field(default_factory=list)
    x: float = 0
    y: float = 0  # of its middle
    width: float = 0

    @property
    def height(self) -> float:
        return BOX_HEIGHT if self.title else 0


@dataclass(frozen=True)
class Diagram:
    """The placed boxes, and their edges as SVG path data."""

    boxes: list[Node]
    edges: list[str]
    width: float
    height: float


def lay_out(runs: Sequence[Run]) -> Diagram:
    """Return the diagram of these runs, and of the inputs that they took from outside the store."""
    columns = _assign_columns(_build_nodes(runs))
    _assign_coordinates(columns)
    nodes = [node for column in columns for node in column]
    edges = [_edge_path(parent, node) for node in nodes for parent in node.parents]
    width = max((node.x + node.width for node in nodes), default=0)
    height = max((node.y + node.height / 2 for node in nodes), default=0)
    return Diagram([node for node in nodes if node.title], edges, width, height)


def _build_nodes(runs: Sequence[Run]) -> list[Node]:
    stored = {run: Node(run.title, run.kind if run.finished else f"{run.kind}, unfinished", run) for run in runs}
    external: dict[str, Node] = {}
    for run, node in stored.items():
        for used in run.inputs:
            if source := run.sources.get(used.get("artifact", "")):
                node.parents.append(stored[source])
                continue
            for key, kind in (("hub", "from the hub"), ("folder", "folder"), ("artifact", "not in this store")):
                if key in used:
                    node.parents.append(external.setdefault(used[key], Node(used[key].rpartition("/")[2], kind)))
    return [*stored.values(), *external.values()]


def _assign_columns(nodes: Sequence[Node]) -> list[list[Node]]:
    """Add dummy nodes so that every edge joins neighbouring columns. The long edges from one node share them."""

    @cache
    def min_depth(node: Node) -> int:
        return max((min_depth(parent) + 1 for parent in node.parents), default=0)

    depths = {node: min_depth(node) for node in nodes}
    # A node without parents stands just before its first child.
    for root in (node for node in nodes if not node.parents):
        depths[root] = min((depths[node] - 1 for node in nodes if root in node.parents), default=0)
    columns = [
        [node for node in nodes if depths[node] == depth] for depth in range(max(depths.values(), default=0) + 1)
    ]

    @cache
    def extend_to(node: Node, depth: int) -> Node:
        if depth == depths[node]:
            return node
        dummy = Node(parents=[extend_to(node, depth - 1)])
        columns[depth].append(dummy)
        return dummy

    for node in nodes:
        node.parents = [extend_to(parent, depths[node] - 1) for parent in dict.fromkeys(node.parents)]
    return columns


def _assign_coordinates(columns: list[list[Node]]) -> None:
    """Centre each column, and order its nodes by the mean height of their parents, which avoids crossings."""
    heights = [sum(node.height + ROW_GAP for node in column) - ROW_GAP for column in columns]
    x = 0.0
    for column, height in zip(columns, heights, strict=True):
        column.sort(key=lambda node: fmean(parent.y for parent in node.parents) if node.parents else float("inf"))
        letters = max((max(len(node.title), len(node.kind)) for node in column), default=0)
        width, y = round(PADDING + LETTER_WIDTH * letters), (max(heights) - height) / 2
        for node in column:
            node.x, node.y, node.width = x, y + node.height / 2, width
            y += node.height + ROW_GAP
        x += width + GAP


def _edge_path(parent: Node, node: Node) -> str:
    start, middle = parent.x + parent.width, node.x - GAP / 2
    crossing = "" if node.title else f"h{node.width}"
    return f"M{start},{parent.y}C{middle},{parent.y} {middle},{node.y} {node.x},{node.y}{crossing}"
