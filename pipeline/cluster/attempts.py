"""What each srun task of a submitted stage does: one attempt, after which the job is done, requeued or failed."""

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
from ...core.locks import locked
from ...core.progress import PROGRESS_FILE, format_duration, say, warn
from ...core.settings import Files, Input, Resources
from ...slurm.allocation import attempt_name, restarts, this_task
from ...slurm.script import AGAIN, DONE, HUNG, REQUEUE
from ..hub import PREFIX
from ..run.hangs import HANG_REPORT
from ..run.launch import Placement, StopRequests, as_slurm_task, launch, on_this_machine
from ..run.plan import Decision, Plan
from ..run.recipe import Recipe
from ..run.runner import execute_stage, job_for, job_of, open_record, require_consent, require_intact_inputs
from ..store.store import Work
from .jobs import ATTEMPT, RECIPE, Job, read_if_there
from .submission import installed_code

MAX_IDLE_ATTEMPTS = 2
MAX_HANGS = 3
STALLS = "stalls"


def run_job(job: Job) -> int:
    """Run one srun task of a stage's job, and return its exit status. Rank 0 locks and commits."""
    placement = as_slurm_task(this_task(in_batch_script=True), needs_gpu=False, stalls=stalls_folder(job.folder))
    [(rank, _)] = placement.local

    def made_progress() -> bool:
        # A rank always finishes one step before it stops, so one step does not show that there was time to train.
        progress = job.progress()
        return bool(progress) and progress["step"] - progress["first_step"] > 1

    return supervise(
        job.stage, job.folder, rank, lambda stop: _attempt_stage(job, placement, stop, rank == 0), made_progress
    )


def run_part(folder: Path) -> int:
    """Run one task of a job array, and return its exit status."""
    part = ArrayTask(folder)
    return supervise(part.name, folder, 0, part.attempt, part.made_progress)


class ArrayTask:
    """One part of a stage, run by a task of a job array. It only adds to the work folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.job, self.number = folder, Job(folder.parents[1]), int(folder.name)
        self.name = f"{self.job.stage}, part {self.number}"
        self.began = time.time()
        self.work: Work | None = None

    def attempt(self, stop: StopRequests) -> None:
        decision = plan_job(self.job, is_main_process=self.number == 0)
        if not decision.reuse:
            self.work = work = self.job.store.work(self.job.stage, decision.build.fingerprint)
            with locked(work.lock_file, self.number), on_this_machine(Resources()) as one_rank:
                require_intact_inputs(decision.build, self.job.store)
                work.folder.mkdir(exist_ok=True)
                open_record(decision.build, work)  # from now on `gc` keeps the inputs
                say(f"{self.name}: running")
                message = job_for(decision.build, work) | {"part": [self.number, len(self.job.parts)]}
                placement = replace(one_rank, stalls=stalls_folder(self.folder), needs_gpu=self.job.needs_gpu)
                launch(message, placement, stop, on_tick=lambda: None)
        write_json(self.folder / DONE, {})
        say(f"{self.name}: done in {format_duration(time.time() - self.began)}")

    def made_progress(self) -> bool:
        """Return whether any file was saved. Only the stage knows which files are this part's."""
        if self.work is None:
            return False
        for path in self.work.folder.rglob("*"):
            with suppress(FileNotFoundError):  # the other parts are still at work
                if path.is_file() and path != self.work.record_file and path.stat().st_mtime > self.began:
                    return True
        return False


def stalls_folder(folder: Path) -> Path:
    """Return the folder that the watchdogs of this attempt share."""
    return folder / STALLS / attempt_name()


def supervise(
    name: str, folder: Path, rank: int, attempt: Callable[[StopRequests], None], made_progress: Callable[[], bool]
) -> int:
    """Make one attempt, record in `folder` how it ended, and return the exit status."""
    with StopRequests() as stop:
        try:
            if scratch := os.environ.get("TUITBERT_SCRATCH"):
                Path(scratch).mkdir(parents=True, exist_ok=True)
            attempt(stop)
        except Stopped as error:
            if rank == 0:
                _report(name, folder, rank, "stopped", f"{error} {_requeue_after_stop(folder, stop, made_progress())}")
        except OutOfMemory as error:
            warn(f"{name}: {error}")
            (folder / AGAIN).touch()
            return Failure.exit_status
        except (Failure, OSError) as error:
            # The other ranks fail when one that hangs is killed, and any of them may be the first to end the job.
            hang_report = stalls_folder(folder) / HANG_REPORT
            message = (
                f"{read_json(hang_report)} {_requeue_after_hang(folder, stop)}" if hang_report.exists() else str(error)
            )
            _report(name, folder, rank, "failed", message)
            return Failure.exit_status
    return 0


