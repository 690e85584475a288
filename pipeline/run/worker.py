"""One rank of one stage, as its own process: `python -m tuitbert.pipeline.run.worker`.

The job arrives as a line of JSON on standard input. Heartbeats, and then the result, leave as lines of JSON on standard
output.
"""

import importlib
import json
import os
import re
import resource
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...core.errors import Failure, Stopped, lack_of_space
from ...core.plugins import SourceImporter
from ...core.settings import TrainingResources
from ...core.stage import Context
from ..kinds import JOBS, KINDS
from .hangs import take_heartbeat

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2)
FOLDERS = ("work", "output", "cache", "trackers")  # among the fields of a context
# NCCL, cuBLAS and Triton allocate outside torch's cache, so their failures have other types.
FULL_GPU = re.compile(
    r"(?i:cuda).*(out of memory|failure 2\b)|Failed to CUDA (calloc|malloc)|CUBLAS_STATUS_ALLOC_FAILED"
)


def main() -> None:
    # Whatever libraries print must reach neither the launcher's channel nor the command's own output.
    channel, channel_lock = os.fdopen(os.dup(1), "w"), threading.Lock()
    os.dup2(2, 1)

    def send(message: dict[str, Any]) -> None:
        with channel_lock:
            print(json.dumps(message), file=channel, flush=True)

    job = json.loads(sys.stdin.readline())
    folders = {name: Path(value) for name, value in job["context"].items() if name in FOLDERS}
    context = Context(**job["context"] | folders)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if period := job["heartbeat_seconds"]:
        threading.Thread(target=_send_heartbeats, args=(context, period, send), daemon=True).start()
    try:
        result = {"status": 0, "metrics": _run(job, context)}
    except Exception as error:
        result = _describe_error(error, context) | {"time": time.time()}
    send(result)
    channel_lock.acquire()  # or exiting could cut a heartbeat short
    sys.stdout.flush()
    # sys.exit would wait for threads that may be stuck in a collective with a dead rank.
    os._exit(0)


def _run(job: dict[str, Any], context: Context) -> dict[str, Any]:
    kind = (KINDS | JOBS)[job["kind"]]
    settings = kind.settings.model_validate(job["settings"])

    def finish_the_step(*_: object) -> None:
        context.signalled = True

    for number in STOP_SIGNALS:
        # A data stage saves each shard as it goes, so a signal simply ends it.
        signal.signal(number, finish_the_step if isinstance(settings.resources, TrainingResources) else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    with suppress(ValueError, OSError):  # every memory-mapped shard holds a descriptor
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    if job["needs_gpu"]:
        from ...core.devices import select_device

        select_device(context.local_rank, needs_gpu=True)  # before the stage's slow imports
    module = importlib.import_module(f"tuitbert.{kind.module}")
    if modules := job.get("modules"):
        sys.meta_path.insert(0, SourceImporter(modules))
    return module.run_part(settings, context, *job["part"]) if "part" in job else module.run(settings, context)


def _describe_error(error: Exception, context: Context) -> dict[str, Any]:
    """Turn an exception into an exit status and a message for the launcher."""
    if reason := lack_of_space(error):
        message = f"{reason}. What was saved before is intact: free some space and run the same command again."
    elif isinstance(error, Failure):
        return {"status": error.exit_status, "message": str(error)}
    elif type(error).__name__ == "OutOfMemoryError" or FULL_GPU.search(str(error)):
        if half := context.halve_micro_batch():
            message = f"The GPU ran out of memory; going on with a micro-batch of {half}, which gives the same result."
            return {"status": Failure.exit_status, "message": message, "again": True}
        message = (
            "The GPU ran out of memory, and no smaller micro-batch would help. "
            "For a pretraining, raise resources.zero_stage or set resources.activation_checkpointing."
        )
    else:
        message = "".join(traceback.format_exception(error)).rstrip()
    return {"status": Failure.exit_status, "message": message}


def _send_heartbeats(context: Context, period: float, send: Callable[[dict[str, Any]], None]) -> None:
    while True:
        send({"heartbeat": asdict(take_heartbeat(context))})
        time.sleep(period)


def _exit_with_parent() -> None:
    """Exit when standard input closes. The parent holds its other end, so it closes however the parent dies."""
    while os.read(0, 1):
        pass
    os._exit(Stopped.exit_status)


if __name__ == "__main__":
    main()
