"""The log of a pretraining, which holds each step once however often the run is resumed."""

import json
import math
import os
import shutil
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self

from torch.utils.tensorboard import SummaryWriter

from ..core.files import open_atomic
from ..core.progress import warn
from ..core.stage import Context, Metrics
from .checkpoints import TrainerState
from .verdict import probe_score

LOG, TENSORBOARD = "log.jsonl", "tensorboard"


class TrainingLogger:
    """Writes log.jsonl and TensorBoard's events, on rank 0 only."""

    def __init__(self, work: Path, context: Context, state: TrainerState, peak_speed: float | None) -> None:
        """`peak_speed` is the tokens a second at which the GPUs would reach their peak, if that is known."""
        self.peak_speed = peak_speed
        self.context, self.first_step, self.first_tokens = context, state.step, state.tokens
        self.path, self.tensorboard_folder = work / LOG, work / TENSORBOARD
        self.last_time, self.last_tokens = time.perf_counter(), state.tokens

    def __enter__(self) -> Self:
        self.opened = ExitStack()
        if self.context.is_main_process:
            self._drop_lines_after(self.first_step)
            self.file = self.opened.enter_context(self.path.open("a", encoding="utf-8"))
            writer = SummaryWriter(str(self.tensorboard_folder), purge_step=self.first_step + 1)
            self.writer = self.opened.enter_context(writer)
        return self

    def __exit__(self, *_: object) -> None:
        self.opened.close()

    @cached_property
    def writer_by_tokens(self) -> SummaryWriter:
        """TensorBoard has one x axis, so the scores that are plotted against tokens are a run of their own."""
        writer = SummaryWriter(str(self.tensorboard_folder / "by-tokens"), purge_step=self.first_tokens + 1)
        return self.opened.enter_context(writer)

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
        for key, value in finite.items():
            self.writer.add_scalar(key, value, state.step)
        for dataset, scores in nested.get("probes", {}).items():
            self.writer_by_tokens.add_scalar(f"probes/{dataset}", probe_score(scores)[1], state.tokens)
            self.writer_by_tokens.flush()
        if "spike" in metrics:
            warn(f"{name}: the loss jumped to {metrics['loss']:.3f} at step {state.step}.")
        if "skipped" in metrics:
            warn(f"{name}: step {state.step} was skipped, because its loss or gradient is not finite.")

    def sync(self) -> None:
        """Flush the logs to disk. Call this before a checkpoint, so that no step that it covers can go missing."""
        if self.context.is_main_process:
            os.fsync(self.file.fileno())
            self.writer.flush()

    def export(self) -> None:
        shutil.copyfile(self.path, self.context.output / LOG)
        shutil.copytree(self.tensorboard_folder, self.context.output / TENSORBOARD, copy_function=shutil.copyfile)

    def _drop_lines_after(self, step: int) -> None:
        """Remove the steps that are about to be repeated, including any line that a crash cut short."""
        lines = self.path.read_text("utf-8", "replace").splitlines() if self.path.exists() else []
        with open_atomic(self.path) as file:
            for line in lines:
                try:
                    if json.loads(line)["step"] <= step:
                        print(line, file=file)
                except ValueError:
                    continue
