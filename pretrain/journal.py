"""What a run records as it goes: log.jsonl, TensorBoard, and signs of trouble."""

import json
import math
import os
import shutil
import statistics
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from torch.utils.tensorboard import SummaryWriter

from ..core.errors import Failure
from ..core.files import writing
from ..core.progress import say, warn
from ..core.stage import Context
from .checkpoints import TrainingState
from .zero.engine import Outcome

LOG = "log.jsonl"
TENSORBOARD = "tensorboard"
SPIKE_WINDOW = 50
SPIKE_DEVIATIONS = 6
FAILURES_TOLERATED = 10


class Diverged(Failure):
    """Raised on every rank at the same step."""


def note_health(state: TrainingState, outcome: Outcome) -> dict[str, bool]:
    """Flags for this step's line of the log. Ends the run if its steps keep failing."""
    loss = outcome.loss
    if outcome.overflowed:  # which is how fp16 finds its scale
        return {"overflow": True}
    if not math.isfinite(outcome.grad_norm) or not math.isfinite(loss):
        state.failed_in_a_row += 1
        if state.failed_in_a_row >= FAILURES_TOLERATED:
            raise Diverged(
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

    def __init__(self, work: Path, context: Context, state: TrainingState) -> None:
        self.context, self.first_step, self.first_tokens = context, state.step, state.tokens
        self.path, self.boards = work / LOG, work / TENSORBOARD
        self.marked_time, self.marked_tokens = time.perf_counter(), state.tokens

    def __enter__(self) -> Self:
        self.opened = ExitStack()
        if self.context.leads:
            self._drop_lines_after(self.first_step)
            self.file = self.opened.enter_context(self.path.open("a", encoding="utf-8"))
            self.board = self.opened.enter_context(SummaryWriter(str(self.boards), purge_step=self.first_step + 1))
        return self

    def __exit__(self, *_: object) -> None:
        self.opened.close()

    @cached_property
    def board_by_tokens(self) -> SummaryWriter:
        """TensorBoard has one x axis, so scores against tokens are a run of their own."""
        writer = SummaryWriter(str(self.boards / "by-tokens"), purge_step=self.first_tokens + 1)
        return self.opened.enter_context(writer)

    def write(self, state: TrainingState, figures: dict[str, Any]) -> None:
        if not self.context.leads:
            return
        now = time.perf_counter()
        figures = figures | {
            "tokens_per_second": round((state.tokens - self.marked_tokens) / (now - self.marked_time), 1)
        }
        self.marked_time, self.marked_tokens = now, state.tokens
        probes = {"probes": figures.pop("probes")} if "probes" in figures else {}
        finite = {name: value for name, value in figures.items() if math.isfinite(value)}
        line = {"step": state.step, **dict.fromkeys(figures), **finite, **probes, "tokens": state.tokens}
        print(json.dumps(line), file=self.file, flush=True)
        for name, value in finite.items():
            self.board.add_scalar(name, value, state.step)
        for dataset, scores in probes.get("probes", {}).items():
            self.board_by_tokens.add_scalar(f"probes/{dataset}", scores["macro_f1"], state.tokens)
            self.board_by_tokens.flush()
            say(f"{self.context.name}: {dataset} probes at {scores['macro_f1']:.1f} after {state.tokens:,} tokens")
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
        shutil.copytree(self.boards, target, copy_function=shutil.copyfile)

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
