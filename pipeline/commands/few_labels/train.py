"""From a sheet to a model, by way of a recipe."""

import re
import shlex
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from ....core.errors import UserError
from ....core.outputs import Output
from ....core.printable import printable
from ....core.progress import say
from ....corpus.gold import Gold
from ....corpus.readers import Layout, Record
from ....corpus.readers.record import author_name
from ....tasks import SINGLE_LABEL, TASKS, TaskName
from ...run.plan import Plan
from ...run.recipe import Recipe
from ...run.runner import run_plan
from ...store.store import NAME, Store
from ..arguments import (
    ColumnOption,
    EncodingOption,
    FilesArgument,
    QuotesOption,
    RepairOption,
    SheetOption,
    layout_from,
)
from ..common import ReplaceOption, StoreOption
from ..destinations import check_destination
from .recipe import ENCODER, FOLDS, Stage, classifier_stage, is_unedited, usual_phrases, write_recipe
from .verdict import verdict

MANY_ROWS = 500
FEWEST_FOLDS = 3
USUAL_GROUPS = {"author": "author", "topic": "context"}  # the fields that need no column named

PhraseOption = Annotated[
    list[str] | None,
    Option(
        "--phrase", metavar="LABEL=TEXT", help="A text typical of a label, to start from. Give as many as you like."
    ),
]
GroupOption = Annotated[
    str | None, Option(metavar="COLUMN", help="Score on values of this column, such as authors, that are new to it.")
]


def train(
    files: FilesArgument,
    name: Annotated[str, Option(help="What to call the model.", show_default=False)],
    task: Annotated[TaskName, Option(help="What a text's label is.")] = SINGLE_LABEL,
    phrases: PhraseOption = None,
    group_by: GroupOption = None,
    encoder: Annotated[str, Option(metavar="MODEL", help="What reads the texts.")] = ENCODER,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    quotes: QuotesOption = None,
    repair: RepairOption = True,
    force: ReplaceOption = False,
    store: StoreOption = None,
) -> None:
    """Make a classifier from a sheet in which some rows are labelled, and say how good it is."""
    recipe, data, opened = Path(f"{name}.yaml"), f"{name}-data", Store(store)
    _require_free(name, {name: "classify", data: "dataset"}, opened)
    check_destination(output := Output(recipe, force, is_unedited), ["yaml"], files)
    described, layout = _phrases_from(phrases or []), layout_from(columns, sheet, encoding, quotes, repair)
    if lacking := [
        key for key, given in (("phrases", phrases), ("folds", group_by)) if given and key in TASKS[task].lacks
    ]:
        raise UserError(f"{'--phrase' if lacking[0] == 'phrases' else '--group-by'} does not apply to --task {task}.")
    dataset = _dataset_stage(files, layout, group_by) | ({"task": task} if task != SINGLE_LABEL else {})
    rows = _labelled_rows(files, replace(layout, named=dataset.get("columns", {}), task=task), len(described))
    if task == SINGLE_LABEL and not described and (described := usual_phrases({row.label for row in rows})):
        say(f"The labels look like sentiment, so the model also starts from a few typical phrases, listed in {recipe}.")
    adds_class = any(all(row.label != label for row in rows) for label in described)
    model = classifier_stage(data, len(rows), encoder, described, task, adds_class)
    if group_by and rows:
        model |= {"group_by": group_by if group_by in USUAL_GROUPS else "group", "folds": _folds_for(rows, group_by)}
    if "folds" in model:
        model["folds"] = min(model["folds"], _folds_for_authors(rows))
    write_recipe(output, {data: dataset, name: model} if rows else {name: model})
    wait = "about a minute" if len(rows) < MANY_ROWS else "some minutes"
    say(f"Wrote {recipe}. Training takes {wait}, and the first time may have to download the encoder.")
    artifact = run_plan(Plan(Recipe(recipe), opened))[name]
    options = [
        *(("--column", each) for each in columns or []),
        ("--sheet", sheet),
        ("--encoding", encoding),
        ("--store", store),
    ]
    arguments = shlex.join([name, str(files[0]), *(str(word) for each in options if each[1] for word in each)])
    # With --sheet, a second workbook would need a sheet of that name.
    print(printable("\n".join(verdict(artifact, arguments, "csv" if sheet else "xlsx"))))


