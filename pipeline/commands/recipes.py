"""Commands that work on recipes."""

import filecmp
import shutil
from functools import partial
from typing import Annotated

from typer import Argument, Option

from ...core.errors import UserError, suggest
from ...core.files import drafting, visible_files
from ...core.outputs import Output
from ...core.progress import say, warn
from ..report.headlines import headline
from ..run.forecast import forecast
from ..run.plan import Plan
from ..run.recipe import BUNDLED, Recipe, bundled_names
from ..run.runner import run_plan
from ..store.store import Store
from .common import (
    ConsentOption,
    RecipeArgument,
    ReplaceOption,
    SetOption,
    StagesArgument,
    StoreOption,
    print_table,
)


def run(
    recipe: RecipeArgument,
    stages: StagesArgument = None,
    overrides: SetOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would run and why.")] = False,
    force: Annotated[bool, Option("--force", help="Run the named stages from scratch, even if up to date.")] = False,
    yes: ConsentOption = False,
    stop_after: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Stop pretraining after N steps, and project the whole run."),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Run stages and what they need. Skips what is up to date and resumes what was interrupted."""
    plan = Plan(Recipe(recipe, overrides or []), Store(store), stages or [], force)
    if not dry_run:
        print_table((artifact.ref, headline(artifact)) for artifact in run_plan(plan, yes, stop_after).values())
        return
    decisions = plan.preview(fetch=False)
    print_table(
        (
            each.build.stage.name,
            "skip" if each.reuse else "pending" if each.build.waiting else "run",
            each.reason,
        )
        for each in decisions
    )
    for decision in decisions:
        if line := forecast(decision.build, plan):
            say(line)
        if decision.needs_consent and not yes:
            warn(decision.needs_consent)


def init(
    name: Annotated[str, Argument(help=f"One of: {', '.join(bundled_names())}.")], force: ReplaceOption = False
) -> None:
    """Write a bundled recipe or site file into the current folder, for editing."""
    if name not in bundled_names():
        raise UserError(f"Nothing bundled is called '{name}'. {suggest(name, bundled_names())}")
    sources = [BUNDLED / f"{name}.yaml", *BUNDLED.glob(f"{name}-data")]
    copies = {file: file.relative_to(BUNDLED) for source in sources for file in visible_files(source)}
    for file, copy in copies.items():
        Output(copy, force, is_ours=partial(filecmp.cmp, file, shallow=False)).require_expendable()
    for file, copy in copies.items():
        copy.parent.mkdir(exist_ok=True)
        with drafting(copy) as draft:  # unmarked, since these are the user's inputs from now on
            shutil.copyfile(file, draft)
    say(f"Wrote {' and '.join(source.name for source in sources)}")
