"""Files of answers, which `score` and `compare` take in the place of a model."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import UserError
from ...core.files import visible_files
from ...core.progress import say, warn
from ...corpus.answers import apply_label_names, match_answers, read_answers, read_summaries, require_all_answered
from ...corpus.gold import GoldReader, read_labels_file
from ...corpus.readers.layout import FileLayout
from ...corpus.readers.record import Record, texts_of
from ...labelling.error_analysis import ErrorAnalysis, SystemOutput
from ...tasks import REGRESSION, SINGLE_LABEL, TASKS
from ...tokenizer.documents import split_reference
from ..store.store import NotFound, Store
from .arguments import Language, PathLike, as_list, require_choice
from .frames import Frame, as_files, is_frame
from .models import store_of

if TYPE_CHECKING:
    from ...tasks.task import Task

_TABLE_SUFFIXES = {".tsv", ".csv", ".txt", ".jsonl", ".xlsx"}


@dataclass(frozen=True)
class AnswerFile:
    """The answers that `score` was given, with what the user says of them."""

    source: Path | Frame
    task: str
    labels: list[str]  # the valid ones, if they were listed
    column: str | None

    @property
    def name(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else "the frame"

    @property
    def inputs(self) -> list[Path]:
        return [self.source] if isinstance(self.source, Path) else []

    def score(
        self, paths: list[Path], gold: list[Path], layout: FileLayout, analysis: ErrorAnalysis, language: Language
    ) -> dict[str, Any]:
        """Check that each text has one valid answer. Return the scores or, without true labels, the answers' counts."""
        texts = read_references(paths, gold, layout := replace(layout, task=self.task))
        if all(text.summary and text.label is None for text in texts):
            if analysis.by or analysis.errors:
                raise UserError("--by and --errors are for labels, and these texts have summaries.")
            return self._score_summaries(texts, layout, language)
        labelled = [row for row, text in enumerate(texts) if text.label is not None]
        task = TASKS[self.task].task.from_references([texts[row].label for row in labelled])
        if self.labels:
            task = replace(task, labels=sorted({layout.label_names.get(label, label) for label in self.labels}))
            _require_valid(task, texts)
        with as_files(self.source, layout, by_id=True) as ([path], _):
            answers = _answers_to(texts, parsed_answers(path, layout, task, self.column), path)
            if self.labels or labelled:
                _require_valid(task, answers)
            if not labelled:
                return _check_only(self.name, answers, task, analysis)
        if unlabelled := len(texts) - len(labelled):
            warn(f"{unlabelled:,} of {len(texts):,} texts have no label. Their answers are checked, and not scored.")
        output = SystemOutput(self.name, [answers[row].label for row in labelled])
        if output.predictions == [texts[row].label for row in labelled]:
            warn("the answers agree with every label. Are they the labels themselves?")
        # The sheet of errors takes a text from the answers if its label came without one.
        rows = [replace(texts[row], text=texts[row].text or answers[row].text, variant="") for row in labelled]
        return analysis.report(task, rows, output, task.metric)

    def _score_summaries(self, documents: list[Record], layout: FileLayout, language: Language) -> dict[str, Any]:
        from ...scoring.rouge import SummaryScores

        with as_files(self.source, layout, by_id=True) as ([path], _):
            answers = _answers_to(documents, read_summaries(path, layout, self.column), path)
        summaries = [split_reference(answer.label, language) for answer in answers]
        references = [split_reference(document.summary or "", language) for document in documents]
        return SummaryScores(summaries, references, texts_of(documents), language).report()


def answer_file(
    model: Any, store: PathLike | None, task: str | None, labels: Sequence[str] | None, column: str | None
) -> AnswerFile | None:
    """Return the answers that stand in the place of a model, or None if it is a model."""
    require_choice("task", task, TASKS)
    if (source := model if is_frame(model) else answers_path(model, store_of(model, store))) is not None:
        return AnswerFile(source, task or SINGLE_LABEL, list(map(str, as_list(labels))), column)
    if task or labels or column:
        raise UserError(f"--task, --labels and --predicted describe a file of answers, and there is no file {model}.")
    return None


