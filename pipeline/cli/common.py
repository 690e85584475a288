"""The options that several commands share, and printing their results."""

import inspect
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

from typer import Argument, Option

from ...core.errors import UserError, did_you_mean
from ...core.markup import escape_controls, json_line, text_table
from ..api.arguments import FIELDS, PathOrStream, ReaderOptions, require_not_an_input

ModelArgument = Annotated[str, Argument(help="A model's name in the store, a folder or hub:org/name.")]
FilesArgument = Annotated[list[Path], Argument(exists=True, help="Files, or folders of them.", show_default=False)]
StoreOption = Annotated[
    Path | None, Option("--store", metavar="DIR", help="The artifact store. Default: TUITBERT_STORE, else ./artifacts.")
]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="STAGE.KEY=VALUE", help="Override a setting of the recipe. Repeatable.")
]
ForceOption = Annotated[bool, Option("--force", help="Overwrite a file that is not tuitbert's own unchanged output.")]
ErrorsOption = Annotated[
    Path | None, Option(metavar="FILE", dir_okay=False, help="Write every error to this xlsx, csv or jsonl file.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]

_PANEL = "Reading files"


def _reader_options(
    columns: Annotated[
        list[str] | None,
        Option(
            "--column",
            metavar="FIELD=NAME",
            help="The column or path that holds a field, as in text=opinion or text=record.text. "
            "An empty NAME ignores the field. Repeatable.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    sheet: Annotated[
        str | None,
        Option(metavar="NAME", help="The worksheet. Default: the only one with a table.", rich_help_panel=_PANEL),
    ] = None,
    encoding: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The text encoding, such as mac_roman or cp850. Default: detect UTF-8, UTF-16 or Windows-1252.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    quotes: Annotated[
        bool | None,
        Option(help="Whether quotation marks in a CSV or TSV enclose cells. Default: detect.", rich_help_panel=_PANEL),
    ] = None,
    repair: Annotated[
        bool, Option(help="Repair mojibake and escapes, such as QuÃ© or <U+2764>.", rich_help_panel=_PANEL)
    ] = True,
    documents: Annotated[
        bool | None,
        Option(help="Whether a .txt or .md file is one text, not one a line. Default: detect.", rich_help_panel=_PANEL),
    ] = None,
    label_names: Annotated[
        str | None,
        Option(
            metavar="A,B,…",
            help="The names of numbered labels or tags, in order from 0, or of any as 1=A,P=B.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None,
        Option(help="The decimal mark, which settles a rating such as 1,234. Default: detect.", rich_help_panel=_PANEL),
    ] = None,
    day_first: Annotated[
        bool | None,
        Option(
            "--day-first/--month-first",
            help="The order of a date such as 03/04/2020. Default: detect.",
            rich_help_panel=_PANEL,
        ),
    ] = None,
) -> ReaderOptions:
    named: dict[str, list[str]] = {}
    for column in columns or []:
        field, equals, name = column.partition("=")
        if not equals or field not in FIELDS:
            raise UserError(f"--column {column}: write it as FIELD=NAME. {did_you_mean(field, FIELDS)}")
        named.setdefault(field, []).append(name)
    return ReaderOptions(
        columns=named,
        sheet=sheet,
        encoding=encoding,
        quotes=quotes,
        repair=repair,
        documents=documents,
        label_names=label_names,
        decimal=decimal,
        day_first=day_first,
    )


def with_reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that say how to read a file. It receives them as its keyword `reader`."""
    group = inspect.signature(_reader_options).parameters
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "reader"]
    parameters = [*own, *(each.replace(kind=each.KEYWORD_ONLY) for each in group.values())]

    @wraps(command)
    def wrapper(*arguments: Any, **options: Any) -> None:
        given = {name: options.pop(name) for name in group if name in options}
        command(*arguments, reader=_reader_options(**given), **options)

    # Typer reads a command's options from both of these.
    annotations = {each.name: each.annotation for each in parameters}
    wrapper.__annotations__, vars(wrapper)["__signature__"] = annotations, inspect.Signature(parameters)
    return wrapper


def standard_output(inputs: Iterable[PathOrStream] = ()) -> TextIO:
    """Return standard output, unless it is closed or the shell has redirected it to one of `inputs`."""
    if sys.stdout is None:
        raise UserError("Standard output is closed. Redirect it, or name a file with -o if the command takes one.")
    require_not_an_input(sys.stdout, "Standard output", inputs)
    return sys.stdout


def comma_separated(names: str | None) -> list[str]:
    return [name.strip() for name in (names or "").split(",") if name.strip()]


def print_json(value: Any) -> None:
    print(escape_controls(json.dumps(value, indent=2, ensure_ascii=False)), file=standard_output())


def print_json_lines(values: Iterable[Any]) -> None:
    output = standard_output()
    for value in values:
        print(json_line(value), file=output)


def print_table(rows: Iterable[Sequence[object]]) -> None:
    if table := text_table(rows):
        print(table, file=standard_output(), flush=True)