def _require_free(name: str, kinds: dict[str, str], store: Store) -> None:
    if not re.fullmatch(NAME, name):
        raise UserError(f"--name {name}: use only letters, digits, '-' and '_'.")
    for stage, kind in kinds.items():
        if (found := store.current(stage)) and found.record["kind"] != kind:
            raise UserError(f"--name {name}: {found.ref} is something else ({found.record['kind']}). Choose another.")


def _phrases_from(options: list[str]) -> dict[str, list[str]]:
    phrases: dict[str, list[str]] = {}
    for option in options:
        label, _, text = map(str.strip, option.partition("="))
        if not label or not text:
            raise UserError(f'--phrase {option}: write it as LABEL=TEXT, as in --phrase "queja=Qué mal servicio".')
        phrases.setdefault(label, []).append(text)
    return phrases


def _dataset_stage(files: list[Path], layout: Layout, group_by: str | None) -> Stage:
    named = {field: list(names) for field, names in layout.named.items()}
    if group_by and group_by not in USUAL_GROUPS:
        named["group"] = [group_by]
    if files[1:] and not layout.positions:  # a sheet from `suggest` has the usual headings
        named = {field: [*names, field] if names else [] for field, names in named.items()}
    reading = {"columns": named or None, "sheet": layout.sheet, "encoding": layout.encoding, "quotes": layout.quotes}
    reading["repair"] = None if layout.repair else False
    stage = {"kind": "dataset", "train": list(map(str, files)), "unlabelled": "skip"}
    return stage | {key: value for key, value in reading.items() if value is not None}


def _labelled_rows(files: list[Path], layout: Layout, described: int) -> list[Record]:
    # The dataset stage repairs the texts, and says so.
    reader = Gold(layout=replace(layout, repair=False).only("text", "label", "context", "author", "group", "annotated"))
    records = [record for path in files for record in reader.texts(path)]
    (task := TASKS[layout.task or SINGLE_LABEL].task).read(records)
    rows = [record for record in records if record.label is not None]
    if not rows and described < 2:
        raise UserError(
            f"{files[0]} has no labels. Write some in a column headed label, or name your own column with "
            "--column label=NAME. To start without any, describe each label with --phrase LABEL=TEXT."
        )
    if task.name != SINGLE_LABEL:
        if len(rows) < 2 * FOLDS:
            raise UserError(
                f"To tell how good a model is, it takes {2 * FOLDS} labelled rows, and there are {len(rows)}."
            )
        if empty := sum(row.label == [] for row in rows):
            say(f"{empty:,} rows count as having no label. If nobody judged them, use --column annotated=NAME.")
        return rows
    counts = Counter(row.label for row in rows)
    if rows and sum(count >= FOLDS for count in counts.values()) < 2:
        if len(counts) > 1:
            task.check({"train": rows})  # they may be labels of another task
        found = ", ".join(f"{count} '{label}'" for label, count in counts.most_common(5))
        raise UserError(
            f"To tell how good a model is, it takes two labels with {FOLDS} rows each, and there are {found}. "
            "Label some more; about 150 rows in all, picked at random, is a good start."
        )
    return rows


def _folds_for(rows: list[Record], column: str) -> int:
    field = USUAL_GROUPS.get(column, "group")
    if (groups := len({getattr(row, field) for row in rows} - {None})) < FEWEST_FOLDS:
        problem = f"only {groups} different values in it, and it takes {FEWEST_FOLDS}" if groups else "no such column"
        raise UserError(f"--group-by {column}: the labelled rows have {problem}.")
    return min(FOLDS, groups)


def _folds_for_authors(rows: list[Record]) -> int:
    """An author's rows share a fold, unless there is only one author. A row without any stands alone."""
    authors = {author_name(row.author) for row in rows} - {None}
    if len(authors) < 2:
        return FOLDS
    if (groups := len(authors) + sum(row.author is None for row in rows)) < FEWEST_FOLDS:
        raise UserError(
            f"The labelled rows have only {groups} authors, and it takes {FEWEST_FOLDS} to score a model on authors "
            "that are new to it. Label texts by others, or ignore that column with --column author=."
        )
    return min(FOLDS, groups)
