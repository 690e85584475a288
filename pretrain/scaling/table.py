"""Pretraining runs side by side, as `compare` returns them. This module imports nothing heavy."""

from dataclasses import dataclass, field
from typing import Any

from ...core.progress import format_epochs
from ...modeling.config import EncoderConfig
from ...scoring.tables import ResultTable, csv_number
from ..settings import PretrainSettings


@dataclass(frozen=True)
class PretrainingRow:
    """A pretraining's size, length and results. For a run that is only advised, the loss is a prediction."""

    run: str
    layers: int
    hidden: int
    parameters: int
    steps: int
    tokens: int
    epochs: float
    flops: float
    loss: float | None  # the held-out masked loss
    probes: dict[str, float] = field(default_factory=dict)
    interval: list[float] | None = None  # the 95% interval of a prediction

    @property
    def size(self) -> str:
        return f"{self.layers} × {self.hidden}"


@dataclass(frozen=True)
class Pretraining:
    """A finished run or pilot, with what a scaling law must know of it."""

    row: PretrainingRow
    settings: PretrainSettings
    config: EncoderConfig
    lr: float | None  # the peak rate, if the release that trained it recorded one
    data: str  # the REF of the corpus whose held-out tweets gave the loss
    loss_conditions: dict[str, Any]  # losses can be compared only if these are the same
    examples: int | None  # in its corpora, if the store has them
    from_scratch: bool
    gpu_flops: float | None  # in a second on each GPU, if it ran on any


@dataclass(frozen=True)
class PretrainingComparison(ResultTable):
    """Pretraining runs by size, length, compute and results. With a budget, `advice` is the run to train."""

    rows: list[PretrainingRow]
    advice: PretrainingRow | None = None
    findings: list[str] = field(default_factory=list)  # the sentences that explain the advice

    @property
    def _probes(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.probes))

    def _notes(self) -> list[str]:
        return self.findings

    def _display_rows(self) -> list[list[str]]:
        table = [["Run", "Size", "Parameters", "Tokens", "Epochs", "FLOPs", "Held-out loss", *self._probes]]
        for row in filter(None, [*self.rows, self.advice]):
            loss = "" if row.loss is None else f"{row.loss:.3f}"
            if row.interval:
                loss = "{:.2f} ({:.2f} to {:.2f})".format(row.loss, *row.interval)
            sizes = [f"{row.parameters:,}", f"{row.tokens:,}", format_epochs(row.epochs), f"{row.flops:.2e}"]
            probes = (f"{row.probes[name]:.3g}" if name in row.probes else "" for name in self._probes)
            table.append([row.run, row.size, *sizes, loss, *probes])
        return table

    def _csv_rows(self) -> list[list[str]]:
        keys = ["layers", "hidden", "parameters", "steps", "tokens", "epochs", "flops", "loss"]
        table = [["run", *keys, "low", "high", *self._probes]]
        for row in filter(None, [*self.rows, self.advice]):
            numbers = [*(getattr(row, key) for key in keys), *(row.interval or [None, None])]
            table.append([row.run, *map(csv_number, [*numbers, *map(row.probes.get, self._probes)])])
        return table
