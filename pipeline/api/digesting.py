"""Summarizing a crowd of tweets by a few of them."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ...core.errors import UserError, how_to_name
from ...corpus.readers.layout import FileLayout
from ...corpus.sheets.tables import SUFFIXES, Table, write_table
from ...corpus.streams import SkippedLines, read_batches, scan_records
from ...labelling.groups import StreamedGroups, grouping_layout
from ...labelling.predictor import require_contexts
from ...tasks import MULTI_LABEL, SINGLE_LABEL
from .arguments import (
    LANGUAGES,
    Files,
    Language,
    PathLike,
    ReaderOptions,
    checked_output,
    make_layout,
    require_choice,
    require_count,
)
from .frames import Frame, SavedFrame, as_files
from .models import ModelLike, model_files, resolve_model

if TYPE_CHECKING:
    from ...inference.classifier import Classifier
    from ...labelling.crowd import Crowd
    from ...labelling.digest import Digest

DEFAULT_THEMES = 8
THREAD = "thread"


def digest(
    files: Files | Frame,
    *,
    k: int = DEFAULT_THEMES,
    by: str | None = None,
    encoder: ModelLike | None = None,
    classifier: ModelLike | None = None,
    language: Language = "es",
    output: PathLike | None = None,
    force: bool = False,
    store: PathLike | None = None,
    **reader: Unpack[ReaderOptions],
) -> "Digest | Any":
    """Return up to `k` tweets that best stand for all of them, each with its theme's size and keywords.

    `by` gives a digest of each group: a column's heading, or "day", "week", "month", "file" or "thread". An `encoder`
    adds meaning to the shared words, and a `classifier` counts each theme's labels. `output` is a sheet to write too.
    """
    from ...labelling.crowd import Crowd
    from ...labelling.digest import Digest, Digester

    require_count("k", k)
    require_choice("language", language, LANGUAGES)
    layout, by = make_layout(**reader), str(by) if by else None
    with as_files(files, layout) as (paths, frame), closing(Crowd()) as crowd:
        inputs = [*paths, *(file for model in (encoder, classifier) if model for file in model_files(model))]
        target = checked_output(output, force, SUFFIXES, inputs) if output else None
        embedder = resolve_model(encoder, store).embedder if encoder else None
        labeller = _labeller(classifier, store) if classifier else None
        _read_into(crowd, paths, layout, by, frame, labeller)
        digester = Digester(k or DEFAULT_THEMES, language, embedder, labeller)
        result = Digest([digester.digest(crowd, group, group if by else None) for group in crowd.groups()])
        if not result.groups:
            raise UserError(f"{paths[0]} holds no texts.")
        if target:
            notes = [group.heading for group in result.groups]
            write_table(Table(result.rows(), notes, "digest", text_column="text"), target, paths[0], layout)
    return frame.like(result.rows()) if frame else result


def _labeller(model: ModelLike, store: PathLike | None) -> "Classifier":
    handle = resolve_model(model, store)
    if handle.task not in (SINGLE_LABEL, MULTI_LABEL):
        raise UserError(
            f"--classifier takes a model that gives texts labels, and {handle.label} is a {handle.task} model."
        )
    return handle.classifier


def _read_into(
    crowd: "Crowd",
    paths: list[Path],
    layout: FileLayout,
    by: str | None,
    frame: SavedFrame | None,
    classifier: "Classifier | None",
) -> None:
    wanted = {"id", "text", "context", *(["group", "date"] if by else []), *(["reply_to"] if by == THREAD else [])}
    reading, skipped = grouping_layout(layout, by).only(*wanted), SkippedLines()
    if classifier:
        require_contexts(classifier, scan_records(paths, layout.only("text", "context")))
    group_of = StreamedGroups(paths, by, layout, reading)
    for batch in read_batches(paths, reading, 1024, skipped):
        records = [record for record in batch if record.text and record.text.strip()]
        if frame and "id" not in reading.seen:  # the rows without a text are not in the frame's file
            for record in records:
                record.id = str(frame.rows[record.line - 1] + 1)
        by_replies = by == THREAD and not group_of.has_column
        crowd.add(records, [group_of(record) if by and not by_replies else None for record in records])
    skipped.warn_total()
    if by == THREAD and not group_of.has_column:
        if not crowd.group_by_thread():
            raise UserError(
                f"--by thread: no tweet is a reply. Name the column of parents with {how_to_name('reply_to')}."
            )
    else:
        group_of.require_found()
