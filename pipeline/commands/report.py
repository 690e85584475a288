"""The command that writes the store as one page."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ...core.errors import UserError
from ...core.outputs import Output
from ..store.store import Store
from .common import ReplaceOption, StoreOption
from .destinations import check_destination


def report(
    output: Annotated[Path, Option("--output", "-o", dir_okay=False, help="The page.")] = Path("report.html"),
    force: ReplaceOption = False,
    store: StoreOption = None,
) -> None:
    """Write one HTML page, which opens offline, with the results in the store and the runs in progress."""
    opened = Store(store)
    if not opened.names():
        raise UserError(f"The store {opened.root} is empty. Run a recipe first, or name another with --store.")
    check_destination(target := Output(output, force), ["html"])
    from ..report.page import render

    page = render(opened)
    with target.writing() as file:
        file.write(page)
    if output.is_file() and not output.is_relative_to("/dev"):
        print(output)
