"""The launcher: it starts a stage's workers, forwards signals to them, and ends them all when one fails."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from ...core.errors import Failure, OutOfMemory, Stopped, UserError
from ...core.parallel import usable_cores
from ...core.progress import warn
from ...core.settings import Resources, TrainingResources, parse_duration
from ...core.stage import WORKER_ENVIRONMENT, Metrics
from ...slurm.allocation import SlurmTask
from .hangs import DEFAULT_HANG_LIMIT, Heartbeat, Watchdog
from .worker import STOP_SIGNALS

TICK_SECONDS = 30
# After one rank fails, the others get this long to report an earlier cause of their own.
GRACE_SECONDS = 1


@dataclass(frozen=True)
class Placement:
    """Which ranks this process starts, and where all ranks rendezvous."""

    ranks: int
    local: Sequence[tuple[int, int]]  # the rank and local rank of each
    rendezvous: str
    stalls: Path | None = None  # a folder that the watchdogs of all ranks share
    needs_gpu: bool = False


@contextmanager
def on_this_machine(resources: Resources) -> Iterator[Placement]:
    """Place all of a stage's ranks on this machine."""
    ranks = (resources.processes or max(1, visible_gpus())) if isinstance(resources, TrainingResources) else 1
    # A rendezvous through a file needs no free port.
    with tempfile.TemporaryDirectory(prefix="tuitbert-") as folder:
        yield Placement(ranks, [(rank, rank) for rank in range(ranks)], f"file://{folder}/rendezvous", Path(folder))


def as_slurm_task(task: SlurmTask, needs_gpu: bool, stalls: Path | None = None) -> Placement:
    """Place one rank in this srun task."""
    return Placement(task.tasks, [(task.rank, task.local_rank)], task.rendezvous, stalls, needs_gpu)


def visible_gpus() -> int:
    """Count the visible GPUs without importing torch."""
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
    present = sum(line.startswith("GPU ") for line in listing.splitlines())
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return present if chosen is None else min(present, sum(item not in ("", "-1") for item in chosen.split(",")))


