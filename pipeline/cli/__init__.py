"""The `tuitbert` command. Each subcommand parses its arguments, calls one function of `api`, and prints the result."""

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
    "From a spreadsheet": dict.fromkeys(("train", "shares", "suggest"), "labelling"),
    "Pipeline": dict.fromkeys(("run", "init", "doctor"), "recipes"),
    "SLURM": dict.fromkeys(("submit", "status", "logs", "cancel"), "recipes"),
    "Store": dict.fromkeys(("ls", "show", "path", "verify", "gc", "report"), "store"),
    "Texts": dict.fromkeys(("peek", "predict", "summarize", "score"), "texts") | {"explain": "explain"},
    "Models": dict.fromkeys(("compare", "export", "publish"), "models"),
}
COMMANDS = {name: (panel, module) for panel, modules in PANELS.items() for name, module in modules.items()}


class Commands(Mapping[str, Any]):
    """The commands by name. Each is imported on first use, so that `predict` does not import every stage's settings."""

    def __getitem__(self, name: str) -> Any:
        (panel, module), single = COMMANDS[name], typer.Typer(add_completion=False)
        single.command(rich_help_panel=panel)(getattr(import_module(f".{module}", __package__), name))
        return get_command(single)

    def __iter__(self) -> Iterator[str]:
        return iter(COMMANDS)

    def __len__(self) -> int:
        return len(COMMANDS)


class LazyGroup(TyperGroup):
    def __init__(self, **options: Any) -> None:
        options["commands"] = Commands()
        super().__init__(**options)


app = typer.Typer(cls=LazyGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def global_options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """From raw Spanish tweets to pretrained and fine-tuned BERT models."""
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
