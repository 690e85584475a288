"""Arguments and output that several commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ...core.printable import printable

StoreOption = Annotated[
    Path | None,
    Option("--store", metavar="DIR", help="The store. Default: TUITBERT_STORE, else ./artifacts."),
]
RecipeArgument = Annotated[str, Argument(help="A recipe file, or the name of a bundled one such as demo.")]
StagesArgument = Annotated[list[str] | None, Argument(help="Default: every stage.", show_default=False)]
SetOption = Annotated[list[str] | None, Option("--set", metavar="STAGE.KEY=VALUE", help="Override a setting.")]
ConsentOption = Annotated[bool, Option("--yes", help="Allow a long pretraining to be redone.")]
ReplaceOption = Annotated[bool, Option("--force", help="Replace a file that is not tuitbert's own unchanged output.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]


def json_line(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


def print_json(value: Any) -> None:
    print(printable(json.dumps(value, indent=2, ensure_ascii=False)))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Plain aligned columns, never wrapped or cut, so that grep and awk work on them."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
