"""The commands that run recipes, here or on SLURM."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ...core.errors import Failure
from ...core.progress import format_duration, say, warn
from ..api import cluster, recipes
from ..api.arguments import Assignments
from ..api.doctor import doctor as check_machine
from ..api.doctor import findings_table
from .common import ForceOption, JsonOption, SetOption, StoreOption, print_json, print_table

RecipeArgument = Annotated[str, Argument(help="A recipe file, or the name of a bundled recipe such as demo.")]
StagesArgument = Annotated[list[str] | None, Argument(help="Stage names. Default: every stage.", show_default=False)]
YesOption = Annotated[bool, Option("--yes", help="Allow a long pretraining to be run again from the start.")]


def run(
    recipe: RecipeArgument,
    stages: StagesArgument = None,
    overrides: SetOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would run and why, and run nothing.")] = False,
    force: Annotated[bool, Option("--force", help="Run the named stages from scratch, even if up to date.")] = False,
    yes: YesOption = False,
    stop_after: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop pretraining after N steps, and project the whole run's time.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Run stages and their inputs. What is up to date is skipped, and what was interrupted is resumed."""
    names, changes = stages or [], Assignments(overrides or [])
    if not dry_run:
        results = recipes.run(
            recipe, *names, overrides=changes, force=force, yes=yes, stop_after=stop_after, store=store
        )
        print_table((result.ref, result.headline) for result in results.values())
        return
    plan = recipes.run(recipe, *names, overrides=changes, dry_run=True, force=force, yes=yes, store=store)
    print_table((name, stage.action, stage.reason) for name, stage in plan.items())
    for stage in plan.values():
        if stage.forecast:
            say(stage.forecast)
        if stage.needs_consent:
            warn(stage.needs_consent)


def init(
    name: Annotated[str, Argument(help=f"One of: {', '.join(recipes.BUNDLED_NAMES)}.")], force: ForceOption = False
) -> None:
    """Write a bundled recipe or site file into the current folder, for editing."""
    say(f"Wrote {' and '.join(map(str, recipes.init(name, force=force)))}")


def doctor(
    checks: Annotated[
        list[str] | None, Argument(help="Run only the checks whose names hold one of these, such as `speed` or `muon`.")
    ] = None,
    processes: Annotated[
        int | None, Option(min=1, help="The processes to start outside srun. Default: one per GPU, else 1.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Check this machine or allocation: its kernels, network and speed, and every way of training on it."""
    if not (findings := check_machine(checks or [], processes=processes, store=store)):
        return  # Under srun, only the first task gets the findings.
    print(findings_table(findings))
    if failed := [each.check for each in findings if not each.passed]:
        raise Failure(f"These checks failed: {', '.join(failed)}.")
    print("\nAll checks passed.")


def submit(
    recipe: RecipeArgument,
    site: Annotated[Path, Option(metavar="FILE", help="The site file. `tuitbert init site` writes one.")],
    stages: StagesArgument = None,
    overrides: SetOption = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Write the job scripts and estimate their cost, but submit nothing.")
    ] = False,
    yes: YesOption = False,
    store: StoreOption = None,
) -> None:
    """Submit stages and their inputs as a chain of SLURM jobs."""
    changes = Assignments(overrides or [])
    print(cluster.submit(recipe, *stages or [], site=site, overrides=changes, dry_run=dry_run, yes=yes, store=store))


def status(as_json: JsonOption = False, store: StoreOption = None) -> None:
    """Show the latest job of each submitted stage."""
    jobs = cluster.status(store=store)
    if as_json:
        print_json(jobs)
    elif jobs:
        rows = (
            (
                *(job[key] for key in ("stage", "job", "state", "restarts")),
                f"{job['step']}/{job['steps']}" if job["step"] else "-",
                "-" if job["loss"] is None else f"{job['loss']:.3f}",
                "-" if job["seconds_left"] is None else format_duration(job["seconds_left"]),
                job["time_limit_left"] or "-",
                _one_line(job["artifact"] or job["reason"] or ""),
            )
            for job in jobs
        )
        print_table([("STAGE", "JOB", "STATE", "RESTARTS", "STEP", "LOSS", "WORK LEFT", "LIMIT LEFT", ""), *rows])


def _one_line(message: str) -> str:
    # A traceback names its cause in its last line.
    return message.splitlines()[-1] if message.startswith("Traceback") else " ".join(message.split())


def logs(stage: Annotated[str, Argument(help="A submitted stage.")], store: StoreOption = None) -> None:
    """Print the log of a stage's latest job, over all its restarts. The logs of its array's tasks come first."""
    job = cluster.logs(stage, store=store)
    for title, path in job.files.items():
        if job.has_array:
            print(f"==> {title} <==")
        with path.open(encoding="utf-8", errors="replace") as log:
            shutil.copyfileobj(log, sys.stdout)
    if not job.has_started:
        say(f"Job {job.id} has not started.")


def cancel(stages: StagesArgument = None, store: StoreOption = None) -> None:
    """Cancel the jobs of these stages, and the jobs that wait for them. Training saves a checkpoint first."""
    cancelled = cluster.cancel(stages or [], store=store)
    print_table((stage, f"cancelled job {job}") for stage, job in cancelled.items())
    if not cancelled:
        say("No job to cancel.")
