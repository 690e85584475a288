"""The commands that work on the store."""

from pathlib import Path
from typing import Annotated

import yaml
from rich.filesize import decimal
from typer import Argument, Option

from ...core.errors import Failure
from ...core.markup import escape_controls
from ...core.progress import format_duration, say
from ..api import artifacts
from .common import ForceOption, JsonOption, StoreOption, print_json, print_table

REF_HELP = "An artifact, as name, name@v2 or name@step2000."
RefArgument = Annotated[str, Argument(help=REF_HELP)]


def ls(store: StoreOption = None) -> None:
    """List the artifacts and unfinished runs. A star marks the current version."""
    rows = [
        (
            f"{entry.ref} *" if entry.is_current else entry.ref,
            entry.kind or "?",
            entry.started[:16].replace("T", " ") if entry.started else "?",
            "?" if entry.seconds is None else format_duration(entry.seconds),
            entry.headline,
        )
        for entry in artifacts.ls(store=store)
    ]
    if rows:
        print_table([("REF", "KIND", "STARTED (UTC)", "TOOK", "RESULT"), *rows])


def show(
    ref: RefArgument,
    as_json: JsonOption = False,
    recipe: Annotated[bool, Option("--recipe", help="Print a recipe that rebuilds it and its ancestors.")] = False,
    store: StoreOption = None,
) -> None:
    """Show an artifact's settings, inputs and metrics, or the recipe that rebuilds it."""
    if recipe:
        text = artifacts.recipe_of(ref, store=store)
        print_json(yaml.safe_load(text)) if as_json else print(escape_controls(text), end="")
        return
    details = artifacts.show(ref, store=store)
    if as_json:
        print_json(details.manifest)
        return
    summary = {key: value for key, value in details.manifest.items() if key not in ("files", "format_version")}
    if details.kept_steps:
        summary["kept_steps"] = details.kept_steps
    text = yaml.safe_dump(summary, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
    print(escape_controls(text), end="")


def path(ref: RefArgument, store: StoreOption = None) -> None:
    """Print an artifact's folder."""
    print(artifacts.path(ref, store=store))


def verify(ref: Annotated[str | None, Argument(help=REF_HELP)] = None, store: StoreOption = None) -> None:
    """Check the files of one artifact, or of the whole store, against their checksums."""
    damaged = []
    for name, problems in artifacts.verify(ref, store=store):
        print(f"{name}: {escape_controls('; '.join(problems)) or 'ok'}")
        if problems:
            damaged.append(name)
    if damaged:
        raise Failure(
            f"Damaged: {', '.join(damaged)}. Restore from a copy, or rebuild with `run RECIPE STAGE --force`."
        )


def gc(
    refs: Annotated[
        list[str] | None, Argument(help="Take these versions instead, as name@v2.", show_default=False)
    ] = None,
    optimizer_state: Annotated[
        bool,
        Option(
            "--optimizer-state",
            help="Take only the optimizer's state in the checkpoints of these runs, or of all finished ones.",
        ),
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Delete them.")] = False,
    store: StoreOption = None,
) -> None:
    """List, or delete, the old versions that were never published and that no recipe or other version needs."""
    garbage = artifacts.gc(*refs or [], optimizer_state=optimizer_state, yes=yes, store=store)
    print_table((ref, decimal(size)) for ref, size in garbage.sizes.items())
    if not garbage.sizes:
        say("Nothing to delete.")
    elif optimizer_state:
        say(f"{'Deleted' if yes else 'Add --yes to delete'} their optimizer's state, which only resume_from reads.")
    else:
        say("Deleted." if yes else "Add --yes to delete these.")
    for folder in garbage.unfinished:
        say(f"Unfinished work is kept, with its inputs. To give it up, remove {folder}")


def report(
    output: Annotated[Path, Option("--output", "-o", dir_okay=False, help="The page to write.")] = Path("report.html"),
    force: ForceOption = False,
    store: StoreOption = None,
) -> None:
    """Write one HTML page, which opens offline, with the results in the store and the runs in progress."""
    page = artifacts.report(output, force=force, store=store)
    if page.is_file() and not page.is_relative_to("/dev"):
        print(page)
