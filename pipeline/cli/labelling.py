"""The commands that lead from a partly labelled sheet to an answer."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from ...core.errors import UserError
from ...core.markup import escape_controls
from ...core.progress import say
from ..api import labelling
from ..api.arguments import ReaderOptions
from ..api.labelling import DEFAULT_ENCODER, SINGLE_LABEL, TaskName
from ..api.models import model_files
from .common import (
    FilesArgument,
    ForceOption,
    JsonOption,
    ModelArgument,
    StoreOption,
    print_json_lines,
    print_table,
    standard_output,
    with_reader_options,
)


@with_reader_options
def train(
    files: FilesArgument,
    name: Annotated[str, Option(help="The name of the model and of its recipe.", show_default=False)],
    task: Annotated[TaskName, Option(help="The kind of label that the texts have.")] = SINGLE_LABEL,
    phrases: Annotated[
        list[str] | None,
        Option("--phrase", metavar="LABEL=TEXT", help="A text that is typical of a label, to start from. Repeatable."),
    ] = None,
    group_by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Keep rows that share a value of this column in one cross-validation fold."),
    ] = None,
    encoder: Annotated[str, Option(metavar="MODEL", help="The encoder that embeds the texts.")] = DEFAULT_ENCODER,
    force: ForceOption = False,
    store: StoreOption = None,
    *,
    reader: ReaderOptions,
) -> None:
    """Train a classifier on a sheet in which some rows are labelled, and say how good it is."""
    model = labelling.train(
        files,
        name=name,
        task=task,
        phrases=_parse_phrases(phrases or []),
        group_by=group_by,
        encoder=encoder,
        force=force,
        store=store,
        **reader,
    )
    print(escape_controls(model.verdict))
    arguments = escape_controls(shlex.join([name, str(files[0]), *_repeated_options(reader, store)]))
    suffix = "csv" if reader.get("sheet") else "xlsx"  # a second workbook would need a worksheet of the same name
    if task != SINGLE_LABEL:
        print(f"Next, to label a file:  tuitbert predict {arguments} -o labelled.{suffix}")
    elif scores := model.metrics.get("cross_validation"):
        sheet = f"round-{len(scores['rounds']) + 1}.{suffix}"
        print(f"Next, to count each label:  tuitbert shares {arguments}")
        print(f"or to pick more to label:   tuitbert suggest {arguments} -n 50 -o {sheet}")


@with_reader_options
def shares(
    model: ModelArgument,
    files: FilesArgument,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Also estimate for each value of a column, or each day, week, month or file."),
    ] = None,
    labelled: Annotated[
        Path | None,
        Option(exists=True, metavar="FILE", help="A random sample of labelled rows. Default: the model's own rows."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", dir_okay=False, help="Write a sheet (.xlsx, .csv) or a chart (.png, .svg, .pdf)."),
    ] = None,
    as_json: JsonOption = False,
    force: ForceOption = False,
    store: StoreOption = None,
    *,
    reader: ReaderOptions,
) -> None:
    """Estimate each label's share of the texts (its prevalence), corrected for the model's mistakes."""
    if not output:
        standard_output([*files, *filter(None, [labelled]), *model_files(model)])
    table = labelling.shares(model, files, by=by, labelled=labelled, output=output, force=force, store=store, **reader)
    if as_json:
        print_json_lines(map(asdict, table))
        return
    rows = (
        (row.group, row.label, f"{row.share:.1f}%", f"{row.low:.1f} to {row.high:.1f}", row.texts, row.labelled)
        for row in table
    )
    print_table([("group", "label", "share", "95% interval", "texts", "labelled"), *rows])


@with_reader_options
def suggest(
    model: ModelArgument,
    files: FilesArgument,
    n: Annotated[int, Option("-n", min=0, help="The number of texts to pick.")] = 50,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="Write a sheet to fill in (.xlsx or .csv).")
    ] = None,
    force: ForceOption = False,
    store: StoreOption = None,
    *,
    reader: ReaderOptions,
) -> None:
    """Pick the texts most worth labelling next (active learning), and list the labels that look wrong."""
    if not output:
        standard_output([*files, *model_files(model)])
    result = labelling.suggest(model, files, n=n, output=output, force=force, store=store, **reader)
    if result.label_issues:
        say("These labels are worth a second look, though it may well be the model that is wrong:")
    for issue in result.label_issues:
        place = f" (id {issue.id})" if issue.id else ""
        say(f"  labelled {issue.label}, predicted {issue.predicted}{place}: {' '.join(issue.text.split())[:200]}")
    if not result.texts:
        say("There is no text left to suggest." if n else "No text was asked for.")
    elif output:
        say(
            f"Wrote {len(result.texts):,} texts to {output}. Fill in its label column ({', '.join(result.labels)}), "
            "and run train again with this file after your others. Keep its last column, which tells these rows "
            "from a random sample."
        )
    else:
        print_json_lines(result.rows())


def _parse_phrases(options: list[str]) -> dict[str, list[str]]:
    phrases: dict[str, list[str]] = {}
    for option in options:
        label, _, text = map(str.strip, option.partition("="))
        if not label or not text:
            raise UserError(f'--phrase {option}: write it as LABEL=TEXT, as in --phrase "queja=Qué mal servicio".')
        phrases.setdefault(label, []).append(text)
    return phrases


def _repeated_options(reader: ReaderOptions, store: Path | None) -> list[str]:
    """Return the options that a later command on the same file needs again."""
    columns: dict[str, list[str]] = reader.get("columns")  # pyright: ignore[reportAssignmentType]
    options = [("--column", f"{field}={name}") for field, names in columns.items() for name in names]
    options += [("--sheet", reader.get("sheet")), ("--encoding", reader.get("encoding")), ("--store", store)]
    return [str(word) for flag, value in options if value for word in (flag, value)]
