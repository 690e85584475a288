"""A watchdog that finds the rank that hangs, from outside the training loop and without the ranks' own network.

A thread in each worker sends its parent heartbeats that say where the main thread is. When one rank hangs, all soon
stand still. Each parent then writes its ranks' last heartbeats to a shared folder, and the first to time out reads them
all and names the rank at fault.
"""

import os
import re
import socket
import sys
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...core.errors import Failure
from ...core.files import read_json, write_json
from ...core.progress import format_duration
from ...core.stage import Context

DEFAULT_HANG_LIMIT = "20m"
# This covers the rendezvous, compiling and saving. After 30 minutes torch would give up without naming a rank.
LONG_LIMIT_SECONDS = 25 * 60
MAX_PERIOD_SECONDS = 5
MAX_MISSED_HEARTBEATS = 4
MAX_RANKS_NAMED = 4
HANG_REPORT = "verdict.json"
PACKAGE = str(Path(__file__).parents[2])
# On a GPU a collective returns at once, and the rank stands at whatever next needs a result.
BLOCKING_CALL = re.compile(r"\.(item|tolist|cpu|wait|synchronize|run_backward)\(")


@dataclass(frozen=True)
class Heartbeat:
    """Where a worker's main thread is."""

    beats: int = 0
    watched: bool = False  # it is in a training loop or a collective; other work has no time limit
    stepping: bool = False  # it is past the first step
    waiting: bool = False  # it seems to be waiting for other ranks
    place: str = ""


def take_heartbeat(context: Context) -> Heartbeat:
    """Inspect the main thread's stack. This runs in another thread."""
    stack = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident or 0])
    collective = "/torch/distributed/" in stack[-1].filename
    ours = next((frame for frame in reversed(stack) if _is_ours(frame.filename)), stack[-1])
    return Heartbeat(
        context.beats,
        watched=collective or context.steps_done is not None,
        stepping=bool(context.steps_done),
        waiting=collective or bool(BLOCKING_CALL.search(stack[-1].line or "")),
        place=f"{ours.name} ({ours.filename.removeprefix(PACKAGE + os.sep)}:{ours.lineno})",
    )


def _is_ours(file: str) -> bool:
    # A checkout may hold its own environment.
    return file.startswith(PACKAGE) and "site-packages" not in file.removeprefix(PACKAGE)


class Watchdog:
    """Watches the ranks that one process started.

    Time is counted in its own checks, so a job that Slurm suspends is not taken for hung.
    """

    def __init__(self, limit: float, ranks: int, folder: Path) -> None:
        self.limit, self.ranks, self.folder = limit, ranks, folder
        self.period = min(MAX_PERIOD_SECONDS, limit / 10)
        self._checked = time.monotonic()
        self._latest: dict[int, tuple[Heartbeat, float]] = {}
        self._now = 0.0
        self._last_progress: dict[int, float] = {}
        self._published: dict[int, dict[str, Any]] = {}

    def receive(self, rank: int, heartbeat: Heartbeat) -> None:
        """Record a rank's heartbeat."""
        if not heartbeat.watched or rank not in self._latest or heartbeat.beats != self._latest[rank][0].beats:
            self._last_progress[rank] = self._now
        self._latest[rank] = heartbeat, self._now

    def forget(self, rank: int) -> None:
        """Stop watching a rank that has exited."""
        self._latest.pop(rank, None)

    def check(self) -> None:
        """Raise `Failure`, naming the rank at fault, if any rank has stood still for longer than its limit."""
        before, self._checked = self._checked, time.monotonic()
        self._now += min(self._checked - before, 2 * self.period)
        overdue = 0.0
        for rank, (heartbeat, received_at) in list(self._latest.items()):
            stalled_for = self._now - self._last_progress[rank]
            limit = self.limit if heartbeat.stepping else max(self.limit, LONG_LIMIT_SECONDS)
            responsive = self._now - received_at < MAX_MISSED_HEARTBEATS * self.period
            self._publish(rank, heartbeat if stalled_for >= self.limit / 2 else None, responsive)
            overdue = max(overdue, limit if heartbeat.watched and stalled_for >= limit else 0)
        if overdue:
            stalled = format_duration(overdue)
            message = f"{self._describe_stall()}, and nothing has moved for {stalled} (resources.hang_limit)."
            # This is written before any worker is killed, so that the ranks which then fail can report the cause.
            write_json(self.folder / HANG_REPORT, message)
            raise Failure(f"{message} The same command goes on from what was last saved.")

    def _publish(self, rank: int, stalled_at: Heartbeat | None, responsive: bool) -> None:
        """Write a stalled rank's last heartbeat to the shared folder, or remove it if the rank moves again."""
        host = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
        if not stalled_at:
            if self._published.pop(rank, None):
                (self.folder / str(rank)).unlink()
        elif (stall := asdict(stalled_at) | {"responsive": responsive, "host": host}) != self._published.get(rank):
            self.folder.mkdir(parents=True, exist_ok=True)
            write_json(self.folder / str(rank), stall)
            self._published[rank] = stall

    def _describe_stall(self) -> str:
        """Name the likeliest ranks to be at fault: silent, then not waiting, then behind, then alone where they are."""
        stalls = {}
        for rank in range(self.ranks):
            with suppress(FileNotFoundError):
                stalls[rank] = read_json(self.folder / str(rank))
        if absent := [rank for rank in range(self.ranks) if rank not in stalls]:
            return _join_findings([f"rank {rank} hangs or is lost: the others wait for it" for rank in absent])
        places = Counter(stall["place"] for stall in stalls.values())
        scores = {
            rank: (stall["responsive"], stall["waiting"], stall["beats"], places[stall["place"]])
            for rank, stall in stalls.items()
        }
        least = min(scores.values())
        suspects = {rank: stalls[rank] for rank in stalls if scores[rank] == least}
        if len(suspects) == self.ranks > 1 and len(places) == 1:
            return f"all {self.ranks} ranks hang in {stalls[0]['place']}, as when a GPU or the network fails"
        return _join_findings([_describe_rank(rank, stall) for rank, stall in suspects.items()])


def _describe_rank(rank: int, stall: dict[str, Any]) -> str:
    where = f"in {stall['place']}" if stall["responsive"] else "and is silent"
    return f"rank {rank} on {stall['host']} hangs {where}"


def _join_findings(findings: list[str]) -> str:
    more = len(findings) - MAX_RANKS_NAMED
    return "; ".join(findings[:MAX_RANKS_NAMED]) + (f"; so do {more} more" if more > 0 else "")
