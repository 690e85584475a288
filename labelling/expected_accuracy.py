"""Estimates a classifier's accuracy on unlabelled texts, under domain shift (after Elsahar and Gallé, 2019)."""

import numpy as np
from numpy.typing import NDArray

from ..corpus.readers import Record
from ..scoring.calibration import expected_accuracy
from ..scoring.domain_shift import domain_shift
from ..scoring.scorers import classification_scores
from .validation import ValidationSet, keys_of, texts_of

Estimate = tuple[float, list[float]]  # an accuracy from 0 to 100, and its 95% interval


def source_and_target_accuracy(
    source: ValidationSet, records: list[Record], probabilities: NDArray
) -> tuple[Estimate, Estimate]:
    """Return the accuracy measured on `source`, and the one to expect on `records`, which got these probabilities."""
    predicted = [source.labels[index] for index in source.probabilities.argmax(axis=1)]
    scores = classification_scores(predicted, [record.label or "" for record in source.records])
    accuracy, interval = scores["accuracy"], scores["intervals"]["accuracy"]

    unseen = [record for record, key in zip(records, keys_of(records), strict=True) if key not in source.training_keys]
    shift = domain_shift(texts_of(source.records), texts_of(unseen)) * len(unseen) / len(records)
    source_logits, target_logits = (np.log(each + 1e-30) for each in (source.probabilities, probabilities))
    expected, margin = expected_accuracy(source.targets, source_logits, target_logits, shift)
    expected_interval = np.clip(np.array(interval) + expected - accuracy + [-margin, margin], 0, 100)
    return (accuracy, interval), (round(expected, 2), expected_interval.round(2).tolist())
