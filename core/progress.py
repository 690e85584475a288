"""Progress and warnings, on standard error."""

import math
import sys
import time
from contextlib import suppress
from typing import Any, Self

from .files import write_json
from .printable import printable
from .stage import Context

PROGRESS_FILE = "progress.json"
REPORT_SECONDS = 30
RECORD_SECONDS = 5


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


class StepProgress:
    """A bar on a terminal, an occasional line in a log file, and a record that other commands can read."""

    def __init__(self, context: Context, done: int, total: int) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        self.context, self.first, self.total = context, done, total
        self.since = time.monotonic(), done
        self.reported = self.recorded = -float("inf")
        self.latest: dict[str, Any] = {}
        console = Console(stderr=True)
        self.bar = Progress(
            TextColumn(context.name, markup=False),
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=console,
            disable=not (context.leads and console.is_terminal),
        )
        self.task = self.bar.add_task("starting", total=total, completed=done)

    def __enter__(self) -> Self:
        self._beat(0)
        if not self.bar.disable:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._beat(None)
        if not self.bar.disable:
            self.bar.stop()
        self._record()

    def update(self, step: int, figures: str, loss: float | None = None) -> None:
        self._beat(step - self.first)
        if not self.context.leads:
            return
        now, (then, earlier_step) = time.monotonic(), self.since
        pace = (now - then) / (step - earlier_step)
        if not self.latest:
            self.since = now, step  # the first step pays for warming up
        left = pace * (self.total - step)
        line = f"step {step}/{self.total}, {figures}, {clock(left)} left"
        self.latest = {
            "step": step,
            "first_step": self.first,
            "steps": self.total,
            "loss": round(loss, 4) if loss is not None and math.isfinite(loss) else None,
            "seconds_left": round(left),
            "seconds_per_step": pace,
            "ranks": self.context.ranks,
            "device": self.context.device,
        }
        self.bar.update(self.task, completed=step, description=line)
        if now - self.reported >= REPORT_SECONDS:
            self.reported = now
            if self.bar.disable:
                say(f"{self.context.name}: {line}")
        if now - self.recorded >= RECORD_SECONDS:
            self.recorded = now
            self._record()

    def _beat(self, steps_done: int | None) -> None:
        self.context.beats += 1
        self.context.steps_done = steps_done

    def _record(self) -> None:
        if self.latest:
            with suppress(OSError):  # a full disk is reported when something that matters is written
                write_json(self.context.work / PROGRESS_FILE, self.latest)
