"""Gathers what an estimate rests on: the answers of a model or of another labeller, and the true labels of a sample."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError, listed
from ..core.progress import say
from ..corpus.labels import parse_labels, validate_labels
from ..corpus.readers.layout import FileLayout
from ..corpus.readers.record import Record
from ..corpus.streams import read_texts
from ..inference.classifier import Classifier
from ..tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TASKS
from ..tasks.task import Task
from .predictor import reporting_truncation
from .quantifiers import OUTSIDE, Survey
from .validation import ValidationSet, keys_of

MIN_LABELS = 10
MAX_OTHER_ANSWERS = 20  # that are none of the true labels, and still help to predict them
REMEDY = (
    "Draw about 150 rows with `tuitbert sample FILE -n 150 -o sample.xlsx`, label them, and give that sheet with "
    "--labelled FILE."
)


@dataclass(frozen=True)
class LabelledFile:
    """A file's texts with a labeller's answers, and the labelled rows by which those are corrected."""

    task: Task
    survey: Survey
    labelled: list[Record]
    answers: NDArray  # [texts, labels], which the plain count averages; NaN where they cannot be counted

    @classmethod
    def of_model(
        cls, classifier: Classifier, records: list[Record], own: ValidationSet, sample: ValidationSet, source: str
    ) -> Self:
        """Run a model on the records. `own` has its held-out rows, and `source` names where `sample` is from."""
        kept, rows = _locate(sample.records, records, source)
        with reporting_truncation(classifier, "texts"):
            predictions = own.out_of_sample_proba(classifier, records)
        task, labelled = classifier.task, [sample.records[row] for row in kept]
        answers = as_matrix(task, task.predictions(task.to_logits(predictions)))
        survey = _survey(task, predictions, sample.probabilities[kept], labelled, rows)
        is_out_of_fold = not own.training_keys.isdisjoint(keys_of(labelled))
        # Beside another file's labels, an offset could not be told from a real difference, so none is allowed for.
        may_be_offset = is_out_of_fold and classifier.domain is None and bool(np.mean(rows == OUTSIDE) < 0.5)
        return cls(task, replace(survey, may_be_offset=may_be_offset), labelled, answers)

    @classmethod
    def of_column(
        cls, task_name: str, records: list[Record], answers: list[Any], sample: list[Record], source: str
    ) -> Self:
        """Take another labeller's parsed answer for each record. It may use other names than the true labels."""
        kept, rows = _locate(sample, records, source)
        labelled = [sample[row] for row in kept]
        if (rows == OUTSIDE).any():
            place = labelled[int(np.argmin(rows))].place
            raise UserError(f"{place}: this labelled text is not among those to count, so it has no answer to correct.")
        validate_labels(task_name, {"train": labelled})
        task = TASKS[task_name].task.from_references([record.label for record in labelled])
        predictions, counted = (_rating_columns if task_name == REGRESSION else _answer_columns)(task, answers)
        return cls(task, _survey(task, predictions, predictions[rows], labelled, rows), labelled, counted)


def read_answers(paths: list[Path], layout: FileLayout, column: str, task: str) -> list[Any]:
    """Return the parsed answer in `column` for each record that has a text, or None where there is none."""
    named = {field: names for field, names in layout.named.items() if field != "annotated"} | {"label": [column]}
    records = read_texts(paths, replace(layout, named=named, task=task).only("text", "label"))
    parse_labels(task, records)
    if all(record.label is None for record in records):
        raise UserError(f"--predicted {column}: {paths[0]} has no such column, or it is empty. Give its heading.")
    return [record.label for record in records]


def as_matrix(task: Task, labels: list[Any]) -> NDArray:
    """Return a row for each label: 0 or 1 for each class, or the rating."""
    targets = task.targets(labels)
    return np.eye(len(task.labels))[targets] if task.name == SINGLE_LABEL else targets


def _survey(task: Task, predictions: NDArray, of_sample: NDArray, labelled: list[Record], rows: NDArray) -> Survey:
    targets = as_matrix(task, [record.label for record in labelled])
    return Survey(predictions, of_sample, targets, rows, task.name != REGRESSION, task.name == SINGLE_LABEL)


def _answer_columns(task: Task, answers: list[Any]) -> tuple[NDArray, NDArray]:
    """Return a column of 0 or 1 for each true label and each common other answer, and those that can be counted."""
    given = [{name.casefold() for name in ([] if each is None else task.names_in(each))} for each in answers]
    own, counts = [label.casefold() for label in task.labels], Counter(name for each in given for name in sorted(each))
    others = [name for name, _ in counts.most_common() if name not in own][:MAX_OTHER_ANSWERS]
    columns = np.array([[name in each for name in (*own, *others)] for each in given], np.float64)
    if others:
        say(f"Some answers are none of the true labels ({listed(others)}). The labelled rows show what they stand for.")
    if task.name != MULTI_LABEL and (blank := answers.count(None)):
        say(f"{blank:,} texts have no answer. They are estimated from the labelled rows that have none either.")
    counted = columns[:, : len(own)]
    return columns, counted if counted.any() else np.full_like(counted, np.nan)


def _rating_columns(task: Task, answers: list[Any]) -> tuple[NDArray, NDArray]:
    """Return the ratings, with their mean in place of a missing one, and the ratings as they are."""
    ratings = np.array(answers, np.float64)[:, None]
    return np.where(np.isnan(ratings), np.nanmean(ratings), ratings), ratings


def _locate(labelled: list[Record], records: list[Record], source: str) -> tuple[list[int], NDArray]:
    """Return which labelled records may be a random sample, and the row of each among `records`, or OUTSIDE.

    Among copies of a text the id decides. A row counts once, also if two sheets label it.
    """
    copies, keys = defaultdict(list), keys_of(labelled)
    for row, key in enumerate(keys_of(records)):
        copies[key].append(row)
    found, taken = {}, set()
    for index, (record, key) in enumerate(zip(labelled, keys, strict=True)):
        same_id = [row for row in copies[key] if records[row].id == record.id]
        row = next((row for row in same_id or copies[key] if row not in taken), None if copies[key] else OUTSIDE)
        if row is not None and not record.round:
            found[index] = row
            taken.add(row)
    if suggested := sum(bool(record.round) for record in labelled):
        say(f"The {suggested:,} labelled rows that suggest chose are left out, because they are no random sample.")
    if len(found) < MIN_LABELS:
        raise UserError(
            f"Correcting for a labeller's mistakes takes at least {MIN_LABELS} labelled rows, and "
            f"{source} has {len(found)} that can be used. {REMEDY}"
        )
    return list(found), np.array(list(found.values()))
