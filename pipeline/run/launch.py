"""Starting a stage's worker processes, passing signals on to them, and seeing that none outlives the others."""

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
from ...core.settings import Resources, TrainingResources, seconds
from ...core.stage import Metrics
from ...slurm.allocation import SlurmTask
from .hangs import USUAL_LIMIT, Pulse, Watch
from .variables import WORKER_ENVIRONMENT
from .worker import STOP_SIGNALS

HEARTBEAT_SECONDS = 30
# After one rank fails, the others get this long to report an earlier cause of their own.
GRACE_SECONDS = 1


@dataclass(frozen=True)
class Placement:
    """Which ranks this process starts, and how all of them meet."""

    ranks: int
    own: Sequence[tuple[int, int]]  # rank, and its number on this machine
    rendezvous: str
    stalls: Path | None = None  # a folder that all their parents see, in which to find out which rank hangs
    needs_gpu: bool = False


@contextmanager
def on_this_machine(resources: Resources) -> Iterator[Placement]:
    ranks = (resources.processes or max(1, visible_gpus())) if isinstance(resources, TrainingResources) else 1
    # Meeting through a file needs no free port.
    with tempfile.TemporaryDirectory(prefix="tuitbert-") as folder:
        yield Placement(ranks, [(rank, rank) for rank in range(ranks)], f"file://{folder}/rendezvous", Path(folder))


def as_slurm_task(task: SlurmTask, needs_gpu: bool, stalls: Path | None = None) -> Placement:
    return Placement(task.tasks, [(task.rank, task.local_rank)], task.rendezvous, stalls, needs_gpu)


def visible_gpus() -> int:
    """Without importing torch."""
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
    present = sum(line.startswith("GPU ") for line in listing.splitlines())
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return present if chosen is None else min(present, sum(item not in ("", "-1") for item in chosen.split(",")))


class StopRequests:
    """While in use, a stop signal is remembered and passed to the workers. A second Ctrl-C kills them."""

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
        insists = number == signal.SIGINT and number in self.received
        if number == signal.SIGINT and not insists:
            os.write(2, b"\nStopping after this step. Press Ctrl-C again to stop without saving.\n")
        self.received.append(number)
        for worker in self.workers:
            worker.send_signal(signal.SIGKILL if insists else signal.SIGTERM)


def launch(job: dict[str, Any], placement: Placement, stop: StopRequests, heartbeat: Callable[[], None]) -> Metrics:
    """Run this process's ranks to the end, and return the first one's metrics."""
    while True:
        try:
            return _launch_once(job, placement, stop, heartbeat)
        except OutOfMemory as error:
            if not placement.rendezvous.startswith("file:"):
                raise  # the job's script starts all its tasks again
            warn(f"{job['context']['name']}: {error}")
            placement = replace(placement, rendezvous=f"{placement.rendezvous}+")


def _launch_once(
    job: dict[str, Any], placement: Placement, stop: StopRequests, heartbeat: Callable[[], None]
) -> Metrics:
    workers = stop.workers = []
    watch, next_heartbeat = _watch_for(job, placement), time.monotonic() + HEARTBEAT_SECONDS
    job = job | {"needs_gpu": placement.needs_gpu, "pulse_seconds": watch and watch.period}
    with ThreadPoolExecutor(len(placement.own)) as pool:
        try:
            for rank, local_rank in placement.own:
                workers.append(_start(job, placement, rank, local_rank))
                if stop.received:
                    workers[-1].terminate()
            futures = [
                pool.submit(_outcome, worker, rank, watch)
                for worker, (rank, _) in zip(workers, placement.own, strict=True)
            ]
            while pending := [future for future in futures if not future.done()]:
                if any(
                    future.result()["status"] not in (0, Stopped.exit_status) for future in futures if future.done()
                ):
                    wait(pending, GRACE_SECONDS)
                    break
                if wait(pending, watch.period if watch else HEARTBEAT_SECONDS, FIRST_COMPLETED).done:
                    continue
                if watch:
                    watch.check()
                if time.monotonic() >= next_heartbeat:
                    next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
                    heartbeat()
            outcomes = [future.result() for future in futures if future.done()]
        finally:
            for worker in workers:
                worker.kill()
    if stop.received.count(signal.SIGINT) > 1:
        raise Stopped("stopped without saving.")
    if problems := [outcome for outcome in outcomes if outcome["status"]]:
        # When one rank fails the others follow, so the earliest failure is the cause.
        cause = min(problems, key=lambda outcome: (outcome["status"] == Stopped.exit_status, outcome["time"]))
        if cause.get("again"):
            raise OutOfMemory(cause["message"])
        raise {each.exit_status: each for each in (Failure, UserError, Stopped)}[cause["status"]](cause["message"])
    return outcomes[0]["metrics"]


def _watch_for(job: dict[str, Any], placement: Placement) -> Watch | None:
    # A lone CPU may be as slow as it likes.
    usual = USUAL_LIMIT if placement.ranks > 1 or placement.needs_gpu else None
    limit = job["settings"]["resources"].get("hang_limit") or usual
    return Watch(seconds(limit), placement.ranks, placement.stalls) if limit and placement.stalls else None


def _start(job: dict[str, Any], placement: Placement, rank: int, local_rank: int) -> Popen[str]:
    cores = usable_cores(int(os.environ.get("SLURM_CPUS_PER_TASK", 0)) * len(placement.own))
    environment = WORKER_ENVIRONMENT | {"OMP_NUM_THREADS": str(max(1, cores // len(placement.own)))}
    if len(placement.own) == placement.ranks and sys.platform == "linux":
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


def _outcome(worker: Popen[str], rank: int, watch: Watch | None) -> dict[str, Any]:
    assert worker.stdout and worker.stdin
    outcome = None
    with worker.stdout, worker.stdin:
        # A worker that is killed may leave half a line.
        for message in (json.loads(line) for line in worker.stdout if line.endswith("\n")):
            if "pulse" not in message:
                outcome = message
            elif watch:
                watch.hear(rank, Pulse(**message["pulse"]))
        code = worker.wait()
    if watch:
        watch.forget(rank)
    if outcome and code == 0:
        return outcome
    if -code in STOP_SIGNALS:
        return {"status": Stopped.exit_status, "message": "stopped.", "time": 0}
    ending = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
    hint = " The system does that when memory runs out." if code == -signal.SIGKILL else ""
    message = f"rank {rank} {ending}.{hint} The same command goes on from what was last saved."
    return {"status": Failure.exit_status, "message": message, "time": 0}
