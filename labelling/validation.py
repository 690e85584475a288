"""The labelled texts that show how a classifier errs, with its out-of-sample probabilities for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from ..core.progress import batches_with_progress, say
from ..corpus.dataset import unlabel_blank_rows
from ..corpus.labels import merge_annotators, parse_labels
from ..corpus.labels.checks import require_known_labels
from ..corpus.minhash import text_keys
from ..corpus.readers.layout import FileLayout
from ..corpus.readers.record import Record, texts_of
from ..corpus.streams import read_texts
from ..finetune.contamination import SeenData
from ..finetune.evaluation import read_probabilities
from ..finetune.splits import Splits, train_and_dev_rows
from ..inference.classifier import Classifier
from ..scoring.scorers import classification_scores
from ..tasks import MULTI_LABEL
from ..tasks.task import Task
from .predictor import reporting_truncation

TextKey = int | str


def keys_of(records: Sequence[Record]) -> list[TextKey]:
    """Return a key for each record's text, which its copies share."""
    return text_keys(texts_of(records))


def predict_proba(classifier: Classifier, records: Sequence[Record]) -> NDArray:
    """Return the class probabilities of the records, or their ratings, and show progress meanwhile."""
    logits = [
        classifier.logits(texts_of(batch), [record.context for record in batch])
        for batch in batches_with_progress(records, "Predicting")
    ]
    return classifier.task.probabilities(np.vstack([np.zeros((0, len(classifier.labels))), *logits]))


def read_with_labels(paths: list[Path], layout: FileLayout, task: str, model: Task | None = None) -> list[Record]:
    """Return the records that have a text, each with its parsed label or None. A blank cell is never an empty set."""
    # A file may have a column of 0 or 1 for each of a multi-label model's labels.
    flags = model.labels if model and task == MULTI_LABEL and "label" not in layout.named else []
    fields = ("id", "text", "label", "annotated", "context", "author", "group", "date", "round")
    records = read_texts(paths, replace(layout, task=task, label_columns=flags).only(*fields))
    if task == MULTI_LABEL and (blank := unlabel_blank_rows(records)) and blank < len(records):
        say(f"{blank:,} blank rows are taken as not labelled yet. If you read one and no label applies, write - in it.")
    parse_labels(task, records, model)
    return merge_annotators(task, records)


def read_labelled(paths: list[Path], layout: FileLayout, task: str, model: Task | None = None) -> list[Record]:
    return [record for record in read_with_labels(paths, layout, task, model) if record.label is not None]


@dataclass(frozen=True)
class ValidationSet:
    """Labelled texts, each with the probabilities of a model that was not trained on it."""

    records: list[Record]
    probabilities: NDArray
    task: Task
    seen: SeenData  # what the final model was trained on

    @classmethod
    def load(cls, seen: SeenData, task: Task) -> Self:
        """Read a model's stored predictions: the out-of-fold ones if it was cross-validated, and else those for dev.

        The set is empty for a model that no store holds.
        """
        held_out = seen.held_out
        if not held_out or (probabilities := read_probabilities(held_out.split, held_out.predictions)) is None:
            return cls([], np.zeros((0, len(task.labels))), task, seen)
        splits = Splits(held_out.dataset)
        rows = splits.get(held_out.split) or train_and_dev_rows(splits)
        rounds = rows.get("round") or [None] * len(rows["text"])
        records = [
            Record(0, id, text, label, round=round)
            for id, text, label, round in zip(rows["id"], rows["text"], rows["label"], rounds, strict=True)
        ]
        leaked = set(held_out.left_out)
        return cls(records, probabilities, task, seen).select([row not in leaked for row in range(len(records))])

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def training_keys(self) -> frozenset[TextKey]:
        """The keys of the texts that the final model was trained on."""
        return self.seen.training_text_keys()

    @property
    def targets(self) -> NDArray:
        return self.task.targets([record.label for record in self.records])

    @property
    def predictions(self) -> list[Any]:
        return self.task.predictions(self.task.to_logits(self.probabilities))

    def select(self, mask: list[bool]) -> Self:
        records = list(compress(self.records, mask))
        return replace(self, records=records, probabilities=self.probabilities[np.array(mask, bool)])

    def without_suggested(self) -> Self:
        """Return the rows that may be a random sample, which those that active learning chose are not."""
        return self.select([not record.round for record in self.records])

    def with_records(self, classifier: Classifier, records: list[Record]) -> Self:
        """Return a set of other labelled records, less those that have no out-of-sample probabilities."""
        require_known_labels(self.task, records, "the model's")
        rounds = {key: record.round for key, record in zip(keys_of(self.records), self.records, strict=True)}
        trained_on = self.seen.was_trained_on(texts_of(records))
        usable = [
            replace(record, round=record.round or rounds.get(key))
            for record, key, is_trained_on in zip(records, keys_of(records), trained_on, strict=True)
            if key in rounds or not is_trained_on
        ]
        if dropped := len(records) - len(usable):
            say(f"{dropped:,} labelled rows are left out, because the model has learnt them.")
        return replace(self, records=usable, probabilities=self.out_of_sample_proba(classifier, usable))

    def out_of_sample_proba(self, classifier: Classifier, records: list[Record]) -> NDArray:
        """Return the classifier's probabilities, but the out-of-fold ones for a text that it was trained on."""
        own_rows = {key: row for row, key in enumerate(keys_of(self.records)) if key in self.training_keys}
        rows = np.array([own_rows.get(key, -1) for key in keys_of(records)], np.int64)
        probabilities = np.empty((len(records), len(self.task.labels)))
        probabilities[rows >= 0] = self.probabilities[rows[rows >= 0]]
        probabilities[rows < 0] = predict_proba(classifier, list(compress(records, rows < 0)))
        return probabilities


def estimate_accuracy(
    classifier: Classifier, validation: ValidationSet, records: list[Record], model: str
) -> dict[str, Any]:
    """Return the accuracy to expect on unlabelled texts, beside the one measured on the held-out rows of `model`.

    The estimate follows the model's confidence and the domain shift, after Elsahar and Gallé (2019).
    """
    from ..scoring.calibration import expected_accuracy
    from ..scoring.domain_shift import domain_shift

    if not (source := validation.without_suggested()):
        raise UserError(
            f"--estimate starts from a model's accuracy on its own held-out labels, and {model} has none here. "
            "Name a classifier that was trained in this store, on rows that suggest did not choose."
        )
    with reporting_truncation(classifier, "texts"):
        probabilities = validation.out_of_sample_proba(classifier, records)
    scores = classification_scores(source.predictions, [record.label or "" for record in source.records])
    accuracy, interval = scores["accuracy"], scores["intervals"]["accuracy"]

    unseen = [record for record, key in zip(records, keys_of(records), strict=True) if key not in source.training_keys]
    shift = domain_shift(texts_of(source.records), texts_of(unseen)) * len(unseen) / len(records)
    source_logits, target_logits = (np.log(each + 1e-30) for each in (source.probabilities, probabilities))
    expected, margin = expected_accuracy(source.targets, source_logits, target_logits, shift)
    expected_interval = np.clip(np.array(interval) + expected - accuracy + [-margin, margin], 0, 100)
    say(
        "This is a rough estimate, from the model's confidence and from how these texts differ from its "
        f"{len(source):,} labelled ones. To know the accuracy, label some of them, picked at random, and score those."
    )
    return {
        "estimated_accuracy": round(expected, 2),
        "held_out_accuracy": accuracy,
        "rows": len(records),
        "intervals": {"estimated_accuracy": expected_interval.round(2).tolist(), "held_out_accuracy": interval},
    }
