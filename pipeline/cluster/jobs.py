"""The record of a submitted stage, in `STORE/<stage>/jobs/<N>/`. It outlasts Slurm's memory of the job."""

import re
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...core.errors import Failure, UserError, did_you_mean
from ...core.files import read_json
from ...core.progress import PROGRESS_FILE, say
from ...core.settings import TrainingResources
from ...slurm import client
from ...slurm.client import JobId, JobState
from ...slurm.script import DONE, LOG, PARTS
from ..run.recipe import Recipe, Stage
from ..store.store import Store

SUBMISSION, RECIPE, ATTEMPT, JOB_ID = "submission.json", "recipe.yaml", "attempt.json", "job-id"
ARRAY_ID, PLUGINS = "array-id", "plugins.json"
ENDING_SECONDS, ENDING_POLL_SECONDS = 300, 2


@dataclass(frozen=True)
class Job:
    """The folder of one submitted stage: its frozen recipe, script, ids and log."""

    folder: Path

    @property
    def stage(self) -> str:
        return self.folder.parent.parent.name

    @property
    def store(self) -> Store:
        return Store(self.folder.parents[2])

    @property
    def slurm_name(self) -> str:
        return f"tuitbert-{self.stage}"

    @cached_property
    def ids(self) -> list[JobId]:
        """The id of the job, then that of its array. If the array were cancelled first, the job would start."""
        files = [JOB_ID, ARRAY_ID] if self.parts else [JOB_ID]
        return [JobId.read((self.folder / name).read_text()) for name in files]

    @property
    def id(self) -> str:
        return self.ids[0].number

    @property
    def array_id(self) -> str | None:
        return self.ids[1].number if self.parts else None

    @property
    def parts(self) -> list[Path]:
        """A folder for each task of the array that runs first, if there is one."""
        return [self.folder / PARTS / str(part) for part in range(self.submission["parts"])]

    @cached_property
    def submission(self) -> dict[str, Any]:
        return read_json(self.folder / SUBMISSION)

    @cached_property
    def frozen(self) -> Stage:
        """The stage as it was when submitted."""
        return Recipe(self.folder / RECIPE, folder=Path(self.submission["folder"])).stages[self.stage]

    @property
    def plugins(self) -> dict[str, Any]:
        """The source of the recipe's plug-ins, as it was when submitted."""
        return read_if_there(self.folder / PLUGINS)

    @property
    def needs_gpu(self) -> bool:
        resources = self.frozen.settings.resources
        return isinstance(resources, TrainingResources) and resources.gpus > 0

    @property
    def attempt(self) -> dict[str, Any]:
        """What the latest start of the job noted about itself."""
        return read_if_there(self.folder / ATTEMPT)

    @property
    def artifact(self) -> str | None:
        """The REF of the job's result, once it has finished."""
        return read_if_there(self.folder / DONE).get("artifact")

    @property
    def upstream(self) -> list["Job"]:
        """The jobs that this one waits for."""
        return [Job(self.store.root / folder) for folder in self.submission["after"]]

    def pins(self) -> dict[str, str]:
        """Map each input, as the recipe names it, to the exact version that it stands for, as far as is known."""
        return self.submission["pins"] | {job.stage: job.artifact for job in self.upstream if job.artifact}

    def progress(self) -> dict[str, Any]:
        if fingerprint := self.attempt.get("fingerprint"):
            return read_if_there(self.store.work(self.stage, fingerprint).folder / PROGRESS_FILE)
        return {}


def last_outcome(folder: Path) -> dict[str, Any]:
    """Return why the latest attempt ended early: the first failure among its ranks, or else the first stop."""
    outcomes = filter(None, map(read_if_there, folder.glob("outcome-*")))
    return min(outcomes, key=lambda outcome: (outcome["state"] != "failed", outcome["time"]), default={})


def jobs_of(store: Store, stage: str) -> list[Job]:
    """Return all the jobs of a stage, oldest first."""
    folders = (path.parent for path in (store.root / stage).glob(f"jobs/*/{JOB_ID}"))
    return [Job(folder) for folder in sorted(folders, key=lambda folder: int(folder.name))]


def latest_jobs(store: Store, stages: list[str] | None = None) -> dict[str, Job]:
    """Return the latest job of each stage, in the order of submission."""
    latest = [jobs[-1] for folder in store.root.glob("*/jobs") if (jobs := jobs_of(store, folder.parent.name))]
    jobs = {job.stage: job for job in sorted(latest, key=lambda job: (job.ids[0].cluster, int(job.id)))}
    for stage in stages or []:
        if stage not in jobs:
            raise UserError(f"No job was submitted for '{stage}' in {store.root}. {did_you_mean(stage, jobs)}".strip())
    return {stage: jobs[stage] for stage in stages or jobs}


def slurm_states(jobs: list[Job]) -> dict[Job, JobState]:
    """Ask Slurm for the state of each job. A job that waits for its array is in that array's state."""
    found = client.states([each for job in jobs for each in job.ids]) if client.available() else {}
    states = {}
    for job in jobs:
        own, array = _if_ours(job, found.get(job.ids[0])), _if_ours(job, found.get(job.ids[1])) if job.parts else None
        if own:
            states[job] = array if array and array.active and own.state == "PENDING" else own
    return states