class StopRequests:
    """A context in which stop signals are recorded and forwarded to the workers. A second Ctrl-C kills them."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self.workers: list[Popen[str]] = []

    def __enter__(self) -> "StopRequests":
        # Only the main thread may handle signals, and `tuitbert.run` can be called from any.
        handled = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
        self._previous = {number: signal.signal(number, self._receive) for number in handled}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _receive(self, number: int, _: object) -> None:
        is_second_interrupt = number == signal.SIGINT and number in self.received
        if number == signal.SIGINT and not is_second_interrupt:
            os.write(2, b"\nStopping after this step. Press Ctrl-C again to stop without saving.\n")
        self.received.append(number)
        for worker in self.workers:
            worker.send_signal(signal.SIGKILL if is_second_interrupt else signal.SIGTERM)


def launch(job: dict[str, Any], placement: Placement, stop: StopRequests, on_tick: Callable[[], None]) -> Metrics:
    """Run this process's ranks to the end, and return the first one's metrics.

    After running out of GPU memory they are started again with half the micro-batch. `on_tick` is called regularly.
    """
    while True:
        try:
            return _launch_once(job, placement, stop, on_tick)
        except OutOfMemory as error:
            if not placement.rendezvous.startswith("file:"):
                raise  # the job's script starts all its tasks again
            warn(f"{job['context']['name']}: {error}")
            placement = replace(placement, rendezvous=f"{placement.rendezvous}+")


def _launch_once(job: dict[str, Any], placement: Placement, stop: StopRequests, on_tick: Callable[[], None]) -> Metrics:
    workers = stop.workers = []
    watchdog, next_tick = _make_watchdog(job, placement), time.monotonic() + TICK_SECONDS
    job = job | {"needs_gpu": placement.needs_gpu, "heartbeat_seconds": watchdog and watchdog.period}
    with ThreadPoolExecutor(len(placement.local)) as pool:
        try:
            for rank, local_rank in placement.local:
                workers.append(_start(job, placement, rank, local_rank))
                if stop.received:
                    workers[-1].terminate()
            futures = [
                pool.submit(_wait_for_worker, worker, rank, watchdog)
                for worker, (rank, _) in zip(workers, placement.local, strict=True)
            ]
            while pending := [future for future in futures if not future.done()]:
                if any(
                    future.result()["status"] not in (0, Stopped.exit_status) for future in futures if future.done()
                ):
                    wait(pending, GRACE_SECONDS)
                    break
                if wait(pending, watchdog.period if watchdog else TICK_SECONDS, FIRST_COMPLETED).done:
                    continue
                if watchdog:
                    watchdog.check()
                if time.monotonic() >= next_tick:
                    next_tick = time.monotonic() + TICK_SECONDS
                    on_tick()
            results = [future.result() for future in futures if future.done()]
        finally:
            for worker in workers:
                worker.kill()
    if stop.received.count(signal.SIGINT) > 1:
        raise Stopped("stopped without saving.")
    if failures := [result for result in results if result["status"]]:
        # When one rank fails the others follow, so the earliest failure is the cause.
        cause = min(failures, key=lambda result: (result["status"] == Stopped.exit_status, result["time"]))
        if cause.get("again"):
            raise OutOfMemory(cause["message"])
        raise {each.exit_status: each for each in (Failure, UserError, Stopped)}[cause["status"]](cause["message"])
    return results[0]["metrics"]


def _make_watchdog(job: dict[str, Any], placement: Placement) -> Watchdog | None:
    # One process on a CPU may just be slow, so it has no limit by default.
    default = DEFAULT_HANG_LIMIT if placement.ranks > 1 or placement.needs_gpu else None
    limit = job["settings"]["resources"].get("hang_limit") or default
    return Watchdog(parse_duration(limit), placement.ranks, placement.stalls) if limit and placement.stalls else None


def _start(job: dict[str, Any], placement: Placement, rank: int, local_rank: int) -> Popen[str]:
    """Start one worker, and send it its job."""
    cores = usable_cores(int(os.environ.get("SLURM_CPUS_PER_TASK", 0)) * len(placement.local))
    environment = WORKER_ENVIRONMENT | {"OMP_NUM_THREADS": str(max(1, cores // len(placement.local)))}
    if len(placement.local) == placement.ranks and sys.platform == "linux":
        environment["GLOO_SOCKET_IFNAME"] = "lo"
    environment |= os.environ
    if placement.ranks > 1:
        # accelerate looks here to learn that it is one of several, and then finds our process group.
        numbers = {"RANK": rank, "LOCAL_RANK": local_rank, "WORLD_SIZE": placement.ranks}
        environment = {"MASTER_ADDR": "127.0.0.1"} | environment | {key: str(value) for key, value in numbers.items()}
    # Signals wait, blocked, until the worker has its handlers. -P keeps the current folder off its import path.
    unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        command = [sys.executable, "-P", "-m", f"{__package__}.worker"]
        worker = Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=environment)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
    place = {
        "rank": rank,
        "local_rank": local_rank,
        "ranks": placement.ranks,
        "rendezvous": placement.rendezvous,
    }
    print(json.dumps(job | {"context": job["context"] | place}), file=worker.stdin, flush=True)
    return worker


def _wait_for_worker(worker: Popen[str], rank: int, watchdog: Watchdog | None) -> dict[str, Any]:
    """Read a worker's messages until it exits, and return how it ended."""
    assert worker.stdout and worker.stdin
    result = None
    with worker.stdout, worker.stdin:
        # A worker that is killed may leave half a line.
        for message in (json.loads(line) for line in worker.stdout if line.endswith("\n")):
            if "heartbeat" not in message:
                result = message
            elif watchdog:
                watchdog.receive(rank, Heartbeat(**message["heartbeat"]))
        code = worker.wait()
    if watchdog:
        watchdog.forget(rank)
    if result and code == 0:
        return result
    if -code in STOP_SIGNALS:
        return {"status": Stopped.exit_status, "message": "stopped.", "time": 0}
    ending = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
    hint = " The system does that when memory runs out." if code == -signal.SIGKILL else ""
    message = f"rank {rank} {ending}.{hint} The same command goes on from what was last saved."
    return {"status": Failure.exit_status, "message": message, "time": 0}
