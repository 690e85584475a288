"""Progress and warnings, on standard error."""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, Self, TypeVar

from .files import write_json
from .markup import escape_controls
from .stage import Context

PROGRESS_FILE = "progress.json"
REPORT_SECONDS = 30
SAVE_SECONDS = 5
FIRST_REPORT_SECONDS = 2

T = TypeVar("T")


def say(message: str) -> None:
    """Print a message to standard error, with control characters escaped."""
    if sys.stderr:  # If it is closed, `print` would mix the message into the results.
        print(escape_controls(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def format_duration(seconds: float) -> str:
    """Format a duration for people, such as `2h 05m`."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def format_epochs(epochs: float) -> str:
    """Format a number of epochs with two significant digits or more, so that a small one is not shown as zero."""
    return f"{epochs:,.1f}" if epochs >= 1 else f"{Decimal(f'{epochs:.2g}'):f}"


def batches_with_progress(texts: Sequence[T], action: str, size: int = 256) -> Iterator[Sequence[T]]:
    """Yield the texts in batches. If that takes long, say now and then how far `action` has come."""
    began = timed_from = time.monotonic()
    next_report = FIRST_REPORT_SECONDS
    for done in range(0, len(texts), size):
        now = time.monotonic()
        timed_from = now if done == size else timed_from  # the first batch pays for loading the model
        if done and now - began >= next_report:
            next_report = now - began + min((now - timed_from) / 2, REPORT_SECONDS)
            left = done > size and format_duration((now - timed_from) * (len(texts) - done) / (done - size))
            say(f"{action}: {done:,} of {len(texts):,} texts" + (f", {left} left" if left else ""))
        yield texts[done : done + size]


class StepProgress:
    """Reports a training loop's progress: a bar on a terminal, occasional lines in a log, and a file for `status`."""

    def __init__(self, context: Context, done: int, total: int) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        self.context, self.first_step, self.total = context, done, total
        self.timed_from = time.monotonic(), done
        self.last_printed = self.last_saved = -float("inf")
        self.latest: dict[str, Any] = {}
        console = Console(stderr=True)
        self.bar = Progress(
            TextColumn(context.name, markup=False),
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=console,
            disable=not (context.is_main_process and console.is_terminal),
        )
        self.task = self.bar.add_task("starting", total=total, completed=done)

    def __enter__(self) -> Self:
        self._heartbeat(0)
        if not self.bar.disable:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._heartbeat(None)
        if not self.bar.disable:
            self.bar.stop()
        self._save()

    def update(self, step: int, summary: str, loss: float | None = None) -> None:
        """Record that `step` is done. `summary` is shown beside the bar."""
        self._heartbeat(step - self.first_step)
        if not self.context.is_main_process:
            return
        now, (then, earlier_step) = time.monotonic(), self.timed_from
        seconds_per_step = (now - then) / (step - earlier_step)
        if not self.latest:
            self.timed_from = now, step  # the first step pays for warming up
        left = seconds_per_step * (self.total - step)
        line = f"step {step}/{self.total}, {summary}, {format_duration(left)} left"
        self.latest = {
            "step": step,
            "first_step": self.first_step,
            "steps": self.total,
            "loss": round(loss, 4) if loss is not None and math.isfinite(loss) else None,
            "seconds_left": round(left),
            "seconds_per_step": seconds_per_step,
            "ranks": self.context.ranks,
            "device": self.context.device,
        }
        self.bar.update(self.task, completed=step, description=line)
        if now - self.last_printed >= REPORT_SECONDS:
            self.last_printed = now
            if self.bar.disable:
                say(f"{self.context.name}: {line}")
        if now - self.last_saved >= SAVE_SECONDS:
            self.last_saved = now
            self._save()

    def _heartbeat(self, steps_done: int | None) -> None:
        """Tell the watchdog that the loop has moved. `steps_done` is None outside the loop."""
        self.context.beats += 1
        self.context.steps_done = steps_done

    def _save(self) -> None:
        if self.latest:
            with suppress(OSError):  # a full disk is reported when something that matters is written
                write_json(self.context.work / PROGRESS_FILE, self.latest)