def _attempt_stage(job: Job, placement: Placement, stop: StopRequests, is_main_process: bool) -> None:
    decision, placement = plan_job(job, is_main_process), replace(placement, needs_gpu=job.needs_gpu)
    if job.parts and not decision.reuse:
        decision = replace(decision, reason="its parts have ended")
    if not is_main_process:
        # The other ranks touch no file until they have met rank 0, which by then holds the lock.
        if decision.has_work:
            work = job.store.work(job.stage, decision.build.fingerprint)
            launch(job_of(decision, work), placement, stop, on_tick=lambda: None)
        return
    write_json(job.folder / ATTEMPT, job.attempt | {"fingerprint": decision.build.fingerprint, "restarts": restarts()})
    (job.store.work(job.stage, decision.build.fingerprint).folder / PROGRESS_FILE).unlink(missing_ok=True)
    write_json(job.folder / DONE, {"artifact": execute_stage(decision, job.store, placement, stop).ref})


def plan_job(job: Job, is_main_process: bool) -> Decision:
    """Plan the job's stage as it was submitted, with its inputs pinned to exact versions."""
    # A job may wait in the queue across an upgrade.
    if job.submission["tuitbert"] != __version__:
        raise UserError(
            f"It was submitted with tuitbert {job.submission['tuitbert']}, and {__version__} is installed now. "
            "Submit again to go on with this version."
        )
    if is_main_process and job.submission["code"] != installed_code():
        warn("the installed tuitbert has been modified since this job was submitted.")
    # Slurm counts a dependency as met once it has forgotten that job, even one that failed.
    if unfinished := [each.stage for each in job.upstream if not each.artifact]:
        raise Failure(f"Its input {', '.join(unfinished)} did not finish. Submit again.")
    folder, pins, frozen = Path(job.submission["folder"]), job.pins(), job.frozen
    fields = {field for (field, *_), _, _ in frozen.marked(Input)}
    fields |= {field for (field, *_), text, _ in frozen.marked(Files) if text.startswith(PREFIX)}
    overrides = [
        f"{job.stage}.{field}={json.dumps(_apply_pins(getattr(frozen.settings, field), pins), ensure_ascii=False)}"
        for field in fields
    ]
    plan = Plan(Recipe(job.folder / RECIPE, overrides, folder), job.store)
    plan.plugins.known |= job.plugins
    [decision] = plan.preview(fetch=True)
    require_consent(decision, job.submission["consent"])
    return decision


def _apply_pins(value: Any, pins: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {variant: _apply_pins(texts, pins) for variant, texts in value.items()}
    return pins.get(value, value) if isinstance(value, str) else [_apply_pins(text, pins) for text in value]


def _requeue_after_stop(folder: Path, stop: StopRequests, made_progress: bool) -> str:
    """Ask the script to requeue the job, unless that would be in vain. Return a sentence for the log."""
    if signal.SIGTERM in stop.received:
        return "Slurm ended the job, and requeues it if that was a pre-emption. Otherwise submit again to go on."
    attempt = read_if_there(folder / ATTEMPT)
    idle = 0 if made_progress else attempt.get("idle", 0) + 1
    write_json(folder / ATTEMPT, attempt | {"idle": idle})
    if idle >= MAX_IDLE_ATTEMPTS:
        return f"Not requeued: {idle} attempts in a row made no progress. Raise resources.time and submit again."
    (folder / REQUEUE).touch()
    return "Requeued."


def _requeue_after_hang(folder: Path, stop: StopRequests) -> str:
    """Ask the script to requeue a job that has hung, a few times at most. Return a sentence for the log."""
    if signal.SIGTERM in stop.received:
        return "Slurm ended the job."
    if (hangs := len(list(folder.glob(f"{STALLS}/*/{HANG_REPORT}")))) > MAX_HANGS:
        return f"Not requeued: it has hung {hangs} times. Exclude the node or raise the limit, and submit again."
    for marker in (REQUEUE, HUNG):
        (folder / marker).touch()
    return f"Requeued from the last checkpoint ({hangs} of {MAX_HANGS} times)."


def _report(name: str, folder: Path, rank: int, state: str, message: str) -> None:
    say(f"{'error: ' if state == 'failed' else ''}{name}: {message}")
    with suppress(OSError):  # the disk may be what failed
        write_json(folder / f"outcome-{rank}", {"state": state, "message": message, "time": time.time()})
