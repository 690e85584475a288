"""What a run records as it goes: log.jsonl, TensorBoard, and signs of trouble."""

import json
import math
import os
import shutil
import statistics
import time
from typing import Any, Self

from torch.utils.tensorboard import SummaryWriter

from ..core.errors import Failure
from ..core.files import writing
from ..core.progress import warn
from ..core.stage import Context
from .checkpoints import TrainingState

LOG = "log.jsonl"
TENSORBOARD = "tensorboard"
SPIKE_WINDOW = 50
SPIKE_DEVIATIONS = 6
FAILURES_TOLERATED = 10


def note_health(state: TrainingState, loss: float, grad_norm: float) -> dict[str, bool]:
    """Flags for this step's line of the log. Ends the run if its steps keep failing."""
    if not math.isfinite(grad_norm) or not math.isfinite(loss):
        state.failed_in_a_row += 1
        if state.failed_in_a_row >= FAILURES_TOLERATED:
            raise Failure(
                f"The loss or its gradient has not been finite since step {state.step - state.failed_in_a_row + 1}; "
                f"stopped at step {state.step}. None of those steps changed the weights. "
                "Go back to a checkpoint with resume_from and a lower optimizer.lr."
            )
        return {"skipped": True}
    recent, state.failed_in_a_row = state.recent_losses, 0
    spike = len(recent) >= 10 and loss > statistics.fmean(recent) + SPIKE_DEVIATIONS * statistics.stdev(recent)
    state.recent_losses = [*recent, loss][-SPIKE_WINDOW:]
    return {"spike": True} if spike else {}


class Journal:
    """Only the leading rank writes."""

    def __init__(self, context: Context, state: TrainingState) -> None:
        self.context, self.first_step = context, state.step
        self.path = context.work / LOG
        self.marked_time, self.marked_tokens = time.perf_counter(), state.tokens

    def __enter__(self) -> Self:
        if self.context.leads:
            self._drop_lines_after(self.first_step)
            self.file = self.path.open("a", encoding="utf-8")
            self.board = SummaryWriter(str(self.context.work / TENSORBOARD), purge_step=self.first_step + 1)
        return self

    def __exit__(self, *_: object) -> None:
        if self.context.leads:
            self.board.close()
            self.file.close()

    def write(self, state: TrainingState, figures: dict[str, Any]) -> None:
        if not self.context.leads:
            return
        now = time.perf_counter()
        figures = figures | {
            "tokens_per_second": round((state.tokens - self.marked_tokens) / (now - self.marked_time), 1)
        }
        self.marked_time, self.marked_tokens = now, state.tokens
        finite = {name: value for name, value in figures.items() if math.isfinite(value)}
        line = {"step": state.step, **dict.fromkeys(figures), **finite, "tokens": state.tokens}
        print(json.dumps(line), file=self.file, flush=True)
        for name, value in finite.items():
            self.board.add_scalar(name, value, state.step)
        if "spike" in figures:
            warn(f"{self.context.name}: the loss jumped to {figures['loss']:.3f} at step {state.step}.")
        if "skipped" in figures:
            warn(f"{self.context.name}: step {state.step} was skipped, because its loss or gradient is not finite.")

    def sync(self) -> None:
        """Call before a checkpoint, so that no step it covers can go missing from the log."""
        if self.context.leads:
            os.fsync(self.file.fileno())
            self.board.flush()

    def export(self) -> None:
        shutil.copyfile(self.path, self.context.output / LOG)
        target = self.context.output / TENSORBOARD
        shutil.copytree(self.context.work / TENSORBOARD, target, copy_function=shutil.copyfile)

    def _drop_lines_after(self, step: int) -> None:
        """Those steps are about to be done again. A line that a crash cut short is always among them."""
        lines = self.path.read_text("utf-8", "replace").splitlines() if self.path.exists() else []
        with writing(self.path) as file:
            for line in lines:
                try:
                    if json.loads(line)["step"] <= step:
                        print(line, file=file)
                except ValueError:
                    continue
