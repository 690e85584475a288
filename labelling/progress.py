"""The progress of a pass over files of texts."""

import math
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Self

from ..core.errors import UserError
from ..core.progress import FIRST_REPORT_SECONDS, REPORT_SECONDS, format_duration, say
from ..corpus.readers.layout import FileLayout
from ..corpus.streams import can_be_read_twice, scan_records

MIN_REPORTED_TEXTS = 1000  # A pipe that is sent a text now and then has no progress worth reporting.
COUNT_AHEAD = 20  # For each text that is answered, this many are counted towards the total.


class TextProgress:
    """A context that shows the count, rate and time left: as a bar on a terminal, and otherwise as occasional lines.

    Only reading a file gives its total, so a little more of it is counted after each batch, and no answer waits long.
    """

    def __init__(self, files: list[Path], layout: FileLayout, allow_bar: bool) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        console = Console(stderr=True)
        self.bar = Progress(
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=math.inf,  # One batch of a large model may take longer than the default period.
            disable=not (allow_bar and console.is_terminal),
        )
        self.bar.add_task("", total=None, visible=False)
        self.task = self.bar.tasks[0]
        self.uncounted = scan_records(files, layout) if can_be_read_twice(files) else None
        self.total = self.done = 0
        self.next_report = FIRST_REPORT_SECONDS

    def __enter__(self) -> Self:
        self.bar.advance(self.task.id, 0)  # The rate is measured from this sample.
        if not self.bar.disable:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def advance(self, replayed: int, computed: int) -> None:
        """Record a batch. The answers that were `replayed` from a journal do not count towards the rate."""
        self.done += replayed + computed
        self.bar.advance(self.task.id, computed)
        elapsed, rate = self.task.elapsed or 0, self.task.speed
        if elapsed < FIRST_REPORT_SECONDS or not rate:
            return
        self._count_ahead(COUNT_AHEAD * computed)
        if self.total or self.done >= MIN_REPORTED_TEXTS:
            self.bar.update(self.task.id, description=self._line(rate), visible=True)
            if self.bar.disable and elapsed >= self.next_report:
                self.next_report = elapsed + min(elapsed, REPORT_SECONDS)
                say(self.task.description)

    def _count_ahead(self, limit: int) -> None:
        if self.uncounted is None:
            return
        before = self.total
        with suppress(UserError):  # The real pass reports it.
            self.total += sum(1 for _ in islice(self.uncounted, limit))
        if self.total < before + limit:
            self.uncounted = None
            self.bar.update(self.task.id, total=self.task.completed + self.total - self.done)

    def _line(self, rate: float) -> str:
        if not self.total:
            return f"{self.done:,} texts, {rate:,.0f} a second"
        bound, total = "at least " if self.uncounted else "", max(self.total, self.done)
        left = format_duration((total - self.done) / rate)
        return f"{self.done:,} of {bound}{total:,} texts, {rate:,.0f} a second, {bound}{left} left"
