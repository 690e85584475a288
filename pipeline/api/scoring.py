"""Scoring a classifier, a summarizer or a file of answers on labelled files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Unpack, cast

from ...core.errors import UserError, how_to_name
from ...core.markup import html_page, text_table
from ...core.progress import say, warn
from ...corpus.answers import apply_label_names
from ...corpus.gold import GoldReader
from ...corpus.readers.layout import FileLayout
from ...corpus.readers.record import Record, texts_of
from ...corpus.sheets.tables import SUFFIXES
from ...corpus.streams import read_texts
from ...inference.formats import config_of
from ...labelling.error_analysis import ErrorAnalysis, SystemOutput
from ...labelling.predictor import reporting_truncation, require_contexts
from ...scoring.metrics import LOWER_IS_BETTER, decimals_for
from ...tasks import MULTI_LABEL, SINGLE_LABEL, labels_in
from ...tokenizer.documents import split_reference
from .answer_files import answer_file
from .arguments import (
    LANGUAGES,
    Files,
    Language,
    PathLike,
    ReaderOptions,
    as_paths,
    checked_output,
    make_layout,
    require_choice,
    require_count,
)
from .frames import Frame, as_files
from .handle import ModelHandle
from .models import ModelLike, model_files, resolve_model


@dataclass(frozen=True, eq=False)
class Scores(Mapping[str, Any]):
    """The metrics of `score --json`, as in `scores["macro_f1"]`. Printing it gives the command's table.

    Scores run from 0 to 100, and `scores["intervals"]` has their 95% confidence intervals.
    """

    model: str  # the version that was scored
    metrics: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.metrics[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each figure, with those of a class named as in `f1:P`, and each group's after them."""
        if groups := self.get("groups"):
            parts = {None: {key: value for key, value in self.items() if key != "groups"}, **groups}
            return [{"group": name} | row for name, each in parts.items() for row in Scores(self.model, each).rows()]
        figures = {name: value for name, value in self.items() if isinstance(value, int | float)}
        for label, scores in self.get("classes", {}).items():
            figures |= {f"{kind}:{label}": value for kind, value in scores.items()}
        intervals = self.get("intervals", {})
        return [
            dict(
                zip(
                    ("metric", "value", "low", "high"),
                    (name, float(value), *intervals.get(name, [None] * 2)),
                    strict=True,
                )
            )
            for name, value in figures.items()
        ]

    def _repr_html_(self) -> str:
        rows = ([cell if cell is not None else "" for cell in row.values()] for row in self.rows())
        return html_page([tuple(self.rows()[0]), *rows], [f"The scores of {self.model}, with 95% intervals."])

    def __str__(self) -> str:
        if "answers" in self:
            return text_table([("answer", "rows"), *self["answers"].items(), ("all", self["rows"])])
        if not (groups := self.get("groups")):
            return self._overall_tables()
        names = list(self["intervals"])
        rows = (
            (" ".join(group.split()), each["rows"], *(_format_metric(name, each[name]) for name in names))
            for group, each in groups.items()
        )
        return f"{self._overall_tables()}\n\n{text_table([('group', 'rows', *names), *rows])}"

    def _overall_tables(self) -> str:
        intervals = {
            name: f"95%: {_format_metric(name, low)} to {_format_metric(name, high)}"
            for name, (low, high) in self.get("intervals", {}).items()
        }
        overall = text_table(
            (name, _format_metric(name, value), intervals.get(name, ""))
            for name, value in self.items()
            if isinstance(value, float)
        )
        if not self.get("classes"):
            return overall
        confusion = self.get("confusion", {})
        header = ("class", "f1", "precision", "recall", "rows", *(f"as {label}" for label in confusion))
        rows = (
            (label, *(round(value, 2) for value in scores.values()), *confusion.get(label, {}).values())
            for label, scores in self["classes"].items()
        )
        return f"{overall}\n\n{text_table([header, *rows])}"


def _format_metric(name: str, value: float) -> str:
    return f"{value:.{decimals_for(value, 4) if name in LOWER_IS_BETTER else 2}f}"


def score(
    model: ModelLike | Frame,
    files: Files | Frame,
    *,
    gold: Files | None = None,
    k: int | None = None,
    language: Language = "es",
    estimate: bool = False,
    by: str | None = None,
    errors: PathLike | None = None,
    task: str | None = None,
    labels: Sequence[str] | None = None,
    predicted: str | None = None,
    force: bool = False,
    store: PathLike | None = None,
    **reader: Unpack[ReaderOptions],
) -> Scores | Any:
    """Score a classifier on labelled texts, or a summarizer on documents with reference summaries.

    Texts that the model was trained on, and their near duplicates, are left out. `gold` has files of labels to join to
    the texts, by id or by line. `k` and `language` are as for `summarize`. With `estimate` the texts need no labels,
    and a classifier's accuracy on them is estimated. A data frame gives one of `metric`, `value`, `low` and `high`.

    `by` adds a classifier's scores for each value of a column, or for each `file`. `errors` is a sheet to write every
    error to. In the model's place may stand a file, folder, zip or frame of ids and answers for that `task`, with the
    answers in the column `predicted`. Its ids are checked, and its labels against the true ones or `labels`.
    """
    require_count("k", k)
    require_choice("language", language, LANGUAGES)
    layout, gold_paths = make_layout(**reader), as_paths(gold, optional=True)
    answers = answer_file(model, store, task, labels, predicted)
    with as_files(files, layout, by_id=bool(answers)) as (paths, frame):
        inputs = [*paths, *gold_paths, *(answers.inputs if answers else model_files(cast(ModelLike, model)))]
        analysis = ErrorAnalysis(by, checked_output(errors, force, SUFFIXES, inputs) if errors else None)
        layout = analysis.reading(layout)
        if answers:
            if estimate:
                raise UserError("--estimate needs a model. For another system's answers, use `shares --predicted`.")
            scores = Scores(answers.name, answers.score(paths, gold_paths, layout, analysis, language))
            return frame.like(scores.rows()) if frame else scores
        handle = resolve_model(cast(ModelLike, model), store)
        if (by or errors) and (estimate or handle.summarizes):
            raise UserError("--by and --errors need a classifier and labelled texts.")
        if estimate:
            metrics = _estimate(handle, read_texts(paths, layout.only("text", "context")))
        else:
            records = _read_with_gold(paths, gold_paths, _layout_for(handle, layout))
            metrics = (
                _score_summarizer(handle, records, k, language)
                if handle.summarizes
                else _score_classifier(handle, records, analysis)
            )
    scores = Scores(handle.label, metrics)
    return frame.like(scores.rows()) if frame else scores


