"""The record of a submitted stage, in `STORE/<stage>/jobs/<N>/`. It outlasts Slurm's memory of the job."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..core.errors import UserError, suggest
from ..core.files import read_json
from ..core.progress import PROGRESS_FILE
from ..slurm import client
from ..slurm.client import JobState
from ..slurm.script import DONE, LOG
from .store import Store

SUBMISSION, RECIPE, ATTEMPT, JOB_ID = "submission.json", "recipe.yaml", "attempt.json", "job-id"


@dataclass(frozen=True)
class Job:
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
    def id(self) -> str:
        return (self.folder / JOB_ID).read_text().strip()

    @cached_property
    def submission(self) -> dict[str, Any]:
        return read_json(self.folder / SUBMISSION)

    @property
    def attempt(self) -> dict[str, Any]:
        """What the latest start of the job noted about itself."""
        return _read_if_there(self.folder / ATTEMPT)

    @property
    def artifact(self) -> str | None:
        return _read_if_there(self.folder / DONE).get("artifact")

    @property
    def upstream(self) -> list["Job"]:
        return [Job(self.store.root / folder) for folder in self.submission["after"]]

    def pins(self) -> dict[str, str]:
        """For each input as the recipe names it, the exact thing that it stands for, as far as is known."""
        return self.submission["pins"] | {job.stage: job.artifact for job in self.upstream if job.artifact}

    def progress(self) -> dict[str, int]:
        if fingerprint := self.attempt.get("fingerprint"):
            return _read_if_there(self.store.work(self.stage, fingerprint).folder / PROGRESS_FILE)
        return {}

    def last_outcome(self) -> dict[str, Any]:
        """Why the latest attempt ended early: the first failure among its ranks, or else the first stop."""
        outcomes = filter(None, map(_read_if_there, self.folder.glob("outcome-*")))
        return min(outcomes, key=lambda outcome: (outcome["state"] != "failed", outcome["time"]), default={})


def jobs_of(store: Store, stage: str) -> list[Job]:
    folders = (path.parent for path in (store.root / stage).glob(f"jobs/*/{JOB_ID}"))
    return [Job(folder) for folder in sorted(folders, key=lambda folder: int(folder.name))]


def latest_jobs(store: Store, stages: list[str] | None = None) -> dict[str, Job]:
    """By stage, in the order of submission."""
    latest = [jobs[-1] for folder in store.root.glob("*/jobs") if (jobs := jobs_of(store, folder.parent.name))]
    jobs = {job.stage: job for job in sorted(latest, key=lambda job: int(job.id))}
    for stage in stages or []:
        if stage not in jobs:
            raise UserError(f"No job was submitted for '{stage}' in {store.root}. {suggest(stage, jobs)}".strip())
    return {stage: jobs[stage] for stage in stages or jobs}


def slurm_states(jobs: list[Job]) -> dict[Job, JobState]:
    found = client.states([job.id for job in jobs]) if client.available() else {}
    # Slurm reuses ids in time, and someone else's job is not ours to report or cancel.
    return {job: found[job.id] for job in jobs if job.id in found and found[job.id].name == job.slurm_name}


def active_jobs(jobs: list[Job]) -> list[Job]:
    return [job for job, state in slurm_states(jobs).items() if state.active]


def unfinished_jobs(store: Store) -> list[Job]:
    """Away from the cluster there is no telling, so every job that has not finished counts."""
    jobs = [job for job in latest_jobs(store).values() if not job.artifact]
    return active_jobs(jobs) if client.available() else jobs


def report(job: Job, slurm: JobState | None) -> dict[str, Any]:
    state, reason = _state_and_reason(job, slurm)
    progress, active = job.progress(), bool(slurm and slurm.active)
    return {
        "stage": job.stage,
        "job": job.id,
        "state": state,
        "restarts": slurm.restarts if slurm and slurm.restarts is not None else job.attempt.get("restarts", 0),
        "step": progress.get("step"),
        "steps": progress.get("steps"),
        "seconds_left": progress.get("seconds_left") if active else None,
        "time_limit_left": slurm.time_left if slurm and state == "RUNNING" else None,
        "artifact": job.artifact,
        "reason": reason,
        "log": str(job.folder / LOG),
    }


def _state_and_reason(job: Job, slurm: JobState | None) -> tuple[str, str | None]:
    if job.artifact:
        return "COMPLETED", None
    outcome = job.last_outcome()
    if slurm and slurm.active:
        awaited = [each.stage for each in job.upstream if not each.artifact]
        return slurm.state, f"waits for {', '.join(awaited)}" if awaited else slurm.reason
    if outcome:
        return slurm.state if slurm else "FAILED" if outcome["state"] == "failed" else "CANCELLED", outcome["message"]
    if (job.folder / LOG).exists():
        # The job died before it could say why; Slurm's or the shell's last words are the best clue.
        lines = re.findall(r"\S.*", (job.folder / LOG).read_text("utf-8", "replace"))
        return slurm.state if slurm else "FAILED", lines[-1] if lines else None
    unfinished = [each.stage for each in job.upstream if not each.artifact]
    return (
        slurm.state if slurm else "CANCELLED",
        f"{', '.join(unfinished)} did not finish" if unfinished else None,
    )


def _read_if_there(path: Path) -> dict[str, Any]:
    try:
        return read_json(path)
    except FileNotFoundError:
        return {}
