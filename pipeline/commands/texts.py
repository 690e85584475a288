"""Commands that work on files of texts."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ...core.errors import UserError
from ...core.files import writing
from ...core.progress import say, warn
from ...corpus.gold import Gold
from ...corpus.readers import Broken, Record, read_rows
from ..inputs import model_source
from ..store import Store
from .common import JsonOption, StoreOption, json_line, print_table

if TYPE_CHECKING:
    from ...inference.classifier import Classifier

PEEKED_RECORDS = 10
TEXTS_AT_ONCE = 4096

ModelArgument = Annotated[str, Argument(help="A REF, a folder or hub:org/name.")]
FilesArgument = Annotated[list[Path], Argument(exists=True, dir_okay=False, show_default=False)]
GoldOption = Annotated[
    list[Path] | None, Option("--gold", exists=True, dir_okay=False, help="A file of labels to join by id.")
]


def peek(
    files: FilesArgument,
    gold: GoldOption = None,
    everything: Annotated[bool, Option("--all", help="Every record, not just the first of each file.")] = False,
) -> None:
    """Show the records that the readers make of a file, as JSON lines."""
    labels, broken = Gold(gold or []), []

    def records(path: Path) -> Iterator[Record]:
        for row in read_rows(path):
            if isinstance(row, Broken):
                broken.append(row)
                warn(f"{path}, line {row.line}: {row.reason}.")
            else:
                yield labels.labelled(path, row)

    for path in files:
        for record in islice(_numbered(records(path)), None if everything else PEEKED_RECORDS):
            fields = {name: getattr(record, name) for name in ("id", "text", "label", "reply_to")}
            print(json_line({name: value for name, value in fields.items() if value is not None}))
    if everything:
        labels.require_used()
    if broken:
        raise UserError(f"Lines that could not be read: {len(broken)}. A corpus skips a few; a dataset refuses any.")


def predict(
    model: ModelArgument,
    files: Annotated[
        list[Path] | None,
        Argument(exists=True, dir_okay=False, help="Default: one text a line from standard input."),
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", dir_okay=False, help="Write here instead.")] = None,
    store: StoreOption = None,
) -> None:
    """Label texts. Prints JSON lines with id, text, label and scores."""
    if output and not output.absolute().parent.is_dir():
        raise UserError(f"There is no folder {output.parent} to write {output.name} in.")
    if output and output.exists() and any(output.samefile(path) for path in files or []):
        raise UserError(f"{output} is also an input, and would be overwritten. Choose another name.")
    classifier = _classifier(model, store)
    from ...inference.classifier import most_likely

    sources = [Gold([]).texts(path) for path in files] if files else [_typed_lines()]
    records = (record for source in sources for record in _numbered(source))
    with writing(output) if output else nullcontext(sys.stdout) as file:
        while batch := list(islice(records, 1 if not files and sys.stdin.isatty() else TEXTS_AT_ONCE)):
            for record, scores in zip(batch, classifier.scores([record.text or "" for record in batch]), strict=True):
                line = {"id": record.id, "text": record.text, "label": most_likely(scores), "scores": scores}
                print(json_line(line), file=file)
            file.flush()
    _mention_cuts(classifier)


def score(
    model: ModelArgument,
    files: FilesArgument,
    gold: GoldOption = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Score a model on labelled files."""
    labels = Gold(gold or [])
    rows = [(path, record) for path in files for record in labels.texts(path)]
    labels.require_used()
    if not rows:
        raise UserError(f"{files[0]} holds no records.")
    for path, record in rows:
        if record.label is None:
            raise UserError(
                f"{path}, line {record.line}: there is no label to score against. Give the labels with --gold."
            )
    classifier = _classifier(model, store)
    for path, record in rows:
        if record.label not in classifier.labels:
            raise UserError(
                f"{path}, line {record.line}: the label '{record.label}' is not one of the model's, {classifier.labels}."
            )
    from ...inference.metrics import classification_scores

    predictions = classifier.predict([record.text or "" for _, record in rows])
    scores = classification_scores(predictions, [record.label or "" for _, record in rows])
    _mention_cuts(classifier)
    if as_json:
        print(json.dumps(scores, indent=2, ensure_ascii=False))
        return
    print_table((name, f"{value:.2f}") for name, value in scores.items() if isinstance(value, float))
    print()
    header = ("class", "f1", "precision", "recall", "rows", *(f"as {label}" for label in scores["classes"]))
    body = (
        (label, *(round(value, 2) for value in figures.values()), *scores["confusion"][label].values())
        for label, figures in scores["classes"].items()
    )
    print_table([header, *body])


def _classifier(model: str, store: Path | None) -> "Classifier":
    source = model_source(Store(store), model, Path.cwd())
    if source.kind not in (None, "classify"):
        raise UserError(f"{source.label} is of kind {source.kind}, not a classifier. Name a classify stage.")
    say(f"Using {source.label}")
    from ...inference.classifier import Classifier

    return Classifier(source.path)


def _typed_lines() -> Iterator[Record]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            yield Record(number, text=line.decode("utf-8-sig").rstrip("\r\n"))
        except UnicodeDecodeError:
            raise UserError(f"Standard input, line {number}: not UTF-8. Name the file instead of piping it.") from None


def _numbered(records: Iterable[Record]) -> Iterator[Record]:
    """A record without an id gets its place in the file."""
    for number, record in enumerate(records, 1):
        record.id = record.id or str(number)
        yield record


def _mention_cuts(classifier: "Classifier") -> None:
    if classifier.texts_cut:
        warn(f"texts cut to the model's {classifier.max_length} tokens: {classifier.texts_cut}.")
