"""One srun task of a submitted stage. Rank 0 locks and commits."""

import json
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ... import __version__
from ...core.errors import Failure, OutOfMemory, Stopped, UserError
from ...core.files import read_json, write_json
from ...core.progress import PROGRESS_FILE, say, warn
from ...core.settings import Files, Input
from ...slurm.allocation import attempt_name, restarts, this_task
from ...slurm.script import AGAIN, DONE, HUNG, REQUEUE
from ..hub.cache import PREFIX
from ..run.hangs import VERDICT
from ..run.launch import Placement, StopRequests, as_slurm_task, launch
from ..run.plan import Decision, Plan
from ..run.recipe import Recipe
from ..run.runner import carry_out, job_for, require_consent
from .jobs import ATTEMPT, RECIPE, Job, read_if_there
from .submission import installed_code

IDLE_ATTEMPTS_TOLERATED = 2
HANGS_TOLERATED = 3
STALLS = "stalls"


def run_job(job: Job) -> int:
    placement = as_slurm_task(this_task(in_batch_script=True), needs_gpu=False, stalls=stalls_of(job.folder))
    [(rank, _)] = placement.own

    def advanced() -> bool:
        # A rank always finishes one step before it stops, so one step does not show that there was time to train.
        progress = job.progress()
        return bool(progress) and progress["step"] - progress["first_step"] > 1

    return supervise(job.stage, job.folder, rank, lambda stop: _attempt(job, placement, stop, rank == 0), advanced)


def stalls_of(folder: Path) -> Path:
    return folder / STALLS / attempt_name()


def supervise(
    name: str, folder: Path, rank: int, attempt: Callable[[StopRequests], None], advanced: Callable[[], bool]
) -> int:
    """Make one attempt, leave word in `folder` of how it ended, and return the exit status."""
    with StopRequests() as stop:
        try:
            if scratch := os.environ.get("TUITBERT_SCRATCH"):
                Path(scratch).mkdir(parents=True, exist_ok=True)
            attempt(stop)
        except Stopped as error:
            if rank == 0:
                _report(name, folder, rank, "stopped", f"{error} {_arrange_next(folder, stop, advanced())}")
        except OutOfMemory as error:
            warn(f"{name}: {error}")
            (folder / AGAIN).touch()
            return Failure.exit_status
        except (Failure, OSError) as error:
            # The other ranks fail when one that hangs is killed, and any of them may be the first to end the job.
            verdict = stalls_of(folder) / VERDICT
            message = f"{read_json(verdict)} {_after_hang(folder, stop)}" if verdict.exists() else str(error)
            _report(name, folder, rank, "failed", message)
            return Failure.exit_status
    return 0


def _attempt(job: Job, placement: Placement, stop: StopRequests, leads: bool) -> None:
    decision, placement = decide(job, leads), replace(placement, needs_gpu=job.needs_gpu)
    if job.parts and not decision.reuse:
        decision = replace(decision, reason="its parts have ended")
    if not leads:
        # The other ranks touch no file until they have met rank 0, which by then holds the lock.
        if not decision.reuse:
            work = job.store.work(job.stage, decision.build.fingerprint)
            launch(job_for(decision.build, work), placement, stop, heartbeat=lambda: None)
        return
    write_json(job.folder / ATTEMPT, job.attempt | {"fingerprint": decision.build.fingerprint, "restarts": restarts()})
    (job.store.work(job.stage, decision.build.fingerprint).folder / PROGRESS_FILE).unlink(missing_ok=True)
    write_json(job.folder / DONE, {"artifact": carry_out(decision, job.store, placement, stop).ref})


def decide(job: Job, leads: bool) -> Decision:
    # A job may wait in the queue across an upgrade.
    if job.submission["tuitbert"] != __version__:
        raise UserError(
            f"It was submitted with tuitbert {job.submission['tuitbert']}, and {__version__} is installed now. "
            "Submit again to go on with this version."
        )
    if leads and job.submission["code"] != installed_code():
        warn("the installed tuitbert has been modified since this job was submitted.")
    # Slurm counts a dependency as met once it has forgotten that job, even one that failed.
    if unfinished := [each.stage for each in job.upstream if not each.artifact]:
        raise Failure(f"Its input {', '.join(unfinished)} did not finish. Submit again.")
    folder, pins, frozen = Path(job.submission["folder"]), job.pins(), job.frozen
    fields = {field for (field, *_), _, _ in frozen.marked(Input)}
    fields |= {field for (field, *_), text, _ in frozen.marked(Files) if text.startswith(PREFIX)}
    overrides = [
        f"{job.stage}.{field}={json.dumps(_pinned(getattr(frozen.settings, field), pins), ensure_ascii=False)}"
        for field in fields
    ]
    [decision] = Plan(Recipe(job.folder / RECIPE, overrides, folder), job.store).preview(fetch=True)
    require_consent(decision, job.submission["consent"])
    return decision


def _pinned(value: Any, pins: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {variant: _pinned(texts, pins) for variant, texts in value.items()}
    return pins.get(value, value) if isinstance(value, str) else [_pinned(text, pins) for text in value]


def _arrange_next(folder: Path, stop: StopRequests, advanced: bool) -> str:
    if signal.SIGTERM in stop.received:
        return "Slurm ended the job, and requeues it if that was a pre-emption. Otherwise submit again to go on."
    attempt = read_if_there(folder / ATTEMPT)
    idle = 0 if advanced else attempt.get("idle", 0) + 1
    write_json(folder / ATTEMPT, attempt | {"idle": idle})
    if idle >= IDLE_ATTEMPTS_TOLERATED:
        return f"Not requeued: {idle} attempts in a row made no progress. Raise resources.time and submit again."
    (folder / REQUEUE).touch()
    return "Requeued."


def _after_hang(folder: Path, stop: StopRequests) -> str:
    if signal.SIGTERM in stop.received:
        return "Slurm ended the job."
    if (hangs := len(list(folder.glob(f"{STALLS}/*/{VERDICT}")))) > HANGS_TOLERATED:
        return f"Not requeued: it has hung {hangs} times. Exclude the node or raise the limit, and submit again."
    for marker in (REQUEUE, HUNG):
        (folder / marker).touch()
    return f"Requeued from the last checkpoint ({hangs} of {HANGS_TOLERATED} times)."


def _report(name: str, folder: Path, rank: int, state: str, message: str) -> None:
    say(f"{'error: ' if state == 'failed' else ''}{name}: {message}")
    with suppress(OSError):  # the disk may be what failed
        write_json(folder / f"outcome-{rank}", {"state": state, "message": message, "time": time.time()})
