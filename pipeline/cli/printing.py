"""Printing results on standard output."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from ...core.errors import UserError
from ...core.markup import escape_controls
from ..api.outputs import PathOrStream, json_line, require_not_an_input, text_table


def standard_output(inputs: Iterable[PathOrStream] = ()) -> TextIO:
    """Return standard output, unless it is closed or the shell has redirected it to one of `inputs`."""
    if sys.stdout is None:
        raise UserError("Standard output is closed. Name a file with -o.")
    require_not_an_input(sys.stdout, "Standard output", inputs)
    return sys.stdout


def print_json(value: Any) -> None:
    print(escape_controls(json.dumps(value, indent=2, ensure_ascii=False)))


def print_json_lines(values: Iterable[Any]) -> None:
    for value in values:
        print(json_line(value))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    if table := text_table(rows):
        print(table, flush=True)