def _estimate(model: ModelHandle, records: list[Record]) -> dict[str, Any]:
    from ...labelling.validation import estimate_accuracy

    model.require_single_label("--estimate")
    return estimate_accuracy(model.cached_classifier, model.validation_set("--estimate", records), records, model.label)


def _layout_for(model: ModelHandle, layout: FileLayout) -> FileLayout:
    """Return the layout that reads this model's kind of label."""
    layout = layout.only(*layout.wanted, "round")
    if model.source is None or model.summarizes:
        return layout
    # A file may have a column of 0 or 1 for each of a multi-label model's labels.
    may_have_indicators = model.task == MULTI_LABEL and "label" not in layout.named
    columns = labels_in(config_of(model.source.path)) if may_have_indicators else []
    return replace(layout, task=model.task, label_columns=columns)


def _read_with_gold(paths: list[Path], gold: list[Path], layout: FileLayout) -> list[Record]:
    reader = GoldReader(gold, layout)
    records = reader.all_texts(paths)
    reader.require_used()
    if not records:
        raise UserError(f"{paths[0]} holds no records.")
    if any(record.round for record in records):
        warn("suggest chose some of these texts for being hard, so the model will do better on others.")
    return records


def _score_classifier(model: ModelHandle, records: list[Record], analysis: ErrorAnalysis) -> dict[str, Any]:
    from ...corpus.labels import merge_annotators, parse_labels
    from ...corpus.labels.checks import require_known_labels

    if all(record.label is None for record in records):
        raise _missing_label(records[0], model)
    classifier = model.classifier
    task = classifier.task
    apply_label_names(records, model.metrics.get("label_names", {}), task.names)
    parse_labels(task.name, records, task)
    records = merge_annotators(task.name, records)
    # In a single-label file a missing label is a mistake. Elsewhere, as with tied votes, it marks an unjudged text.
    unlabelled = [record for record in records if record.label is None]
    mistakes = [record for record in unlabelled if task.name == SINGLE_LABEL and not record.votes]
    if mistakes or len(unlabelled) == len(records):
        raise _missing_label((mistakes or unlabelled)[0], model)
    if unlabelled:
        warn(f"{len(unlabelled):,} of {len(records):,} texts have no label, or votes that tie, and are not scored.")
    records = [record for record in records if record.label is not None]
    require_known_labels(task, records, "the model's")
    require_contexts(classifier, records)
    records = _without_training_texts(model, records)
    with reporting_truncation(classifier, "texts"):
        answers = classifier.answers(texts_of(records), [record.context for record in records])
    output = SystemOutput.from_answers(model.label, task, answers)
    # A TSV of predictions cannot be told from a TSV of gold labels.
    if output.predictions == [record.label for record in records]:
        warn("the model agrees with every label. Are they its own predictions, or what it was trained on elsewhere?")
    return analysis.report(task, records, output, model.metrics.get("metric", task.metric))


def _missing_label(record: Record, model: ModelHandle) -> UserError:
    remedy = f"Name its column with {how_to_name('label')}, or give the labels with --gold"
    if model.task == SINGLE_LABEL:
        remedy += ", or ask for an --estimate"
    return UserError(f"{record.place}: there is no label to score against. {remedy}.")


def _score_summarizer(model: ModelHandle, records: list[Record], k: int | None, language: Language) -> dict[str, Any]:
    if missing := next((record for record in records if record.summary is None), None):
        raise UserError(f"{missing.place}: there is no summary to score against.")
    records = _without_training_texts(model, records)
    summarizer, documents = model.summarizer(language), texts_of(records)
    from ...scoring.rouge import SummaryScores

    with reporting_truncation(summarizer, summarizer.truncation_unit):
        summaries = summarizer.summarize(documents, k)
    references = [split_reference(record.summary or "", summarizer.language) for record in records]
    return SummaryScores(summaries, references, documents, summarizer.language).report()


def _without_training_texts(model: ModelHandle, records: list[Record]) -> list[Record]:
    """Drop the records that the model was trained on, and say how many were dropped or served model selection."""
    seen_data = model.seen_data
    if not (unseen := list(compress(records, ~seen_data.was_trained_on(texts_of(records))))):
        raise UserError(
            f"{model.label} has learnt all of these texts, or near copies of them, so a score would say nothing about "
            "new ones. Score it on others; `tuitbert ls` has its score on the rows that were held out."
        )
    if dropped := len(records) - len(unseen):
        say(f"{dropped:,} of {len(records):,} texts are not scored, since the model has learnt them or near copies.")
    if in_dev := int(seen_data.was_selected_on(texts_of(unseen)).sum()):
        say(f"The score is optimistic, since {in_dev:,} of these texts are in the dev split that chose the model.")
    return unseen
