"""The log of a pretraining, which holds each step once however often the run is resumed."""

import json
import math
import os
import shutil
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from ..core.files import open_atomic
from ..core.progress import warn
from ..core.stage import Context, Metrics
from ..core.tracking import TrackedRun, export_tensorboard
from .checkpoints import TrainerState
from .settings import PretrainSettings
from .verdict import probe_score

LOG = "log.jsonl"


class TrainingLogger:
    """Writes log.jsonl and reports to the trackers, on rank 0 only."""

    def __init__(
        self, work: Path, context: Context, settings: PretrainSettings, state: TrainerState, peak_speed: float | None
    ) -> None:
        """`peak_speed` is the tokens a second at which the GPUs would reach their peak, if that is known."""
        self.peak_speed = peak_speed
        self.context, self.settings, self.first_step, self.path = context, settings, state.step, work / LOG
        self.last_time, self.last_tokens = time.perf_counter(), state.tokens

    def __enter__(self) -> Self:
        self.opened = ExitStack()
        if self.context.is_main_process:
            history = map(_curves, self._drop_lines_after(self.first_step))
            self.file = self.opened.enter_context(self.path.open("a", encoding="utf-8"))
            self.tracked = self.opened.enter_context(TrackedRun(self.settings, self.context, self.path.parent, history))
        return self

    def __exit__(self, *error: Any) -> None:
        self.opened.__exit__(*error)

    def log(self, state: TrainerState, metrics: Metrics) -> None:
        if not self.context.is_main_process:
            return
        now, name = time.perf_counter(), self.context.name
        scalars = metrics | {"tokens_per_second": round((state.tokens - self.last_tokens) / (now - self.last_time), 1)}
        if self.peak_speed:
            scalars["mfu"] = round(scalars["tokens_per_second"] / self.peak_speed, 4)
        self.last_time, self.last_tokens = now, state.tokens
        nested = {key: scalars.pop(key) for key, value in metrics.items() if isinstance(value, dict)}
        # JSON has no NaN or infinity, so those are written as null.
        finite = {key: value for key, value in scalars.items() if math.isfinite(value)}
        line = {"step": state.step, **dict.fromkeys(scalars), **finite, **nested, "tokens": state.tokens}
        print(json.dumps(line), file=self.file, flush=True)
        self.tracked.log(_curves(line))
        if "spike" in metrics:
            warn(f"{name}: the loss jumped to {metrics['loss']:.3f} at step {state.step}.")
        if "skipped" in metrics:
            warn(f"{name}: step {state.step} was skipped, because its loss or gradient is not finite.")

    def sync(self) -> None:
        """Flush the log to disk. Call this before a checkpoint, so that no step that it covers can go missing."""
        if self.context.is_main_process:
            os.fsync(self.file.fileno())

    def export(self) -> None:
        shutil.copyfile(self.path, self.context.output / LOG)
        export_tensorboard(self.context)

    def _drop_lines_after(self, step: int) -> list[Metrics]:
        """Remove the steps that are about to be repeated and any line that a crash cut short, and return the rest."""
        lines, kept = self.path.read_text("utf-8", "replace").splitlines() if self.path.exists() else [], []
        with open_atomic(self.path) as file:
            for line in lines:
                try:
                    if (parsed := json.loads(line))["step"] <= step:
                        print(line, file=file)
                        kept.append(parsed)
                except ValueError:
                    continue
        return kept


def _curves(line: Metrics) -> Metrics:
    """Return a line of the log, with a number of its own for each probe and for each corpus's held-out loss."""
    probes = {f"probes/{name}": probe_score(scores)[1] for name, scores in line.get("probes", {}).items()}
    return line | probes | {f"heldout_by_data/{name}": loss for name, loss in line.get("heldout_by_data", {}).items()}
