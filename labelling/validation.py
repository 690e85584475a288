"""The labelled texts that show how a classifier errs, with its out-of-sample probabilities for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from scipy.special import softmax

from ..core.errors import UserError
from ..core.progress import say
from ..corpus.minhash import text_keys
from ..corpus.readers.record import Record, texts_of
from ..finetune.contamination import SeenData
from ..finetune.evaluation import read_probabilities
from ..finetune.splits import Splits, train_and_dev_rows
from ..inference.classifier import Classifier
from ..scoring.calibration import expected_accuracy
from ..scoring.domain_shift import domain_shift
from ..scoring.scorers import classification_scores
from .predictor import reporting_truncation

BATCH_SIZE = 512

TextKey = int | str


def keys_of(records: Sequence[Record]) -> list[TextKey]:
    """Return a key for each record's text, which its copies share."""
    return text_keys(texts_of(records))


def predict_proba(classifier: Classifier, records: Sequence[Record]) -> NDArray:
    """Return the class probabilities of the records. A terminal shows a progress bar."""
    console = Console(stderr=True)
    batches = [records[start : start + BATCH_SIZE] for start in range(0, len(records), BATCH_SIZE)]
    logits = [
        classifier.logits(texts_of(batch), [record.context for record in batch])
        for batch in track(batches, "Predicting", console=console, transient=True, disable=not console.is_terminal)
    ]
    return softmax(np.vstack([np.zeros((0, len(classifier.labels))), *logits]), axis=1)


@dataclass(frozen=True)
class ValidationSet:
    """Labelled texts, each with the probabilities of a model that was not trained on it."""

    records: list[Record]
    probabilities: NDArray
    labels: list[str]
    seen: SeenData  # what the final model was trained on

    @classmethod
    def load(cls, seen: SeenData, labels: list[str]) -> Self:
        """Read a model's stored predictions: the out-of-fold ones if it was cross-validated, and else those for dev.

        The set is empty for a model that no store holds.
        """
        held_out = seen.held_out
        if not held_out or (probabilities := read_probabilities(held_out.split, held_out.predictions)) is None:
            return cls([], np.zeros((0, len(labels))), labels, seen)
        splits = Splits(held_out.dataset)
        rows = splits.get(held_out.split) or train_and_dev_rows(splits)
        rounds = rows.get("round") or [None] * len(rows["text"])
        records = [
            Record(0, id, text, label, round=round)
            for id, text, label, round in zip(rows["id"], rows["text"], rows["label"], rounds, strict=True)
        ]
        leaked = set(held_out.left_out)
        return cls(records, probabilities, labels, seen).select([row not in leaked for row in range(len(records))])

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def training_keys(self) -> frozenset[TextKey]:
        """The keys of the texts that the final model was trained on."""
        return self.seen.training_text_keys()

    @property
    def targets(self) -> NDArray:
        return np.array([self.labels.index(record.label or "") for record in self.records], np.int64)

    def select(self, mask: list[bool]) -> Self:
        records = list(compress(self.records, mask))
        return replace(self, records=records, probabilities=self.probabilities[np.array(mask, bool)])

    def without_suggested(self) -> Self:
        """Return the rows that may be a random sample, which those that active learning chose are not."""
        return self.select([not record.round for record in self.records])

    def with_records(self, classifier: Classifier, records: list[Record]) -> Self:
        """Return a set of other labelled records, less those that have no out-of-sample probabilities."""
        for record in records:
            if record.label not in self.labels:
                raise UserError(f"{record.place}: the label '{record.label}' is not among the model's {self.labels}.")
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
        probabilities = np.empty((len(records), len(self.labels)))
        probabilities[rows >= 0] = self.probabilities[rows[rows >= 0]]
        probabilities[rows < 0] = predict_proba(classifier, list(compress(records, rows < 0)))
        return probabilities


def estimate_accuracy(
    classifier: Classifier, validation: ValidationSet, records: list[Record], model: str
) -> dict[str, Any]:
    """Return the accuracy to expect on unlabelled texts, beside the one measured on the held-out rows of `model`.

    The estimate follows the model's confidence and the domain shift, after Elsahar and Gallé (2019).
    """
    if not (source := validation.without_suggested()):
        raise UserError(
            f"--estimate starts from a model's accuracy on its own held-out labels, and {model} has none here. "
            "Name a classifier that was trained in this store, on rows that suggest did not choose."
        )
    with reporting_truncation(classifier, "texts"):
        probabilities = validation.out_of_sample_proba(classifier, records)
    predicted = [source.labels[index] for index in source.probabilities.argmax(axis=1)]
    scores = classification_scores(predicted, [record.label or "" for record in source.records])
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
