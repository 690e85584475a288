"""Turning a plan into a chain of SLURM jobs."""

import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import yaml

from ... import __version__
from ...core.errors import UserError
from ...core.files import empty_folder, json_digest, open_atomic, write_json
from ...core.locks import locked
from ...core.settings import Files, Input, TrainingResources
from ...slurm import client
from ...slurm.client import JobId
from ...slurm.script import ARRAY_SCRIPT, SCRIPT, JobSpec, render
from ...slurm.site import Site
from ..hub import offline_environment
from ..run.build import Build
from ..run.plan import Plan
from ..run.runner import require_consent
from .jobs import (
    ARRAY_ID,
    JOB_ID,
    PLUGINS,
    RECIPE,
    SUBMISSION,
    Job,
    cancel_jobs,
    jobs_of,
    jobs_to_count_on,
    latest_jobs,
)


@dataclass(frozen=True)
class Entry:
    """What `submit` did with one stage."""

    stage: str
    action: str
    job: Job | None = None
    build: Build | None = None  # if the job is new


def submit_plan(plan: Plan, site: Site, consent: bool, dry_run: bool) -> list[Entry]:
    """Queue what is neither finished nor queued. If any job is refused, none of the new ones stays."""
    with locked(plan.store.root / ".submit.lock"):
        # Slurm is asked before planning: a job that ends in between then counts as queued, not as missing.
        queued = {job.stage: job for job in jobs_to_count_on(list(latest_jobs(plan.store).values()))}
        decisions = plan.preview(fetch=not dry_run)
        plan.store.remember_recipe(plan.recipe.document.path)
        entries, jobs, fresh = [], {}, []
        try:
            for decision in decisions:
                build, name = decision.build, decision.build.stage.name
                if not decision.has_work:
                    entries.append(Entry(name, decision.reason))
                    continue
                after = [jobs[each] for each in build.waiting]
                if job := queued.get(name):
                    if not _is_same_build(job, build) or not set(after) <= set(job.upstream):
                        raise UserError(
                            f"{name} is queued as job {job.id} with other settings or inputs, or by another release. "
                            f"Run `tuitbert cancel {name}` first."
                        )
                    entries.append(Entry(name, "already queued", job))
                else:
                    require_consent(decision, consent)
                    job = _new_job(plan, name, dry_run)
                    fresh.append(job)
                    _write_job(job, build, plan, site, after, consent)
                    entries.append(Entry(name, "would be submitted" if dry_run else "submitted", job, build))
                jobs[name] = job
            if not dry_run:
                # An earlier submission may have left a job whose input failed, or an array whose job was cancelled.
                cancel_jobs([old for job in fresh for old in jobs_of(plan.store, job.stage)[-1:] if not old.artifact])
                _queue(fresh)
        except BaseException:
            for job in fresh:
                shutil.rmtree(job.folder, ignore_errors=True)
            raise
    for artifact in (decision.reuse for decision in decisions if decision.reuse and not dry_run):
        plan.store.make_current(artifact)
    return entries


def _queue(jobs: list[Job]) -> None:
    """Submit the jobs in order, with their dependencies. If Slurm refuses one, cancel those before it."""
    ids = []

    def queue(job: Job, script: str, id_file: str, after_end: list[JobId]) -> JobId:
        try:
            ids.append(client.submit(job.folder / script, [each.ids[0] for each in job.upstream], after_end))
        except client.SlurmError as error:
            about_memory = "mem" in str(error).lower() and "--mem=" in (job.folder / script).read_text("utf-8")
            hint = "\nIf this site takes no --mem, write `memory: false` in the site file." if about_memory else ""
            raise UserError(f"Slurm refused {job.stage}, so nothing was left in the queue:\n{error}{hint}") from None
        with open_atomic(job.folder / id_file) as file:
            print(ids[-1], file=file)
        return ids[-1]

    try:
        for job in jobs:
            # The job follows its array however that ends, and does the parts that a lost node left undone.
            queue(job, SCRIPT, JOB_ID, [queue(job, ARRAY_SCRIPT, ARRAY_ID, [])] if job.parts else [])
    except BaseException:
        client.cancel(ids[::-1])
        raise


