"""Slurm's own commands."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import Failure, UserError

ENDED = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "BOOT_FAIL", "DEADLINE"),
}


class Refusal(UserError):
    """Slurm said no. The message is in its words."""


@dataclass(frozen=True)
class JobState:
    name: str
    state: str
    restarts: int | None = None
    time_left: str | None = None
    reason: str | None = None

    @property
    def active(self) -> bool:
        return self.state not in ENDED


def available() -> bool:
    return shutil.which("squeue") is not None


def submit(script: Path, after_success: Sequence[str], after_end: Sequence[str] = ()) -> str:
    awaited = {"afterok": after_success, "afterany": after_end}
    conditions = ",".join(":".join([kind, *ids]) for kind, ids in awaited.items() if ids)
    dependency = [f"--dependency={conditions}"] if conditions else []
    # On a site with several clusters the answer is "id;cluster", and some sites print a notice first.
    return call("sbatch", "--parsable", *dependency, str(script)).split()[-1].partition(";")[0]


def cancel(ids: Sequence[str]) -> None:
    if ids:
        call("scancel", *ids)


def states(ids: Sequence[str]) -> dict[str, JobState]:
    """From the controller, which forgets a job minutes after its end, and then from accounting if there is any.

    A job array has the state of its liveliest task.
    """
    found: dict[str, JobState] = {}
    if not ids:
        return found
    columns = "ArrayJobID:|,State:|,RestartCnt:|,TimeLeft:|,Name:|,Reason:"
    try:
        queue = call("squeue", "--noheader", "--states=all", f"--jobs={','.join(ids)}", f"--Format={columns}")
    except Refusal as error:
        # Anything else must not pass for "no such job", or a stage could be queued twice.
        if "Invalid job id" not in str(error):
            raise Failure(str(error)) from None
        queue = ""
    for line in queue.splitlines():
        job, state, restarts, time_left, name, reason = (cell.strip() for cell in line.split("|", 5))
        task = JobState(name, state, int(restarts), time_left, None if reason == "None" else reason)
        found[job] = max(found.get(job, task), task, key=lambda each: (each.state == "RUNNING", each.active))
    return _accounted([job for job in ids if job not in found]) | found


def _accounted(ids: Sequence[str]) -> dict[str, JobState]:
    if not ids:
        return {}
    try:
        table = call("sacct", "-nPX", f"--jobs={','.join(ids)}", "--format=JobID,State,JobName")
    except UserError:
        return {}
    rows = (line.split("|", 2) for line in table.splitlines())
    accounted = {job.partition("_")[0]: JobState(name, state.partition(" ")[0]) for job, state, name in rows}
    # The controller does not know these jobs, so a record that calls one active is stale.
    return {job: state for job, state in accounted.items() if not state.active}


def call(*command: str) -> str:
    try:
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise UserError(f"{command[0]} was not found. This works on a login node of a SLURM cluster.") from None
    if result.returncode:
        raise Refusal(result.stderr.strip() or f"{command[0]} exited with status {result.returncode}")
    return result.stdout
