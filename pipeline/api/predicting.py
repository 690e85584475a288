"""Running a classifier or a summarizer over files or standard input, and previewing a file's records."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, TextIO, Unpack, overload

from ...core.errors import UserError
from ...core.files import is_replaceable
from ...core.outputs import Output
from ...core.progress import warn
from ...corpus.gold import GoldReader
from ...corpus.readers import Record
from ...corpus.readers.record import BrokenLine
from .inputs import (
    LANGUAGES,
    Files,
    Language,
    PathLike,
    ReaderOptions,
    as_paths,
    make_layout,
    record_texts,
    reporting_truncation,
    require_choice,
    require_count,
)
from .journal import open_journal
from .models import ModelLike, Prediction, Summary, model_files, resolve_model
from .outputs import checked_output, file_suffix, json_line, require_not_an_input, write_lines
from .streams import (
    Numbering,
    read_batches,
    standard_input,
)

DOCUMENTS_PER_BATCH = 128
PEEKED_RECORDS = 10
PEEKED_FIELDS = ("id", "text", "label", "reply_to", "summary")
Format = Literal["jsonl", "tsv", "csv", "xlsx"]
# The suffixes that each format may have. The shared tasks name their TSV files .csv too.
SUFFIXES = {"xlsx": ["xlsx"], "csv": ["csv", "tsv"], "tsv": ["tsv", "csv"], "jsonl": ["jsonl"]}


@dataclass(frozen=True)
class OutputFile:
    """What `predict` or `summarize` wrote.

    Attributes:
        path: The file, or None for a stream.
        rows: The number of texts that were answered.
        skipped: The number of broken lines, which have no answer.
    """

    path: Path | None
    rows: int
    skipped: int = 0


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
    files: Files | None,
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
    files: Files | None,
    *,
    output: PathLike | TextIO | None = None,
    format: Format | None = None,
    keep: str | Sequence[str] = (),
    force: bool = False,
    store: PathLike | None = None,
    **reader: Unpack[ReaderOptions],
) -> list[Prediction] | OutputFile:
    """Label the texts of files. A broken line is reported and skipped. For strings, use `load(model).predict`.

    Args:
        model: A classifier: a REF, a folder, `hub:org/name`, a `Model` or a `Result`.
        files: One file or folder, or several. None reads one text a line from standard input.
        output: A file or an open text stream to write to, in constant memory. If writing a file is interrupted, the
            same call resumes it.
        format: `jsonl`, `tsv` (id and label), or `csv` or `xlsx` (a labelled copy of the table). Default: the suffix
            of `output`, else `jsonl`.
        keep: Other columns to carry along. A dot reaches into a JSON object, as in `user.name`.
        force: Replace `output` even if it is not tuitbert's own unchanged output.
        store: The artifact store. Default: TUITBERT_STORE, else ./artifacts.
        **reader: How to read the files: `columns`, as in `{"text": "texto"}`, `sheet`, `encoding`, `quotes`, `repair`.

    Returns:
        A `Prediction` for each text, with its `id` and `text`. With `output`, an `OutputFile` instead.
    """
    require_choice("format", format, SUFFIXES)
    paths, keep = [] if files is None else as_paths(files), [keep] if isinstance(keep, str) else list(keep)
    target = _destination(output, force, SUFFIXES[format] if format else SUFFIXES, model, paths)
    path = target.path if isinstance(target, Output) else None
    if not path and (format == "xlsx" or (format and not target)):
        raise UserError(f"The format {format} needs a file to write to. Name one with -o.")
    layout, handle = make_layout(**reader), resolve_model(model, store)
    from .predictor import FilePredictor

    predictor = FilePredictor(handle.classifier(), paths, layout, keep)
    with (
        open_journal(path, handle.content, paths) if path and is_replaceable(path) else nullcontext() as journal,
        # A progress bar would be mixed into answers that go to a stream, which may be the same terminal.
        predictor.running(journal, allow_bar=bool(journal) or not target),
    ):
        if not target:
            return predictor.predictions()
        predictor.write(target, format or (file_suffix(path) if path else "jsonl"))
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
    files: Files | None,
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
    files: Files | None,
    *,
    k: int | None = None,
    language: Language = "es",
    output: PathLike | TextIO | None = None,
    force: bool = False,
    store: PathLike | None = None,
    **reader: Unpack[ReaderOptions],
) -> list[Summary] | OutputFile:
    """Summarize each document of some files. For strings, use `load(model).summarize`.

    Args:
        model: A summarizer: a REF, a folder, `hub:org/name`, a `Model`, a `Result`, or `lead` for the first sentences.
        files: One file or folder, or several. None reads one document a line from standard input.
        k: The number of sentences in a summary. Default: what was chosen in training, or 3 for `lead`.
        language: The language for `lead`, `es` or `en`. A trained summarizer knows its own.
        output: A file or an open text stream to write JSON lines to, in constant memory.
        force: Replace `output` even if it is not tuitbert's own unchanged output.
        store: The artifact store. Default: TUITBERT_STORE, else ./artifacts.
        **reader: How to read the files: `columns`, as in `{"text": "texto"}`, `sheet`, `encoding`, `quotes`, `repair`.

    Returns:
        A `Summary` for each document, with its `id`. With `output`, an `OutputFile` instead.
    """
    require_count("k", k)
    require_choice("language", language, LANGUAGES)
    paths = [] if files is None else as_paths(files)
    target = _destination(output, force, ["jsonl"], model, paths)
    layout, summarizer = make_layout(**reader).only("id", "text"), resolve_model(model, store).summarizer(language)

    def summaries(batch: list[Record]) -> Iterator[Summary]:
        for record, sentences in zip(batch, summarizer.summarize(record_texts(batch), k), strict=True):
            yield Summary(" ".join(sentences), sentences, record.id)

    batches = map(summaries, read_batches(paths, layout, DOCUMENTS_PER_BATCH))
    with reporting_truncation(summarizer, summarizer.truncation_unit):
        if not target:
            return list(chain.from_iterable(batches))
        rows = write_lines(([json_line({"id": each.id} | vars(each)) for each in batch] for batch in batches), target)
    return OutputFile(target.path if isinstance(target, Output) else None, rows)


def peek(
    files: Files, *, gold: Files = (), everything: bool = False, **reader: Unpack[ReaderOptions]
) -> Iterator[dict[str, Any]]:
    """Yield the fields of the first records of each file, or of all. A broken line raises `UserError` at the end."""
    paths, labels, broken = as_paths(files), GoldReader(as_paths(gold) if gold else [], make_layout(**reader)), 0

    def records(path: Path) -> Iterator[Record]:
        nonlocal broken
        for row in labels.rows(path):
            if isinstance(row, BrokenLine):
                broken += 1
                warn(f"{row.place}: {row.reason}.")
            else:
                yield row

    numbered = Numbering(paths)
    for path in paths:
        for record in islice(numbered(path, records(path)), None if everything else PEEKED_RECORDS):
            yield {name: value for name in PEEKED_FIELDS if (value := getattr(record, name)) is not None}
    if everything:
        labels.require_used()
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