def _new_job(plan: Plan, name: str, dry_run: bool) -> Job:
    number = 1 + max((int(job.folder.name) for job in jobs_of(plan.store, name)), default=0)
    return Job(empty_folder(plan.store.root / name / "jobs" / ("dry-run" if dry_run else str(number))))


def _write_job(job: Job, build: Build, plan: Plan, site: Site, after: list[Job], consent: bool) -> None:
    """Write the job's recipe, pins and scripts, so that later edits to the user's recipe cannot reach it."""
    stage = build.stage
    # Unset keys stay unset, so that they can be inherited or match an earlier run's defaults.
    settings = {"kind": stage.kind} | stage.values
    (job.folder / RECIPE).write_text(yaml.safe_dump({"stages": {stage.name: settings}}, sort_keys=False), "utf-8")
    submission = {
        "tuitbert": __version__,
        "code": installed_code(),
        "folder": str(plan.recipe.folder),
        "files": _file_hashes(build),
        "pins": _pins(build),
        "after": [each.folder.relative_to(plan.store.root).as_posix() for each in after],
        "consent": consent,
        "parts": stage.settings.parts if stage.settings.parts > 1 else 0,
    }
    write_json(job.folder / SUBMISSION, submission)
    if plan.plugins.known:  # all the recipe's, since the stage may inherit one through `resume_from`
        write_json(job.folder / PLUGINS, plan.plugins.known)
    resources = stage.settings.resources
    spec = JobSpec(
        job.slurm_name,
        job.folder,
        "tuitbert.pipeline.job",
        environment=offline_environment(),
        resumable=isinstance(resources, TrainingResources),
        **resources.model_dump(include={"nodes", "gpus", "cpus", "memory", "time"}),
    )
    (job.folder / SCRIPT).write_text(render(spec, site), "utf-8")
    if job.parts:
        array = replace(spec, module="tuitbert.pipeline.part", array=len(job.parts), nodes=1, gpus=min(spec.gpus, 1))
        (job.folder / ARRAY_SCRIPT).write_text(render(array, site), "utf-8")
        for part in job.parts:
            part.mkdir(parents=True)


def _pins(build: Build) -> dict[str, str]:
    """Map each input that exists already to its exact version or commit."""
    sources = {key: iter(group) for key, group in build.sources.items()}
    pins = {source.label: source.pin for group in build.sources.values() for source in group if source.pin}
    for key, text, _ in build.stage.marked(Input):
        if text.partition("@step")[0] not in build.waiting:
            record = next(sources[key]).record
            if "hub" in record:
                pins[text] = f"{text.partition('@')[0]}@{record['commit']}"
            elif "artifact" in record:
                pins[text] = record["artifact"]
    return pins


def _is_same_build(job: Job, build: Build) -> bool:
    """Return whether a queued job is this very build."""
    if job.submission["tuitbert"] != __version__:
        return False
    theirs, ours = (
        (stage.kind, stage.stated.model_dump(mode="json", exclude={"resources"})) for stage in (job.frozen, build.stage)
    )
    frozen = {name: module["text"] for each in job.plugins.values() for name, module in each["modules"].items()}
    has_same_code = all(frozen.get(each.label) == each.code for each in build.plugin_modules)
    return theirs == ours and job.submission["files"] == _file_hashes(build) and has_same_code


def _file_hashes(build: Build) -> list[str]:
    """Return the content hashes of the stage's data files."""
    keys = dict.fromkeys(key for key, _, _ in build.stage.marked(Files))
    return [source.record["content"] for key in keys for source in build.sources[key]]


@cache
def installed_code() -> str:
    """Return a hash of the installed source, which changes with any edit even if the version does not."""
    package = Path(__file__).parents[2]
    sources = (path for folder in sorted(package.glob("*/__init__.py")) for path in sorted(folder.parent.rglob("*.py")))
    return json_digest([path.read_text("utf-8") for path in sources])
