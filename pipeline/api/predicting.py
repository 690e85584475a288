"""Running a classifier or a summarizer over files or standard input, and previewing a file's records."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TextIO, TypeVar, Unpack, overload

from ...core.errors import UserError
from ...core.files import is_replaceable
from ...core.markup import json_line
from ...core.outputs import Output, write_lines
from ...core.progress import warn
from ...corpus.preview import preview
from ...corpus.readers.record import BrokenLine, Record, texts_of
from ...corpus.streams import read_batches, standard_input
from ...labelling.journal import open_journal
from ...labelling.predictor import FilePredictor, reporting_truncation
from ...tasks import TASKS
from .arguments import (
    LANGUAGES,
    Files,
    Language,
    PathLike,
    ReaderOptions,
    as_list,
    as_paths,
    checked_output,
    make_layout,
    require_choice,
    require_count,
    require_not_an_input,
)
from .frames import Frame, as_files
from .models import ModelLike, Prediction, Summary, as_prediction, model_files, resolve_model

DOCUMENTS_PER_BATCH = 128
PEEKED_RECORDS = 10
Format = Literal["jsonl", "tsv", "csv", "xlsx"]
# The suffixes that each format may have. The shared tasks name their TSV files .csv too.
SUFFIXES = {"xlsx": ["xlsx"], "csv": ["csv", "tsv"], "tsv": ["tsv", "csv"], "jsonl": ["jsonl"]}
FrameT = TypeVar("FrameT", bound=Frame)


@dataclass(frozen=True)
class OutputFile:
    """What `predict` or `summarize` wrote."""

    path: Path | None  # None for a stream
    rows: int
    skipped: int = 0  # the broken lines, which have no answer


@overload
def predict(
    model: ModelLike,
    files: Files | None,
    *,
    output: None = ...,
    keep: str | Sequence[str] = ...,
    store: PathLike | None = ...,
    **reader: Unpack[ReaderOptions],
) -> list[Prediction]: ...
@overload
def predict(
    model: ModelLike,
    files: FrameT,
    *,
    output: None = ...,
    store: PathLike | None = ...,
    **reader: Unpack[ReaderOptions],
) -> FrameT: ...
@overload
def predict(
    model: ModelLike,
    files: Files | Frame | None,
    *,
    output: PathLike | TextIO,
    format: Format | None = ...,
    keep: str | Sequence[str] = ...,
    force: bool = ...,
    store: PathLike | None = ...,
    **reader: Unpack[ReaderOptions],
) -> OutputFile: ...
def predict(
    model: ModelLike,
    files: Files | Frame | None,
    *,
    output: PathLike | TextIO | None = None,
    format: Format | None = None,
    keep: str | Sequence[str] = (),
    force: bool = False,
    store: PathLike | None = None,
    **reader: Unpack[ReaderOptions],
) -> list[Prediction] | OutputFile | Frame:
    """Label the texts of files, or with None each line of standard input. For strings, use `load(model).predict`.

    `output` is a file or an open text stream to write to, in constant memory. An interrupted file is resumed by the
    same call. Its `format` is by default its suffix: `jsonl`, `tsv` (id and label), or `csv` or `xlsx` (a labelled copy
    of the table). `keep` names other columns to carry along, where a dot reaches into a JSON object, as in `user.name`.
    A broken line is reported and skipped. Without `output`, a data frame gives a copy with the answers added.
    """
    require_choice("format", format, SUFFIXES)
    layout = make_layout(**reader)
    with as_files(files, layout, optional=files is None) as (paths, frame):
        target = _destination(output, force, SUFFIXES[format] if format else SUFFIXES, model, paths)
        path = target.path if isinstance(target, Output) else None
        if not path and (format == "xlsx" or (format and not target)):
            raise UserError(f"The format {format} needs a file to write to. Name one with -o.")
        handle = resolve_model(model, store)
        predictor = FilePredictor(handle.classifier, paths, layout, list(map(str, as_list(keep))))
        with (
            open_journal(path, handle.content, paths) if path and is_replaceable(path) else nullcontext() as journal,
            # A progress bar would be mixed into answers that go to a stream, which may be the same terminal.
            predictor.running(journal, allow_bar=bool(journal) or not target),
        ):
            if frame and not target:
                return frame.with_answers(*predictor.added_columns(frame.headings))
            if not target:
                return [
                    as_prediction(answer, id=record.id, text=record.text, kept=predictor.kept_cells(record))
                    for record, answer in predictor.answers()
                ]
            predictor.write(target, format or (target.suffix if isinstance(target, Output) else "jsonl"))
    return OutputFile(path, predictor.progress.done, predictor.skipped.count)


@overload
def summarize(
    model: ModelLike,
    files: Files | None,
    *,
    k: int | None = ...,
    language: Language = ...,
    output: None = ...,
    store: PathLike | None = ...,
    **reader: Unpack[ReaderOptions],
) -> list[Summary]: ...
@overload
def summarize(
    model: ModelLike,
    files: FrameT,
    *,
    k: int | None = ...,
    language: Language = ...,
    output: None = ...,
    store: PathLike | None = ...,
    **reader: Unpack[ReaderOptions],
) -> FrameT: ...
@overload
def summarize(
    model: ModelLike,
    files: Files | Frame | None,
    *,
    k: int | None = ...,
    language: Language = ...,
    output: PathLike | TextIO,
    force: bool = ...,
    store: PathLike | None = ...,
    **reader: Unpack[ReaderOptions],
) -> OutputFile: ...
def summarize(
    model: ModelLike,
    files: Files | Frame | None,
    *,
    k: int | None = None,
    language: Language = "es",
    output: PathLike | TextIO | None = None,
    force: bool = False,
    store: PathLike | None = None,
    **reader: Unpack[ReaderOptions],
) -> list[Summary] | OutputFile | Frame:
    """Summarize the documents of files, or with None of standard input. For strings, use `load(model).summarize`.

    A summary has `k` sentences: by default what was chosen in training, or 3 for the model `lead`, which also needs the
    `language`. `output` is a file or an open text stream to write JSON lines to, in constant memory.
    """
    require_count("k", k)
    require_choice("language", language, LANGUAGES)
    layout = make_layout(**reader).only("id", "text")
    with as_files(files, layout, optional=files is None) as (paths, frame):
        target = _destination(output, force, ["jsonl"], model, paths)
        summarizer = resolve_model(model, store).summarizer(language)

        def summaries(batch: list[Record]) -> Iterator[Summary]:
            for record, sentences in zip(batch, summarizer.summarize(texts_of(batch), k), strict=True):
                yield Summary(" ".join(sentences), sentences, record.id)

        batches = map(summaries, read_batches(paths, layout, DOCUMENTS_PER_BATCH))
        with reporting_truncation(summarizer, summarizer.truncation_unit):
            if frame and not target:
                cells = {line: [each.summary] for line, each in enumerate(chain.from_iterable(batches), 1)}
                return frame.with_answers(["predicted_summary" if "summary" in frame.headings else "summary"], cells)
            if not target:
                return list(chain.from_iterable(batches))
            lines = ([json_line({"id": each.id} | vars(each)) for each in batch] for batch in batches)
            rows = write_lines(lines, target)
    return OutputFile(target.path if isinstance(target, Output) else None, rows)


def peek(
    files: Files,
    *,
    gold: Files | None = None,
    task: str | None = None,
    everything: bool = False,
    **reader: Unpack[ReaderOptions],
) -> Iterator[dict[str, Any]]:
    """Yield the fields of the first records of each file, or of all. A broken line raises `UserError` at the end."""
    require_choice("task", task, TASKS)
    layout, broken = replace(make_layout(**reader), task=task), 0

    def report(row: BrokenLine) -> None:
        nonlocal broken
        broken += 1
        warn(f"{row.place}: {row.reason}.")

    limit = None if everything else PEEKED_RECORDS
    yield from preview(as_paths(files), as_paths(gold, optional=True), layout, limit, report)
    if broken:
        raise UserError(f"Lines that could not be read: {broken}. A corpus skips a few; a dataset refuses any.")


def _destination(
    output: PathLike | TextIO | None, force: bool, suffixes: Collection[str], model: ModelLike, paths: list[Path]
) -> Output | TextIO | None:
    """Return where to write, and refuse a file or stream that is also an input."""
    if output is None:
        return None
    inputs = [*(paths or [standard_input()]), *model_files(model)]
    if isinstance(output, str | os.PathLike):
        return checked_output(output, force, suffixes, inputs)
    if not hasattr(output, "write"):
        raise UserError(f"The output must be a path or an open text stream, not {type(output).__name__}.")
    require_not_an_input(output, "The output stream", inputs)
    return output
