"""What the commands that read texts have in common."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from ...core.errors import UserError, how_to_name, suggest
from ...core.progress import warn
from ...corpus.readers import Layout, Record
from ...corpus.readers.layout import USUAL_NAMES, known_encoding

if TYPE_CHECKING:
    from ...inference.classifier import Classifier

ModelArgument = Annotated[str, Argument(help="A REF, a folder or hub:org/name. To summarize, also `lead`.")]
FilesArgument = Annotated[list[Path], Argument(exists=True, show_default=False)]
InputsArgument = Annotated[
    list[Path] | None, Argument(exists=True, help="Default: one text a line from standard input.")
]
GoldOption = Annotated[
    list[Path] | None, Option("--gold", exists=True, help="A file of labels to join by id or by line.")
]
OutputOption = Annotated[Path | None, Option("--output", "-o", dir_okay=False, help="Write here instead.")]
KOption = Annotated[int | None, Option("-k", min=1, help="Sentences in a summary. Default: the model's; 3 for lead.")]
LanguageOption = Annotated[Literal["es", "en"], Option(help="For lead; a trained summarizer knows its own.")]
ColumnOption = Annotated[
    list[str] | None,
    Option("--column", metavar="FIELD=NAME", help="The column of a field, such as text=opinion. Empty: there is none."),
]
SheetOption = Annotated[str | None, Option(metavar="NAME", help="Of a workbook. Default: the only one with a table.")]
EncodingOption = Annotated[
    str | None, Option(metavar="NAME", help="Such as mac_roman or cp850. Default: UTF-8, UTF-16 or Windows-1252.")
]
QuotesOption = Annotated[
    bool | None, Option(help="Whether quotation marks in a CSV or TSV enclose cells. Default: by each row's shape.")
]
RepairOption = Annotated[bool, Option(help="Undo what an export did to the texts, such as QuÃ© or <U+2764>.")]


def layout_from(
    columns: list[str] | None,
    sheet: str | None,
    encoding: str | None = None,
    quotes: bool | None = None,
    repair: bool = True,
) -> Layout:
    named: dict[str, list[str]] = {}
    for choice in columns or []:
        field, equals, name = choice.partition("=")
        if not equals or field not in USUAL_NAMES:
            raise UserError(f"--column {choice}: write it as FIELD=NAME. {suggest(field, USUAL_NAMES)}")
        named.setdefault(field, []).extend([name] if name else [])
    try:
        return Layout(named, sheet, encoding=encoding and known_encoding(encoding), quotes=quotes, repair=repair)
    except ValueError as error:
        raise UserError(f"--encoding: {error}.") from None


def texts_of(records: list[Record]) -> list[str]:
    return [record.text or "" for record in records]


def require_contexts(classifier: "Classifier", records: Iterable[Record]) -> None:
    """A text may have no context, but a file in which none has any lacks their column."""
    if not classifier.reads_context:
        return
    supplied: dict[str, bool] = {}
    for record in (record for record in records if record.text):
        supplied[record.file] = supplied.get(record.file, False) or bool(record.context)
    for file in (file for file, any_context in supplied.items() if not any_context):
        raise UserError(
            f"{file} has no contexts, and the model was trained with one beside each text. "
            f"Give a table with a column headed context or topic, or name it with {how_to_name('context')}."
        )


def mention_cuts(count: int, what: str) -> None:
    if count:
        warn(f"{what} longer than the model reads, and judged by their start: {count}.")
