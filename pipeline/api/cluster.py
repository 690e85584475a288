"""Submitting a recipe to SLURM, and following its jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.markup import text_table
from ...core.progress import say, warn
from ...slurm.client import ignored_options
from ...slurm.script import LOG, SCRIPT
from ...slurm.site import Site
from ..cluster.cost import Cost, cost_table, costs
from ..cluster.jobs import Job, cancel_jobs, latest_jobs, report, slurm_states
from ..cluster.submission import submit_plan
from ..run.document import Document
from .arguments import Overrides, PathLike, as_path, open_store
from .recipes import make_plan


@dataclass(frozen=True)
class SubmittedJob:
    """What `submit` did with one stage."""

    action: str  # `submitted`, `would be submitted`, `already queued`, or why the stage needs no job
    script: Path | None = None
    id: str | None = None  # None after a dry run
    array_id: str | None = None  # of the job array that runs before the job
    parts: int = 0  # the number of tasks in that array


@dataclass(frozen=True)
class Submission:
    """The job of each stage, by name. Printing it gives the command's output."""

    jobs: dict[str, SubmittedJob]
    costs: dict[str, Cost]  # after a dry run, the estimated `gpu_hours` and `disk` of each new job

    def __str__(self) -> str:
        jobs = text_table((stage, job.action, _describe(job)) for stage, job in self.jobs.items())
        return f"{jobs}\n\n{text_table(cost_table(list(self.costs.values())))}" if self.costs else jobs


def submit(
    recipe: PathLike,
    *stages: str,
    site: PathLike,
    overrides: Overrides | None = None,
    dry_run: bool = False,
    yes: bool = False,
    store: PathLike | None = None,
) -> Submission:
    """Submit what `run` would run as a chain of SLURM jobs, without waiting for them.

    `site` is the file that describes the cluster, which `tuitbert init site` writes. `dry_run` writes the scripts and
    estimates their cost, but submits nothing.
    """
    document = Document(as_path(site, "site"))
    cluster = document.validate(Site, document.values)
    if ignored := ignored_options():
        warn(f"jobs take their options from the site file, so this shell's {', '.join(ignored)} will not apply.")
    plan = make_plan(recipe, stages, overrides, store, site=cluster)
    entries = submit_plan(plan, cluster, yes, dry_run)
    estimates = costs([entry.build for entry in entries if entry.build], plan) if dry_run else []
    jobs = {entry.stage: _submitted(entry.action, entry.job, dry_run) for entry in entries}
    return Submission(jobs, {cost.stage: cost for cost in estimates})


def _submitted(action: str, job: Job | None, dry_run: bool) -> SubmittedJob:
    if job is None:
        return SubmittedJob(action)
    ids = (None, None) if dry_run else (job.id, job.array_id)
    return SubmittedJob(action, job.folder / SCRIPT, *ids, len(job.parts))


def _describe(job: SubmittedJob) -> str:
    if job.id is None:
        return str(job.script or "")
    return f"job {job.id}, after the {job.parts} parts of array {job.array_id}" if job.parts else f"job {job.id}"


def status(*, store: PathLike | None = None) -> list[dict[str, Any]]:
    """Return the state and progress of the latest job of each submitted stage, as `status --json` prints them."""
    opened = open_store(store)
    if not (jobs := list(latest_jobs(opened).values())):
        say(f"No job has been submitted for the store {opened.root}.")
    states = slurm_states(jobs)
    return [report(job, states.get(job)) for job in jobs]


@dataclass(frozen=True)
class JobLogs:
    """The log files that a job has written so far, by title: those of its array's tasks, and then its own."""

    id: str
    files: dict[str, Path]
    has_array: bool
    has_started: bool


def logs(stage: str, *, store: PathLike | None = None) -> JobLogs:
    """Return the log files of a stage's latest job. Each covers all restarts."""
    job = latest_jobs(open_store(store), [stage])[stage]
    files = {f"part {part.name}": part.with_suffix(".log") for part in job.parts} | {f"job {job.id}": job.folder / LOG}
    written = {title: path for title, path in files.items() if path.exists()}
    return JobLogs(job.id, written, bool(job.parts), (job.folder / LOG).exists())


def cancel(stages: Sequence[str] = (), *, store: PathLike | None = None) -> dict[str, str]:
    """Cancel the jobs of these stages (by default all) and those that wait for them. Return their ids by stage."""
    opened = open_store(store)
    chosen, jobs = set(latest_jobs(opened, list(stages)).values()), list(latest_jobs(opened).values())
    for job in jobs:
        if any(each in chosen and not each.artifact for each in job.upstream):
            chosen.add(job)
    return {job.stage: job.id for job in cancel_jobs([job for job in jobs if job in chosen])}
