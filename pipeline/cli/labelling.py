"""The commands that lead from a partly labelled sheet to an answer."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ...core.errors import UserError
from ...core.markup import escape_controls
from ...core.progress import say
from ..api import labelling
from ..api import shares as prevalence
from ..api.arguments import ReaderOptions
from ..api.labelling import DEFAULT_ENCODER, SINGLE_LABEL, TASKS, TaskName
from ..api.models import model_files
from .common import (
    FilesArgument,
    ForceOption,
    JsonOption,
    ModelArgument,
    StoreOption,
    comma_separated,
    print_json_lines,
    standard_output,
    with_reader_options,
)

SheetOption = Annotated[
    Path | None, Option("--output", "-o", dir_okay=False, help="The sheet to fill in (.xlsx or .csv).")
]


@with_reader_options
def sample(
    files: FilesArgument,
    n: Annotated[int, Option("-n", min=1, help="The number of texts to draw.")] = 150,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Give each value of a column, or each day, week, month or file, its proportion."),
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="A,B,C", help="The labels to offer in a drop-down. Default: those in the file.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Another seed draws another sample.")] = 0,
    output: SheetOption = None,
    force: ForceOption = False,
    *,
    reader: ReaderOptions,
) -> None:
    """Draw random rows to label. Scores and shares rest on such a sample."""
    if not output:
        standard_output(files)
    choices = comma_separated(labels)
    rows = labelling.sample(files, n=n, by=by, labels=choices, seed=seed, output=output, force=force, **reader)
    if output:
        say(
            f"Wrote {len(rows):,} texts to {output}. Label every one, since skipping the hard ones would bias the "
            "result. Then give the sheet to train, or to shares with --labelled."
        )
    else:
        print_json_lines(rows)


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
    # A sheet without unlabelled rows is only the sample, and the next commands need all the texts.
    texts = str(files[0]) if model.unlabelled else "YOUR_TEXTS"
    sheet = escape_controls(shlex.join([texts, *_repeated_options(reader)]))
    arguments = f"{name} {sheet}" + (escape_controls(f" --store {shlex.quote(str(store))}") if store else "")
    scores = model.metrics.get("cross_validation")
    if scores:
        print(f"To estimate the shares:   tuitbert shares {arguments}")
    if model.ready:
        print(f"To label every text:      tuitbert predict {arguments} -o labelled.xlsx")
    if scores and model.ready and model.needs_labels:
        print(f"To improve the model:     tuitbert suggest {arguments} -n 50 -o round-{len(scores['rounds']) + 1}.xlsx")
    elif not TASKS[task].per_token:
        size = max(150, 2 * scores["rows"]) if scores else 150
        print(f"To label a larger sample: tuitbert sample {sheet} -n {size} -o sample-{size}.xlsx")


@with_reader_options
def shares(
    first: Annotated[str, Argument(metavar="MODEL", help="A model or, with --predicted, the first file of texts.")],
    others: Annotated[
        list[Path] | None, Argument(metavar="FILES", exists=True, help="Files, or folders of them.")
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Also estimate for each value of a column, or each day, week, month or file."),
    ] = None,
    predicted: Annotated[
        str | None, Option(metavar="COLUMN", help="Take the answers of an LLM or another tool from this column.")
    ] = None,
    task: Annotated[TaskName | None, Option(help="With --predicted, the kind of label. Default: single-label.")] = None,
    labelled: Annotated[
        Path | None,
        Option(exists=True, metavar="FILE", help="A labelled sample. Default: the model's rows, or the label column."),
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
    """Estimate each label's share of the texts, corrected for a labeller's mistakes, and compare groups."""
    # Beside --predicted, a first name that is no file is passed on as a model, to be refused as one.
    model = None if predicted and (not others or Path(first).exists()) else first
    files = [*([] if model else [Path(first)]), *(others or [])]
    if not output:
        standard_output([*files, *filter(None, [labelled]), *(model_files(model) if model else [])])
    options = {"by": by, "labelled": labelled, "predicted": predicted, "task": task, "output": output, "store": store}
    table = prevalence.shares(model, files or None, force=force, **options, **reader)
    if as_json:
        print_json_lines(map(asdict, table))
        for sentence in table.findings:
            say(sentence)
    else:
        print(escape_controls(str(table)))


@with_reader_options
def suggest(
    model: ModelArgument,
    files: FilesArgument,
    n: Annotated[int, Option("-n", min=0, help="The number of texts to pick.")] = 50,
    output: SheetOption = None,
    force: ForceOption = False,
    store: StoreOption = None,
    *,
    reader: ReaderOptions,
) -> None:
    """Pick the texts most worth labelling next (active learning), and list the labels that look wrong."""
    if not output:
        standard_output([*files, *model_files(model)])
    result = labelling.suggest(model, files, n=n, output=output, force=force, store=store, **reader)
    if not result.texts:
        say("There is no text left to suggest." if n else "No text was asked for.")
    elif output:
        say(
            f"Wrote {len(result.texts):,} texts to {output}. Fill in its label column, "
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


def _repeated_options(reader: ReaderOptions) -> list[str]:
    """Return the options that a later command on the same file needs again."""
    columns: dict[str, list[str]] = reader.get("columns")  # pyright: ignore[reportAssignmentType]
    options = [("--column", f"{field}={name}") for field, names in columns.items() for name in names]
    options += [("--sheet", reader.get("sheet")), ("--encoding", reader.get("encoding"))]
    return [str(word) for flag, value in options if value for word in (flag, value)]
