"""The `tuitbert` command. Each subcommand parses its arguments, calls one function of `api`, and prints the result."""

import inspect
import io
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from ... import __version__
from ...core.errors import Failure, Stopped, lack_of_space
from ...core.progress import say
from ...core.stage import WORKER_ENVIRONMENT

# The panels of `--help`. Each command is the function of its name in the module beside it.
PANELS = {
    "From a spreadsheet": dict.fromkeys(("sample", "train", "shares", "suggest"), "labelling"),
    "Texts": dict.fromkeys(("predict", "score", "summarize", "digest", "peek"), "texts") | {"explain": "explain"},
    "Models": dict.fromkeys(("export", "compare", "publish"), "models"),
    "Pipeline": dict.fromkeys(("run", "init", "doctor"), "recipes"),
    "SLURM": dict.fromkeys(("submit", "status", "logs", "cancel"), "recipes"),
    "Store": dict.fromkeys(("ls", "show", "path", "verify", "gc", "report"), "store"),
}
# A command's help shows its examples. The main help shows the first of each, in this order.
EXAMPLES = {
    "sample": ["tweets.xlsx -n 150 -o sample.xlsx", "tweets.csv --by month --labels sí,no -o sample.xlsx"],
    "train": ["sample.xlsx --name opinion", "ratings.csv --name humour --task regression --column label=nota"],
    "shares": ["opinion tweets.xlsx --by month -o months.png", "tweets.xlsx --predicted llm --labelled sample.xlsx"],
    "suggest": ["opinion tweets.xlsx -n 50 -o round-1.xlsx"],
    "predict": ["opinion tweets.xlsx -o labelled.xlsx"],
    "score": ["opinion checked.xlsx"],
    "digest": ["tweets.csv --by day", "replies.jsonl --by thread -k 3 --classifier opinion"],
    "export": ["opinion -o for-a-colleague"],
    "run": ["demo", "recipe.yaml encoder --dry-run"],
}
COMMANDS = {name: (panel, module) for panel, modules in PANELS.items() for name, module in modules.items()}


def _with_examples(text: str, examples: list[str]) -> str:
    return "\n".join([text, *(["", "Examples:"] if examples else []), *(f"  tuitbert {each}" for each in examples)])


class Commands(Mapping[str, Any]):
    """The commands by name. Each is imported on first use, so that `predict` does not import every stage's settings."""

    def __getitem__(self, name: str) -> Any:
        (panel, module), single = COMMANDS[name], typer.Typer(add_completion=False)
        function = getattr(import_module(f".{module}", __package__), name)
        examples = [f"{name} {each}" for each in EXAMPLES.get(name, [])]
        single.command(rich_help_panel=panel, help=_with_examples(inspect.getdoc(function) or "", examples))(function)
        command = get_command(single)
        for switch in (each for each in command.params if getattr(each, "is_flag", False)):
            switch.metavar = " "  # It takes no value, and would show <bool>.
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(COMMANDS)

    def __len__(self) -> int:
        return len(COMMANDS)


class LazyGroup(TyperGroup):
    def __init__(self, **options: Any) -> None:
        options["commands"] = Commands()
        super().__init__(**options)


app = typer.Typer(cls=LazyGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback(
    invoke_without_command=True,
    help=_with_examples(
        "Label Spanish tweets, measure opinion in them, and train and publish the models that do it.",
        [f"{name} {examples[0]}" for name, examples in EXAMPLES.items()],
    ),
)
def global_options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    """Run a command, and turn an expected error into one message and an exit status."""
    os.environ.update(WORKER_ENVIRONMENT | os.environ)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # These signals raise an exception, so that unfinished files are removed. Under nohup, SIGHUP stays ignored.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        app(prog_name="tuitbert")
    except Failure as error:
        say(str(error) if isinstance(error, Stopped) else f"error: {error}")
        sys.exit(error.exit_status)
    except Exception as error:
        if reason := lack_of_space(error):  # Libraries wrap a full disk in errors of their own.
            say(f"error: {reason}. Free some space and run the same command again.")
        elif isinstance(error, OSError):
            say(f"error: {error}.")
        else:
            raise
        sys.unraisablehook = lambda _: None  # A half-written file would fail again as it is closed.
        sys.exit(Failure.exit_status)
