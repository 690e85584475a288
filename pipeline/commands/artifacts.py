"""Commands that work on the store."""

from typing import Annotated

import yaml
from rich.filesize import decimal
from typer import Argument, Option

from ...core.errors import Failure
from ...core.printable import printable
from ...core.progress import clock, say
from ...pretrain.kept import kept_checkpoints
from ..collection import collectable
from ..report.headlines import headline
from ..store.integrity import problems_in
from ..store.scores import checked_record
from ..store.store import Artifact, Checkpoint, Store, Work, readable
from ..store.upkeep import size_of
from .common import JsonOption, StoreOption, print_json, print_table

REF_HELP = "name, name@v2 or name@step2000."
RefArgument = Annotated[str, Argument(help=REF_HELP)]


def ls(store: StoreOption = None) -> None:
    """List the artifacts and unfinished runs. A star marks the current version."""
    opened = Store(store)
    rows = []
    for name in opened.names():
        current = opened.current(name)
        for artifact in opened.versions(name):
            result = headline(artifact) if readable(artifact) else "damaged"
            rows.append((artifact.ref + " *" * (artifact == current), *_facts(artifact), result))
        for work in opened.unfinished(name):
            steps = ", ".join(f"{name}@step{step}" for step in kept_checkpoints(work.folder))
            rows.append((name, *_facts(work), f"unfinished; kept: {steps}" if steps else "unfinished"))
    if rows:
        print_table([("REF", "KIND", "STARTED (UTC)", "TOOK", "RESULT"), *rows])
    else:
        say(f"The store {opened.root} is empty.")


def show(ref: RefArgument, as_json: JsonOption = False, store: StoreOption = None) -> None:
    """Show an artifact's settings, inputs and metrics."""
    found = _resolve(store, ref)
    record = checked_record(found)
    if as_json:
        print_json(record)
        return
    summary = {key: value for key, value in record.items() if key not in ("files", "format_version")}
    if steps := list(kept_checkpoints(found.folder)):
        summary["kept_steps"] = steps
    print(
        printable(yaml.safe_dump(summary, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)),
        end="",
    )


def path(ref: RefArgument, store: StoreOption = None) -> None:
    """Print an artifact's folder."""
    print(_resolve(store, ref).folder)


def verify(ref: Annotated[str | None, Argument(help=REF_HELP)] = None, store: StoreOption = None) -> None:
    """Check files against their checksums: one artifact's, or the whole store's."""
    opened = Store(store)
    chosen = [opened.resolve(ref)] if ref else [each for name in opened.names() for each in opened.versions(name)]
    damaged = []
    for found in chosen:
        try:
            problems = problems_in(opened, found)
        except Failure as error:
            problems = [str(error)]
        print(f"{found.ref}: {printable('; '.join(problems)) or 'ok'}")
        damaged += [found.ref] if problems else []
    if damaged:
        raise Failure(
            f"Damaged: {', '.join(damaged)}. Restore from a copy, or rebuild with `run RECIPE STAGE --force`."
        )


def gc(yes: Annotated[bool, Option("--yes", help="Delete them.")] = False, store: StoreOption = None) -> None:
    """List, or delete, the old versions that were never published and that no recipe or other version needs."""
    opened = Store(store)
    doomed = collectable(opened)
    print_table((artifact.ref, decimal(size_of(artifact))) for artifact in doomed)
    if yes:
        for artifact in doomed:
            opened.delete(artifact)
    say("Nothing to delete." if not doomed else "Deleted." if yes else "Add --yes to delete these.")
    for work in (work for name in opened.names() for work in opened.unfinished(name)):
        say(f"Unfinished work is kept, with its inputs. To give it up, remove {work.folder}")


def _facts(run: Artifact | Work) -> tuple[str, str, str]:
    if not readable(run):
        return "?", "?", "?"
    return run.record["kind"], run.record["started"][:16].replace("T", " "), clock(run.record["seconds"])


def _resolve(store: StoreOption, ref: str) -> Artifact | Checkpoint:
    found = Store(store).resolve(ref)
    if found.ref != ref:
        say(f"{ref} is {found.ref}")
    return found
