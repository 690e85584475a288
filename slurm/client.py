"""A client over Slurm's commands: sbatch, scancel, squeue and sacct."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import Failure, UserError

FINAL_STATES = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "BOOT_FAIL", "DEADLINE"),
}
# Slurm's commands read these as options, which beat those of a script and filter what squeue shows. The rest describe
# a job that the caller's shell may be running in, and would be inherited by ours.
DROPPED_VARIABLES = (
    *("SLURM_", "SLURMD_", "SBATCH_", "SRUN_", "SQUEUE_", "SCANCEL_", "SACCT_", "SCONTROL_"),
    *("MASTER_ADDR", "MASTER_PORT", "CUDA_VISIBLE_DEVICES"),
)
CONNECTION_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_SACK_SOCKET")


class SlurmError(UserError):
    """A Slurm command failed. The message is Slurm's own."""


@dataclass(frozen=True)
class JobId:
    number: str
    cluster: str = ""  # empty for the cluster that the commands reach by default

    @classmethod
    def read(cls, text: str) -> "JobId":
        number, _, cluster = text.strip().partition(";")
        return cls(number, cluster)

    def __str__(self) -> str:
        """Format the id as `sbatch --parsable` does."""
        return f"{self.number};{self.cluster}" if self.cluster else self.number


@dataclass(frozen=True)
class JobState:
    """A job's state as squeue or sacct reports it."""

    name: str
    state: str
    restarts: int | None = None
    time_left: str | None = None
    reason: str | None = None

    @property
    def active(self) -> bool:
        return self.state not in FINAL_STATES


def available() -> bool:
    return shutil.which("squeue") is not None


def ignored_options() -> list[str]:
    """Return the SBATCH_ variables of the caller's shell, which will not reach our jobs."""
    return sorted(name for name in os.environ if name.startswith("SBATCH_"))


def submit(script: Path, after_success: Sequence[JobId], after_end: Sequence[JobId] = ()) -> JobId:
    """Queue a script that starts once the jobs in `after_success` have succeeded and those in `after_end` ended."""
    awaited = {"afterok": after_success, "afterany": after_end}
    conditions = ",".join(":".join([kind, *(job.number for job in ids)]) for kind, ids in awaited.items() if ids)
    dependency = [f"--dependency={conditions}"] if conditions else []
    # Some sites print a notice first.
    job = JobId.read(call("sbatch", "--parsable", *dependency, str(script)).split()[-1])
    if any(other.cluster != job.cluster for other in (*after_success, *after_end)):
        cancel([job])
        raise SlurmError("A job cannot wait for one on another cluster. Submit the stages before it first, by name.")
    return job


def cancel(ids: Sequence[JobId]) -> None:
    for cluster, numbers in _by_cluster(ids).items():
        call("scancel", *_cluster_option(cluster), *numbers)


def states(ids: Sequence[JobId]) -> dict[JobId, JobState]:
    """Return the state of each job that Slurm still knows.

    The controller forgets a job minutes after its end, so accounting is asked next, if the site has it. A job array has
    the state of its most active task.
    """
    found = {}
    for cluster, numbers in _by_cluster(ids).items():
        queued = _query_squeue(numbers, cluster)
        known = _query_sacct([number for number in numbers if number not in queued], cluster) | queued
        found |= {JobId(number, cluster): state for number, state in known.items()}
    return found


def _by_cluster(ids: Sequence[JobId]) -> dict[str, list[str]]:
    return {job.cluster: [other.number for other in ids if other.cluster == job.cluster] for job in ids}


def _cluster_option(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _query_squeue(numbers: Sequence[str], cluster: str) -> dict[str, JobState]:
    found: dict[str, JobState] = {}
    options = ["--noheader", "--states=all", f"--jobs={','.join(numbers)}", *_cluster_option(cluster)]
    columns = "ArrayJobID:|,State:|,RestartCnt:|,TimeLeft:|,Name:|,Reason:"
    try:
        queue = call("squeue", *options, f"--Format={columns}")
    except SlurmError as error:
        # Anything else must not pass for "no such job", or a stage could be queued twice.
        if "Invalid job id" not in str(error):
            raise Failure(str(error)) from None
        queue = ""
    for line in (line for line in queue.splitlines() if "|" in line):  # not the heading that names a cluster
        job, state, restarts, time_left, name, reason = (cell.strip() for cell in line.split("|", 5))
        task = JobState(name, state, int(restarts), time_left, None if reason == "None" else reason)
        found[job] = max(found.get(job, task), task, key=lambda each: (each.state == "RUNNING", each.active))
    return found


def _query_sacct(numbers: Sequence[str], cluster: str) -> dict[str, JobState]:
    if not numbers:
        return {}
    try:
        table = call(
            "sacct", "-nPX", f"--jobs={','.join(numbers)}", "--format=JobID,State,JobName", *_cluster_option(cluster)
        )
    except UserError:
        return {}
    rows = (line.split("|", 2) for line in table.splitlines())
    accounted = {job.partition("_")[0]: JobState(name, state.partition(" ")[0]) for job, state, name in rows}
    # The controller does not know these jobs, so a record that calls one active is stale.
    return {job: state for job, state in accounted.items() if not state.active}


def call(*command: str) -> str:
    """Run a Slurm command, shielded from the caller's Slurm variables, and return its output."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in CONNECTION_VARIABLES or not name.startswith(DROPPED_VARIABLES)
    }
    try:
        result = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    except FileNotFoundError:
        raise UserError(f"{command[0]} was not found. This works on a login node of a SLURM cluster.") from None
    if result.returncode:
        raise SlurmError(result.stderr.strip() or f"{command[0]} exited with status {result.returncode}")
    return result.stdout
