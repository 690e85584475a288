"""The `tuitbert` command."""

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
from ..run.variables import WORKER_ENVIRONMENT

# For each panel of the help, the module in commands/ that has a function of each command's name.
PANELS = {
    "From a spreadsheet": dict.fromkeys(("train", "shares", "suggest"), "labelling"),
    "Pipeline": {"run": "recipes", "init": "recipes", "doctor": "doctor"},
    "SLURM": dict.fromkeys(("submit", "status", "logs", "cancel"), "cluster"),
    "Store": dict.fromkeys(("ls", "show", "path", "verify", "gc"), "artifacts") | {"report": "report"},
    "Texts": {
        "peek": "texts",
        "predict": "predict.command",
        "summarize": "texts",
        "explain": "explain",
        "score": "scores",
    },
    "Models": {"compare": "compare", "publish": "publish"},
}
PLACES = {name: (panel, module) for panel, modules in PANELS.items() for name, module in modules.items()}


class Commands(Mapping[str, Any]):
    """Each is imported when it is asked for, so that `predict` does not wait for every stage's settings."""

    def __getitem__(self, name: str) -> Any:
        (panel, module), alone = PLACES[name], typer.Typer(add_completion=False)
        alone.command(rich_help_panel=panel)(
            getattr(import_module(f".{module}" if module == "labelling" else f"..commands.{module}", __package__), name)
        )
        return get_command(alone)

    def __iter__(self) -> Iterator[str]:
        return iter(PLACES)

    def __len__(self) -> int:
        return len(PLACES)


class Group(TyperGroup):
    def __init__(self, **options: Any) -> None:
        options["commands"] = Commands()
        super().__init__(**options)


app = typer.Typer(cls=Group, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """From raw Spanish tweets to pretrained and fine-tuned BERT models."""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    os.environ.update(WORKER_ENVIRONMENT | os.environ)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # As an exception, so that drafts are removed as they are after Ctrl-C. Under nohup a hang-up stays ignored.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        app(prog_name="tuitbert")
    except Failure as error:
        say(str(error) if isinstance(error, Stopped) else f"error: {error}")
        sys.exit(error.exit_status)
    except Exception as error:
        if reason := lack_of_space(error):  # which libraries wrap in errors of their own
            say(f"error: {reason}. Free some space and run the same command again.")
        elif isinstance(error, OSError):
            say(f"error: {error}.")
        else:
            raise
        sys.unraisablehook = lambda _: None  # a half-written file would fail again as it is closed
        sys.exit(Failure.exit_status)
