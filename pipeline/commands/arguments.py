"""What the commands that read texts have in common."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ...core.progress import warn
from ...corpus.readers import Record

ModelArgument = Annotated[str, Argument(help="A REF, a folder or hub:org/name. To summarize, also `lead`.")]
FilesArgument = Annotated[list[Path], Argument(exists=True, show_default=False)]
InputsArgument = Annotated[
    list[Path] | None, Argument(exists=True, help="Default: one text a line from standard input.")
]
GoldOption = Annotated[list[Path] | None, Option("--gold", exists=True, help="A file of labels to join by id.")]
OutputOption = Annotated[Path | None, Option("--output", "-o", dir_okay=False, help="Write here instead.")]
KOption = Annotated[int | None, Option("-k", min=1, help="Sentences in a summary. Default: the model's; 3 for lead.")]
LanguageOption = Annotated[Literal["es", "en"], Option(help="For lead; a trained summarizer knows its own.")]


def texts_of(records: list[Record]) -> list[str]:
    return [record.text or "" for record in records]


def mention_cuts(count: int, what: str) -> None:
    if count:
        warn(f"{what} longer than the model reads, and judged by their start: {count}.")
