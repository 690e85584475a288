"""The one command that uploads anything."""

from pathlib import Path
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option

from ...core.progress import say
from ...publishing.licences import UNKNOWN_LICENCE
from ..hub.publishing import publish_model
from ..store.store import Store
from .common import StoreOption, print_table


def publish(
    model: Annotated[str, Argument(help="A classifier, summarizer, pretrained encoder or export: a REF or a folder.")],
    repo_id: Annotated[str, Argument(help="Where on the hub, such as my-lab/tass.")],
    public: Annotated[bool, Option("--public", help="Let anyone see it.")] = False,
    tag: Annotated[str | None, Option(metavar="T", help="A tag of your own for the commit.")] = None,
    licence: Annotated[str, Option("--license", help="The hub's name for it, such as cc-by-4.0.")] = UNKNOWN_LICENCE,
    notes: Annotated[Path | None, Option(exists=True, dir_okay=False, help="Markdown to add to the card.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check, show the files and the card, and send nothing.")] = False,
    force: Annotated[
        bool,
        Option("--force", help="Allow a one-answer model, a moved tag, and loss or exposure of other files."),
    ] = False,
    store: StoreOption = None,
) -> None:
    """Check a model without tuitbert, and upload it to the hub with a generated card."""
    done = publish_model(
        Store(store), model, repo_id, public=public, tag=tag, licence=licence, notes=notes, dry_run=dry_run, force=force
    )
    if dry_run:
        say(f"Would publish to {repo_id} ({'public' if public else 'private'}), tagged {', '.join(done.tags)}.")
        print_table((name, decimal(size)) for name, size in done.sizes.items())
        print(f"\n{done.card}", end="")
    else:
        print_table([(done.repo_id, done.commit, *done.tags)])