def _if_ours(job: Job, state: JobState | None) -> JobState | None:
    # Slurm reuses ids in time, and someone else's job is not ours to report or cancel.
    return state if state and state.name == job.slurm_name else None


def active_jobs(jobs: list[Job]) -> list[Job]:
    return [job for job, state in slurm_states(jobs).items() if state.active]


def jobs_to_count_on(jobs: list[Job]) -> list[Job]:
    """Return the jobs that will still run. `jobs` must be in the order of submission.

    Slurm shows both a cancelled job and one about to be requeued as COMPLETING, so this waits to see which it is.
    """
    states, deadline, told = slurm_states(jobs), time.monotonic() + ENDING_SECONDS, False
    while ending := [job for job, state in states.items() if state.state == "COMPLETING" and not job.artifact]:
        which = f"Job {ending[0].id} of {ending[0].stage} is still ending"
        if time.monotonic() > deadline:
            raise Failure(f"{which}, and may hold the stage's lock. Submit again once it has left squeue.")
        if not told:
            say(f"{which}; waiting for it.")
        told = True
        time.sleep(ENDING_POLL_SECONDS)
        states = slurm_states(jobs)
    viable: list[Job] = []
    for job in (job for job in jobs if job in states and states[job].active and not job.artifact):
        # Slurm takes a while to cancel the dependants of a job that has failed.
        if all(each.artifact or each in viable for each in job.upstream):
            viable.append(job)
    return viable


def cancel_jobs(jobs: list[Job]) -> list[Job]:
    """Cancel the jobs and their arrays, the last first, and return those that were still active."""
    found = client.states([each for job in jobs for each in job.ids]) if client.available() else {}
    left = {
        job: [each for each in job.ids if (state := _if_ours(job, found.get(each))) and state.active] for job in jobs
    }
    client.cancel([each for job in reversed(jobs) for each in left[job]])
    return [job for job in jobs if left[job]]


def unfinished_jobs(store: Store) -> list[Job]:
    """Return the jobs that may still run. Away from the cluster, that is every job without a result."""
    jobs = [job for job in latest_jobs(store).values() if not job.artifact]
    return active_jobs(jobs) if client.available() else jobs


def report(job: Job, slurm: JobState | None) -> dict[str, Any]:
    """Return what `status` shows of a job."""
    state, reason = _state_and_reason(job, slurm)
    progress, active = job.progress(), bool(slurm and slurm.active)
    return {
        "stage": job.stage,
        "job": job.id,
        "state": state,
        "restarts": slurm.restarts if slurm and slurm.restarts is not None else job.attempt.get("restarts", 0),
        "step": progress.get("step"),
        "steps": progress.get("steps"),
        "loss": progress.get("loss"),
        "array": job.array_id,
        "parts": len(job.parts) or None,
        "parts_done": _parts_done(job) if job.parts else None,
        "seconds_left": progress.get("seconds_left") if active else None,
        "time_limit_left": slurm.time_left if slurm and state == "RUNNING" else None,
        "artifact": job.artifact,
        "reason": reason,
        "log": str(job.folder / LOG),
    }


def _state_and_reason(job: Job, slurm: JobState | None) -> tuple[str, str | None]:
    if job.artifact:
        return "COMPLETED", None
    outcome = last_outcome(job.folder)
    if slurm and slurm.active:
        awaited = [each.stage for each in job.upstream if not each.artifact]
        if awaited:
            return slurm.state, f"waits for {', '.join(awaited)}"
        return slurm.state, _parts_summary(job, slurm) if job.parts and not job.attempt else slurm.reason
    if outcome:
        recorded = "FAILED" if outcome["state"] == "failed" else "CANCELLED"
        return slurm.state if slurm else recorded, outcome["message"]
    if (job.folder / LOG).exists():
        # The job died before it could say why; Slurm's or the shell's last words are the best clue.
        lines = re.findall(r"\S.*", (job.folder / LOG).read_text("utf-8", "replace"))
        return slurm.state if slurm else "FAILED", lines[-1] if lines else None
    unfinished = [each.stage for each in job.upstream if not each.artifact]
    return (
        slurm.state if slurm else "CANCELLED",
        f"{', '.join(unfinished)} did not finish" if unfinished else None,
    )


def _parts_done(job: Job) -> int:
    return sum((part / DONE).exists() for part in job.parts)


def _parts_summary(job: Job, slurm: JobState) -> str:
    failed = [part.name for part in job.parts if last_outcome(part).get("state") == "failed"]
    failures = f"failed, and left to the last job: {', '.join(failed)}" if failed else None
    return "; ".join(filter(None, [f"{_parts_done(job)} of {len(job.parts)} parts done", failures, slurm.reason]))


def read_if_there(path: Path) -> dict[str, Any]:
    """Read a JSON object, or return an empty one if the file is absent."""
    try:
        return read_json(path)
    except FileNotFoundError:
        return {}
