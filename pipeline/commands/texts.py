"""Commands that work on files of texts."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

from typer import Argument, Option

from ...core.errors import UserError
from ...core.files import writing
from ...core.progress import warn
from ...corpus.gold import Gold
from ...corpus.readers import Broken, Record, read_rows
from ..models import Model
from .common import JsonOption, StoreOption, json_line, print_table

PEEKED_RECORDS = 10
TWEETS_AT_ONCE, DOCUMENTS_AT_ONCE = 4096, 128

ModelArgument = Annotated[str, Argument(help="A REF, a folder or hub:org/name. To summarize, also `lead`.")]
FilesArgument = Annotated[list[Path], Argument(exists=True, show_default=False)]
InputsArgument = Annotated[
    list[Path] | None, Argument(exists=True, help="Default: one text a line from standard input.")
]
GoldOption = Annotated[list[Path] | None, Option("--gold", exists=True, help="A file of labels to join by id.")]
OutputOption = Annotated[Path | None, Option("--output", "-o", dir_okay=False, help="Write here instead.")]
KOption = Annotated[int | None, Option("-k", min=1, help="Sentences in a summary. Default: the model's; 3 for lead.")]
LanguageOption = Annotated[Literal["es", "en"], Option(help="For lead; a trained summarizer knows its own.")]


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
                warn(f"{row.place}: {row.reason}.")
            else:
                yield labels.labelled(row)

    for path in files:
        for record in islice(_numbered(records(path)), None if everything else PEEKED_RECORDS):
            fields = asdict(record).items()
            print(
                json_line({name: value for name, value in fields if value is not None and name not in ("line", "file")})
            )
    if everything:
        labels.require_used()
    if broken:
        raise UserError(f"Lines that could not be read: {len(broken)}. A corpus skips a few; a dataset refuses any.")


def predict(
    model: ModelArgument, files: InputsArgument = None, output: OutputOption = None, store: StoreOption = None
) -> None:
    """Label texts. Prints JSON lines with id, text, label and scores."""
    with _destination(output, files) as file:
        classifier = Model(model, store).classifier()
        for batch in _batches(files, TWEETS_AT_ONCE):
            for record, scores in zip(batch, classifier.scores(_texts(batch)), strict=True):
                label = max(scores, key=scores.__getitem__)
                print(json_line({"id": record.id, "text": record.text, "label": label, "scores": scores}), file=file)
            file.flush()
    _mention_cuts(classifier.texts_cut, "texts")


def summarize(
    model: ModelArgument,
    files: InputsArgument = None,
    k: KOption = None,
    language: LanguageOption = "es",
    output: OutputOption = None,
    store: StoreOption = None,
) -> None:
    """Pick each document's key sentences. Prints JSON lines with id, summary and sentences."""
    with _destination(output, files) as file:
        summarizer = Model(model, store).summarizer(language)
        for batch in _batches(files, DOCUMENTS_AT_ONCE):
            for record, sentences in zip(batch, summarizer.summarize(_texts(batch), k), strict=True):
                print(json_line({"id": record.id, "summary": " ".join(sentences), "sentences": sentences}), file=file)
            file.flush()
    _mention_cuts(summarizer.texts_cut, "sentences")


def score(
    model: ModelArgument,
    files: FilesArgument,
    gold: GoldOption = None,
    k: KOption = None,
    language: LanguageOption = "es",
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Score a classifier on labelled texts, or a summarizer on documents with summaries."""
    labels, found = Gold(gold or []), Model(model, store)
    records = [record for path in files for record in labels.texts(path)]
    labels.require_used()
    if not records:
        raise UserError(f"{files[0]} holds no records.")
    scores = _score_summaries(found, records, k, language) if found.summarizes else _score_labels(found, records)
    if as_json:
        print(json.dumps(scores, indent=2, ensure_ascii=False))
        return
    intervals = {name: f"95%: {low:.2f} to {high:.2f}" for name, (low, high) in scores.get("intervals", {}).items()}
    print_table(
        (name, f"{value:.2f}", intervals.get(name, "")) for name, value in scores.items() if isinstance(value, float)
    )
    if classes := scores.get("classes"):
        header = ("class", "f1", "precision", "recall", "rows", *(f"as {label}" for label in classes))
        body = (
            (label, *(round(value, 2) for value in figures.values()), *scores["confusion"][label].values())
            for label, figures in classes.items()
        )
        print()
        print_table([header, *body])


def _score_labels(model: Model, records: list[Record]) -> dict[str, Any]:
    if unlabelled := next((record for record in records if record.label is None), None):
        raise UserError(f"{unlabelled.place}: there is no label to score against. Give the labels with --gold.")
    classifier = model.classifier()
    if stranger := next((record for record in records if record.label not in classifier.labels), None):
        raise UserError(f"{stranger.place}: the label '{stranger.label}' is not among the model's {classifier.labels}.")
    from ...inference.metrics import classification_scores

    predictions = classifier.predict(_texts(records))
    _mention_cuts(classifier.texts_cut, "texts")
    return classification_scores(predictions, [record.label or "" for record in records])


def _score_summaries(model: Model, records: list[Record], k: int | None, language: LanguageOption) -> dict[str, Any]:
    if bare := next((record for record in records if record.summary is None), None):
        raise UserError(f"{bare.place}: there is no summary to score against.")
    summarizer, documents = model.summarizer(language), _texts(records)
    from ...inference.rouge import SummaryScores

    chosen = summarizer.summarize(documents, k)
    _mention_cuts(summarizer.texts_cut, "sentences")
    return SummaryScores(chosen, [record.summary or "" for record in records], documents, summarizer.language).report()


def _destination(output: Path | None, files: list[Path] | None) -> AbstractContextManager[TextIO]:
    if output is None:
        return nullcontext(sys.stdout)
    if not output.absolute().parent.is_dir():
        raise UserError(f"There is no folder {output.parent} to write {output.name} in.")
    if output.exists() and any(output.samefile(path) for path in files or []):
        raise UserError(f"{output} is also an input, and would be overwritten. Choose another name.")
    return writing(output)


def _batches(files: list[Path] | None, size: int) -> Iterator[list[Record]]:
    sources = [Gold().texts(path) for path in files] if files else [_typed_lines()]
    records = (record for source in sources for record in _numbered(source))
    while batch := list(islice(records, 1 if not files and sys.stdin.isatty() else size)):
        yield batch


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


def _texts(records: list[Record]) -> list[str]:
    return [record.text or "" for record in records]


def _mention_cuts(count: int, what: str) -> None:
    if count:
        warn(f"{what} longer than the model reads, and judged by their start: {count}.")
