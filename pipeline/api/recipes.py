"""Running a recipe on this machine, and copying a bundled one."""

import filecmp
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, overload

from ...core.errors import UserError, did_you_mean
from ...core.files import atomic_write, visible_files
from ...core.outputs import Output
from ...slurm.site import Site
from ..report.headlines import headline
from ..run.forecast import forecast
from ..run.plan import Decision, Plan
from ..run.recipe import BUNDLED, Recipe, bundled_names
from ..run.runner import run_plan
from ..store.scores import checked_record
from .arguments import Overrides, PathLike, as_assignments, as_path, open_store, require_count
from .models import Result

BUNDLED_NAMES = bundled_names()


@dataclass(frozen=True)
class PlannedStage:
    """What `run` would do with a stage."""

    action: Literal["run", "skip", "pending"]  # it is pending if that depends on stages that must run first
    reason: str  # such as the setting that changed
    forecast: str | None = None  # the parameters, tokens and memory of a pretraining
    needs_consent: str | None = None  # why running it would need `yes`


@overload
def run(
    recipe: PathLike,
    *stages: str,
    overrides: Overrides | None = ...,
    dry_run: Literal[False] = ...,
    force: bool = ...,
    yes: bool = ...,
    stop_after: int | None = ...,
    store: PathLike | None = ...,
) -> dict[str, Result]: ...
@overload
def run(
    recipe: PathLike,
    *stages: str,
    overrides: Overrides | None = ...,
    dry_run: Literal[True],
    force: bool = ...,
    yes: bool = ...,
    store: PathLike | None = ...,
) -> dict[str, PlannedStage]: ...
def run(
    recipe: PathLike,
    *stages: str,
    overrides: Overrides | None = None,
    dry_run: bool = False,
    force: bool = False,
    yes: bool = False,
    stop_after: int | None = None,
    store: PathLike | None = None,
) -> dict[str, Result] | dict[str, PlannedStage]:
    """Run stages of a recipe (by default all) and those that they need, and return the result of each by name.

    `recipe` is a file, or the name of a bundled one such as `demo`. `overrides` changes its settings, as in
    `{"encoder.steps": 200}`. What is up to date is reused, unless `force` runs the named stages from scratch, which for
    a pretraining of more than an hour also takes `yes`. After an interruption, or `stop_after` more steps of
    pretraining, it raises `Stopped`, and the same call resumes. `dry_run` runs nothing, and returns the plan.
    """
    require_count("stop_after", stop_after)
    plan = make_plan(recipe, stages, overrides, store, force)
    if dry_run:
        return {each.build.stage.name: _planned(each, plan, yes) for each in plan.preview(fetch=False)}
    return {
        name: Result(artifact.ref, artifact.folder, checked_record(artifact)["metrics"], headline=headline(artifact))
        for name, artifact in run_plan(plan, yes, stop_after).items()
    }


def make_plan(
    recipe: PathLike,
    stages: Sequence[str],
    overrides: Overrides | None,
    store: PathLike | None,
    force: bool = False,
    site: Site | None = None,
) -> Plan:
    """Check the arguments that `run` and `submit` share, and return their plan."""
    if not all(isinstance(stage, str) for stage in stages):
        raise UserError("Give each stage's name as an argument of its own, as in run(recipe, *names).")
    loaded = Recipe(as_path(recipe, "recipe"), as_assignments(overrides))
    if site:
        loaded.take_default_resources(site)
    return Plan(loaded, open_store(store), stages, force)


def _planned(decision: Decision, plan: Plan, yes: bool) -> PlannedStage:
    action = "skip" if not decision.has_work else "pending" if decision.build.waiting else "run"
    return PlannedStage(
        action, decision.reason, forecast(decision.build, plan), None if yes else decision.needs_consent
    )


def init(name: str, *, force: bool = False) -> list[Path]:
    """Copy a bundled recipe or site file, with its data, into the working folder. Return what was written."""
    if name not in BUNDLED_NAMES:
        raise UserError(f"Nothing bundled is called '{name}'. {did_you_mean(name, BUNDLED_NAMES)}")
    sources = [BUNDLED / f"{name}.yaml", *BUNDLED.glob(f"{name}-data")]
    copies = {file: file.relative_to(BUNDLED) for source in sources for file in visible_files(source)}
    for file, copy in copies.items():
        Output(copy, force, is_ours=partial(filecmp.cmp, file, shallow=False)).require_overwritable()
    for file, copy in copies.items():
        copy.parent.mkdir(exist_ok=True)
        with atomic_write(copy) as draft:  # The copy is not marked as our output, because it is now the user's input.
            shutil.copyfile(file, draft)
    return [source.relative_to(BUNDLED) for source in sources]