def answers_path(model: object, store: Store) -> Path | None:
    """Return the file, or the folder of tables, that stands in the place of a model. A REF wins over a path."""
    if not isinstance(model, str | os.PathLike):
        return None
    with suppress(NotFound):
        if isinstance(model, str) and store.resolve(model):
            return None
    if not (path := Path(model).expanduser()).is_dir():
        return path if path.exists() else None
    suffixes = {file.suffix.lower() for file in visible_files(path)}
    return path if suffixes and suffixes <= _TABLE_SUFFIXES else None


def read_references(paths: list[Path], gold: list[Path], layout: FileLayout) -> list[Record]:
    """Return the rows to answer, with their labels parsed. They may lack texts, or labels, and a file is a variant."""
    from ...corpus.labels import merge_annotators, parse_labels

    assert layout.task
    if gold or layout.sheet or "text" in layout.named:
        records = (reader := GoldReader(gold, layout)).all_texts(paths)
        reader.require_used()
    else:
        records = [record for path in paths for record in read_labels_file(path, layout)]
    if not records:
        raise UserError(f"{paths[0]} holds no records.")
    parse_labels(layout.task, records)
    return [
        replace(record, id=record.id or str(number), variant=record.file)
        for number, record in enumerate(merge_annotators(layout.task, records), 1)
    ]


def parsed_answers(path: Path, layout: FileLayout, task: "Task", column: str | None = None) -> list[Record]:
    """Return the answers in a file, with the labels of `task`. The file may spell them as `label_names` lists them."""
    from ...corpus.labels import parse_labels

    if TASKS[task.name].per_token:
        raise UserError(f"{path}: a file of answers gives each text one answer, so it cannot be scored for tagging.")
    answers = read_answers(path, replace(layout, task=task.name), column)
    if all(each.label is None for each in answers) and any(each.text in task.names for each in answers):
        for answer in answers:  # Without a header, a label of several words is read as a text.
            answer.label = answer.text
    apply_label_names(answers, layout.label_names, task.names)
    parse_labels(task.name, answers, task)
    return answers


def _answers_to(texts: list[Record], answers: list[Record], path: Path) -> list[Record]:
    """Return each text's answer. Of several files of answers, those that are for other texts are passed over."""
    matched, unknown = match_answers(answers, texts)
    used = {answer.file for answer in matched if answer}
    if strays := [answer for answer in unknown if answer.file in used]:
        others = f", nor those of {len(strays) - 1:,} more lines" if strays[1:] else ""
        raise UserError(f"{strays[0].place}: no text has the id {strays[0].id}{others}.")
    require_all_answered(str(path), texts, matched, "Is it for other texts?")
    for file in dict.fromkeys(answer.file for answer in unknown):
        say(f"{file} answers none of these texts, and is passed over.")
    return list(filter(None, matched))


def _require_valid(task: "Task", records: list[Record]) -> None:
    from ...corpus.labels.checks import require_known_labels

    try:
        require_known_labels(task, records, "the labels")
    except UserError as error:
        raise UserError(f"{error} Correct it, or list every valid label with --labels.") from None


def _check_only(name: str, answers: list[Record], task: "Task", analysis: ErrorAnalysis) -> dict[str, Any]:
    from ...corpus.labels.checks import refuse_typos, require_one_spelling

    if analysis.by or analysis.errors:
        raise UserError("--by and --errors need the true labels. Give them with --gold.")
    occurrences = [(answer, label) for answer in answers for label in task.names_in(answer.label)]
    is_checked = bool(task.names) or task.name == REGRESSION
    if not is_checked:
        require_one_spelling(occurrences)
        refuse_typos(occurrences)
    say(
        f"{name} has one answer for each of the {len(answers):,} texts, which have no labels to score it on. "
        + ("Every answer is valid." if is_checked else "To check its labels too, list the valid ones with --labels.")
    )
    return {"rows": len(answers), "answers": dict(sorted(Counter(label for _, label in occurrences).items()))}
