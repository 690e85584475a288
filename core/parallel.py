"""Process pools and prefetching on this machine's cores."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, pairwise
from typing import TypeVar

from .errors import Failure, Stopped
from .progress import REPORT_SECONDS, say

Job = TypeVar("Job")
Result = TypeVar("Result")


def usable_cores(wanted: int | None = None) -> int:
    """Return how many cores to use: `wanted` or else Slurm's allocation, and no more than the process may run on."""
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(present, wanted or int(os.environ.get("SLURM_CPUS_PER_TASK", present)))


def for_each(name: str, function: Callable[[Job], None], jobs: Sequence[Job], processes: int) -> None:
    """Call `function`, which saves its own result, on each job in a process pool. The first failure ends them all."""
    reported = time.monotonic()

    def report(done: int) -> None:
        nonlocal reported
        if done < len(jobs) and time.monotonic() - reported >= REPORT_SECONDS:
            reported = time.monotonic()
            say(f"{name}: {done} of {len(jobs)} shards")

    if min(processes, len(jobs)) < 2:
        for done, job in enumerate(jobs, 1):
            function(job)
            report(done)
        return
    others = set(multiprocessing.active_children())
    # Forking is unsafe here, because Arrow and tokenizers run threads of their own.
    with ProcessPoolExecutor(min(processes, len(jobs)), multiprocessing.get_context("spawn"), _follow_parent) as pool:
        try:
            for done, future in enumerate(as_completed([pool.submit(function, job) for job in jobs]), 1):
                future.result()
                report(done)
        except BrokenProcessPool:
            raise Failure(
                "A worker process was killed, as happens when memory runs out. Lower resources.cpus or raise "
                "resources.memory; the same command goes on from the finished shards."
            ) from None
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def _follow_parent() -> None:
    """Make a pool's worker exit with its parent, and leave Ctrl-C to the parent."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(Stopped.exit_status)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def prefetched(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """Yield the result of each job. A thread does the work, and stays one job ahead of the caller."""
    with ThreadPoolExecutor(1) as pool:
        for ready, _upcoming in pairwise(chain((pool.submit(work, job) for job in jobs), [None])):
            assert ready is not None
            yield ready.result()
