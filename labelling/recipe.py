"""Builds the recipe that `train` runs: it checks the labelled rows, and selects the methods that suit their number."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from ..core.errors import UserError, listed
from ..core.files import json_digest
from ..core.progress import say
from ..corpus.labels import validate_labels
from ..corpus.readers import Record
from ..corpus.readers.layout import FileLayout
from ..corpus.readers.record import normalize_author
from ..finetune.classify.settings import METHODS, TASKS_BY_KEY
from ..tasks import MULTI_LABEL, SINGLE_LABEL
from .validation import read_with_labels

FOLDS, MIN_FOLDS = 5, 3
MANY_ROWS = 500
FINE_TUNING_EXAMPLES = 3000  # about how many a tagger should see, over all its epochs
# The numbers of labelled rows at which each method is worth trying. A tie goes to the first.
METHOD_RANGES = {"prototypes": range(1000), "frozen": range(30, 10**9), "tfidf": range(100, 10**9)}
# The values of `group_by` that name a field of the records. Any other names a column.
GROUP_FIELDS = {"author": "author", "topic": "context"}

POLARITY_SPELLINGS = {
    "negative": ("n", "neg", "negative", "negativo", "negativa"),
    "neutral": ("neu", "neutral", "neutro", "neutra"),
    "positive": ("p", "pos", "positive", "positivo", "positiva"),
}
POLARITY_PHRASES = {
    "negative": (
        *("Estoy triste, esto es horrible", "Qué rabia, lo odio, estoy harto"),
        *("No me gusta nada, qué mal", "Me siento fatal, todo me sale mal"),
    ),
    "neutral": (
        *("Mañana voy a ir al centro", "¿Alguien sabe a qué hora empieza?"),
        *("Te mando un mensaje y lo vemos", "Depende, puede ser, ya veremos"),
    ),
    "positive": (
        *("Estoy feliz, esto es maravilloso", "Me encanta, qué bonito"),
        *("Muchas gracias, eres genial", "Qué buen día, felicidades"),
    ),
}
_HEADING = "# Written by `tuitbert train`. Edit it as you like and use `tuitbert run`; train will then leave it alone."

StageSettings = dict[str, Any]
Phrases = dict[str, list[str]]


def stage_kinds(name: str) -> dict[str, str]:
    """Return the name and kind of each stage in the recipe of the model `name`."""
    return {name: "classify", f"{name}-data": "dataset"}


def build_recipe(
    name: str, files: list[Path], layout: FileLayout, task: str, encoder: str, phrases: Phrases, group_by: str | None
) -> tuple[str, int]:
    """Return the text of a recipe that trains the model `name` on the labelled rows, and the number of other rows."""
    for flag, given, key in (("--phrase", phrases, "phrases"), ("--group-by", group_by, "folds")):
        if given and task not in TASKS_BY_KEY[key]:
            raise UserError(f"{flag} does not apply to --task {task}.")
    dataset = _dataset_stage(files, layout, task, group_by)
    # Repairs are left to the dataset stage, so that they are reported once.
    layout = replace(layout, named=dataset.get("columns", {}), repair=False, keeps_cells=True)
    records = read_with_labels(files, layout, task)
    rows = [record for record in records if record.label is not None]
    if not rows and len(phrases) < 2:
        columns = f" Its columns are {listed(cells)}." if (cells := records[0].cells) else ""
        raise UserError(
            f"{files[0]} has no labels.{columns} Name that of the labels with --column label=NAME, or draw rows to "
            "label with `tuitbert sample`. To start without any, describe each label with --phrase LABEL=TEXT."
        )
    _require_enough(rows, task)
    if task == SINGLE_LABEL and not phrases and (phrases := sentiment_phrases({row.label for row in rows})):
        say(
            "The labels look like sentiment, so the model also starts from a few typical phrases, listed in its recipe."
        )
    adds_class = any(all(row.label != label for row in rows) for label in phrases)
    _, data = stage_kinds(name)
    classifier = classifier_stage(data, len(rows), encoder, phrases, task, adds_class)
    if group_by and rows:
        classifier["group_by"] = group_by if group_by in GROUP_FIELDS else "group"
        classifier["folds"] = folds_for_groups(rows, group_by)
    if "folds" in classifier:
        classifier["folds"] = min(classifier["folds"], folds_for_authors(rows))
    wait = "about a minute" if len(rows) < MANY_ROWS else "some minutes"
    say(f"Training takes {wait}, and the first time may have to download the encoder.")
    stages = {data: dataset, name: classifier} if rows else {name: classifier}
    text = yaml.safe_dump({"stages": stages}, sort_keys=False, allow_unicode=True, width=120)
    return _with_checksum(text), len(records) - len(rows)


def is_unedited(path: Path) -> bool:
    """Return whether a recipe is as `train` wrote it. Its checksum is in its text, and so survives version control."""
    text = path.read_text("utf-8-sig", "replace")
    return text == _with_checksum(text.split("\n", 2)[-1])


def sentiment_phrases(labels: Collection[str]) -> Phrases:
    """Return typical phrases for the labels that name a polarity.

    There are none unless both poles are present, since N or P alone could stand for anything.
    """
    polarities = {
        label: polarity
        for label in sorted(labels)
        for polarity, spellings in POLARITY_SPELLINGS.items()
        if label.lower() in spellings
    }
    if not {"negative", "positive"} <= set(polarities.values()):
        return {}
    return {label: list(POLARITY_PHRASES[polarity]) for label, polarity in polarities.items()}


def classifier_stage(
    data: str, rows: int, encoder: str, phrases: Phrases, task: str = SINGLE_LABEL, adds_class: bool = False
) -> StageSettings:
    """Return a stage that cross-validates the methods that suit so many rows, or fine-tunes if none can do the task.

    `adds_class` says that the phrases name a class that no row has, which only methods that read them can learn.
    """
    inputs = {"encoder": encoder} | ({"phrases": phrases} if phrases else {})
    if not rows:
        return {"kind": "classify", "method": "prototypes"} | inputs
    capable = [method for method in METHOD_RANGES if task in METHODS[method].tasks]
    if adds_class:
        capable = [method for method in capable if METHODS[method].reads_phrases]
    if not capable:
        epochs = min(20, max(2, round(FINE_TUNING_EXAMPLES / rows)))
        fine_tuning = {"epochs": epochs, "batch_size": 8, "lr": 1e-4, "frozen_layers": 0}
        return {"kind": "classify", "data": data} | inputs | fine_tuning
    methods = [method for method in capable if rows in METHOD_RANGES[method]] or capable[:1]
    selection = {"search": {"method": methods}} if len(methods) > 1 else {"method": methods[0]}
    calibration = {"calibrate": True} if task in TASKS_BY_KEY["calibrate"] else {}
    return {"kind": "classify", "data": data} | selection | {"folds": FOLDS} | calibration | inputs


def folds_for_groups(rows: list[Record], column: str) -> int:
    """Return the number of folds for which the column has enough different values."""
    groups = len({getattr(row, GROUP_FIELDS.get(column, "group")) for row in rows} - {None})
    if groups < MIN_FOLDS:
        problem = f"only {groups} different values in it, and it takes {MIN_FOLDS}" if groups else "no such column"
        raise UserError(f"--group-by {column}: the labelled rows have {problem}.")
    return min(FOLDS, groups)


def folds_for_authors(rows: list[Record]) -> int:
    """Return the number of folds that keeps each author's rows together. A row without an author is its own group."""
    authors = {normalize_author(row.author) for row in rows} - {None}
    if len(authors) < 2:  # cross-validation ignores a single author
        return FOLDS
    if (groups := len(authors) + sum(row.author is None for row in rows)) < MIN_FOLDS:
        raise UserError(
            f"The labelled rows have only {groups} authors, and it takes {MIN_FOLDS} to score a model on authors "
            "that are new to it. Label texts by others, or ignore that column with --column author=."
        )
    return min(FOLDS, groups)


