"""Saying how far a run is, and how long it has left."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ....core.errors import UserError
from ....core.progress import REPORT_SECONDS, clock, say
from ....corpus.readers import Layout, Record, read_rows
from ..streams import can_be_read_twice

FIRST_REPORT_SECONDS = 2
ROWS_AT_ONCE = 1000


class Pace:
    """Only reading a file tells how many texts it has. That is done in turns with the work, so no answer waits long."""

    def __init__(self, files: list[Path], layout: Layout) -> None:
        self.has_end = can_be_read_twice(files)
        self.uncounted: Iterator[object] | None = _records(files, layout) if self.has_end else None
        self.total = self.done = self.computed = 0
        self.began = self.since = time.monotonic()
        self.seconds, self.due = 0.0, FIRST_REPORT_SECONDS

    def advance(self, recalled: int, computed: int) -> None:
        spent = time.monotonic() - self.since
        self.done += recalled + computed
        if computed:
            self.computed, self.seconds = self.computed + computed, self.seconds + spent
        elapsed = time.monotonic() - self.began
        if elapsed >= FIRST_REPORT_SECONDS:
            self._count(time.monotonic() + spent)
        # A pipe that is asked a text now and then has no progress to speak of.
        if elapsed >= self.due and computed and (self.has_end or self.done >= ROWS_AT_ONCE):
            self.due = elapsed + min(elapsed, REPORT_SECONDS)
            say(self._line())
        self.since = time.monotonic()

    def _count(self, until: float) -> None:
        while self.uncounted and time.monotonic() < until:
            found = sum(1 for _ in islice(self.uncounted, ROWS_AT_ONCE))
            self.total += found
            if found < ROWS_AT_ONCE:
                self.uncounted = None

    def _line(self) -> str:
        rate = self.computed / self.seconds
        if not self.has_end:
            return f"{self.done:,} texts, {rate:,.0f} a second"
        bound, total = "at least " * bool(self.uncounted), max(self.total, self.done)
        left = clock((total - self.done) / rate)
        return f"{self.done:,} of {bound}{total:,} texts, {rate:,.0f} a second, {bound}{left} left"


def _records(files: list[Path], layout: Layout) -> Iterator[Record]:
    with suppress(UserError):  # which the work itself will meet
        yield from (row for path in files for row in read_rows(path, layout) if isinstance(row, Record))
