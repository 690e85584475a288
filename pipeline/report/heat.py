"""The figures of an explain stage as grids of layers by heads."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...explain.settings import HEADS_FILE
from .runs import Run


@dataclass(frozen=True)
class Cell:
    head: str
    value: float
    strength: float  # from -1 to 1
    marked: bool


@dataclass(frozen=True)
class Grid:
    title: str
    rows: list[list[Cell]]


class HeadMaps:
    def __init__(self, run: Run) -> None:
        self.metrics, self.figures = run.metrics, run.read(HEADS_FILE)
        self.heads: dict[str, Any] = self.figures["heads"]

    def switched_off(self) -> list[Grid]:
        intact = self.figures["intact"]
        lost = {"Macro-F1": self._each(lambda head: intact["macro_f1"] - head["off"]["macro_f1"])}
        marks = {}
        for label, carriers in self.metrics["class_heads"].items():
            title = f"F1 of {label}"
            lost[title] = self._each(lambda head, label=label: intact["f1"][label] - head["off"]["f1"][label])
            marks[title] = carriers
        return self._grids(lost, marks=marks)

    def loss(self) -> list[Grid]:
        """In a large model few heads change any prediction, but each moves the loss."""
        intact = self.figures["intact"]["loss"]
        return self._grids({"Loss × 100": self._each(lambda head: 100 * (head["off"]["loss"] - intact))})

    def lexicon_groups(self) -> list[Grid]:
        """What each group's words receive, as a multiple of what the other words do."""
        groups = next(iter(self.heads.values()))["received"]
        multiples = {
            group.capitalize(): self._each(lambda head, group=group: _multiple(head["received"], group))
            for group in groups
            if group != "other" and "other" in groups
        }
        return self._grids(multiples, lambda multiple: math.log2(min(8, max(1 / 8, multiple))))

    def polarity_ratio(self) -> list[Grid]:
        usual = self.metrics["polarity_ratio"]["all_words"]
        ratios = {"Polar words among the most attended, %": self._each(lambda head: head["polarity_ratio"])}
        return self._grids(ratios, lambda ratio: ratio - usual)

    def _each(self, figure: Callable[[Any], float]) -> dict[str, float]:
        return {name: figure(head) for name, head in self.heads.items()}

    def _grids(
        self,
        maps: dict[str, dict[str, float]],
        centred: Callable[[float], float] = float,
        marks: dict[str, list[str]] | None = None,
    ) -> list[Grid]:
        """With one scale of colour for all."""
        largest = max((abs(centred(value)) for values in maps.values() for value in values.values()), default=0) or 1
        grids, width = [], self.metrics["heads"]
        for title, values in maps.items():
            marked = (marks or {}).get(title, [])
            cells = [Cell(head, value, centred(value) / largest, head in marked) for head, value in values.items()]
            grids.append(Grid(title, [cells[start : start + width] for start in range(0, len(cells), width)]))
        return grids


def _multiple(received: dict[str, float], group: str) -> float:
    # Sparse attention can give a whole group exactly nothing.
    return (received[group] + 1e-6) / (received["other"] + 1e-6)