def _dataset_stage(files: list[Path], layout: FileLayout, task: str, group_by: str | None) -> StageSettings:
    columns = {field: list(names) for field, names in layout.named.items()}
    if group_by and group_by not in GROUP_FIELDS:
        columns["group"] = [group_by]
    if len(files) > 1 and not layout.positions:  # a sheet to label may have the fields' own names as headings
        columns = {field: [*names, field] if names else [] for field, names in columns.items()}
    options = {
        "columns": columns or None,
        "sheet": layout.sheet,
        "encoding": layout.encoding,
        "quotes": layout.quotes,
        "repair": None if layout.repair else False,
        "documents": layout.documents,
        "label_names": dict(layout.label_names) or None,
        "decimal": layout.decimal,
        "task": None if task == SINGLE_LABEL else task,
        "blank": "unlabelled" if task == MULTI_LABEL else None,
    }
    stage = {"kind": "dataset", "train": list(map(str, files)), "unlabelled": "skip"}
    return stage | {key: value for key, value in options.items() if value is not None}


def _require_enough(rows: list[Record], task: str) -> None:
    """Refuse labelled rows that are too few to cross-validate. A single-label model may do without any."""
    if task != SINGLE_LABEL:
        if len(rows) < 2 * FOLDS:
            raise UserError(f"Scoring a model takes {2 * FOLDS} labelled rows, and there are {len(rows)}. Label more.")
        return
    counts = Counter(row.label for row in rows)
    if rows and sum(count >= FOLDS for count in counts.values()) < 2:
        if len(counts) > 1:
            validate_labels(task, {"train": rows})  # which says so if they look like the labels of another task
        found = ", ".join(f"{count} '{label}'" for label, count in counts.most_common(5))
        raise UserError(
            f"Scoring a model takes two labels with {FOLDS} rows each, and there are {found}. "
            "Label some more; about 150 rows in all, drawn with `tuitbert sample`, is a good start."
        )


def _with_checksum(body: str) -> str:
    return f"{_HEADING}\n# As written: {json_digest(body)[:12]}\n{body}"
