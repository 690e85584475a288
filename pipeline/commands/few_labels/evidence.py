"""A model's answers for a file, and for the labelled texts that show how it errs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from rich.console import Console
from rich.progress import track
from scipy.special import softmax

from ....core.errors import UserError
from ....corpus.gold import Gold
from ....corpus.minhash import text_keys
from ....corpus.readers import Layout, Record
from ....finetune.exposure import Exposure
from ....finetune.predictions import read_probabilities
from ....finetune.splits import Columns, Splits, pooled
from ....inference.classifier import Classifier, Floats
from ...run.models import Model
from ...store.integrity import require_intact
from ...store.store import artifact_at
from ..arguments import texts_of
from ..streams import Numbering

AT_ONCE = 512
Key = int | str


def read_texts(files: list[Path], layout: Layout) -> list[Record]:
    """The rows that have a text. One without an id gets its place in the file."""
    numbered = Numbering(files)
    records = [record for path in files for record in numbered(path, Gold(layout=layout).texts(path)) if record.text]
    if not records:
        raise UserError(f"{files[0]} holds no texts.")
    return records


def keys_of(records: list[Record]) -> list[Key]:
    return text_keys(texts_of(records))


def probabilities_of(classifier: Classifier, records: list[Record]) -> Floats:
    console, batches = Console(stderr=True), [records[at : at + AT_ONCE] for at in range(0, len(records), AT_ONCE)]
    logits = [
        classifier.logits(texts_of(batch), [record.context for record in batch])
        for batch in track(batches, "Reading", console=console, transient=True, disable=not console.is_terminal)
    ]
    return softmax(np.vstack([np.zeros((0, len(classifier.labels))), *logits]), axis=1)


@dataclass(frozen=True)
class Evidence:
    """Labelled texts, each with the probabilities of a model that had not learnt it."""

    records: list[Record]
    probabilities: Floats
    labels: list[str]
    exposure: Exposure  # of the model itself

    @classmethod
    def of(cls, model: Model, labels: list[str]) -> Self:
        """From the model's own dataset: all of it if it was cross-validated, else dev. Empty outside a store."""
        exposure = model.exposure
        if not (held := exposure.held_out) or (answers := read_probabilities(held.split, held.predictions)) is None:
            return cls([], np.zeros((0, len(labels))), labels, exposure)
        for stored in filter(None, map(artifact_at, (held.dataset, held.predictions))):
            require_intact(model.store, stored, thoroughly=True)
        splits = Splits(held.dataset)
        records, left_out = _records(splits.get(held.split) or pooled(splits)), set(held.left_out)
        return cls(records, answers, labels, exposure).only([row not in left_out for row in range(len(records))])

    @cached_property
    def learnt(self) -> frozenset[Key]:
        return self.exposure.learnt_keys()

    @property
    def truth(self) -> np.ndarray:
        return np.array([self.labels.index(record.label or "") for record in self.records], np.int64)

    def only(self, wanted: list[bool]) -> Self:
        records = [record for record, kept in zip(self.records, wanted, strict=True) if kept]
        return type(self)(records, self.probabilities[np.array(wanted, bool)], self.labels, self.exposure)

    def at_random(self) -> Self:
        """As far as can be told: without the texts that `suggest` chose."""
        return self.only([not record.round for record in self.records])

    def answers(self, classifier: Classifier, records: list[Record]) -> Floats:
        """The classifier's probabilities, but for a text that it has learnt, those from before."""
        rows = {key: row for row, key in enumerate(keys_of(self.records)) if key in self.learnt}
        places = np.array([rows.get(key, -1) for key in keys_of(records)], np.int64)
        probabilities = np.empty((len(records), len(self.labels)))
        probabilities[places >= 0] = self.probabilities[places[places >= 0]]
        probabilities[places < 0] = probabilities_of(classifier, [records[row] for row in np.flatnonzero(places < 0)])
        return probabilities


def _records(rows: Columns) -> list[Record]:
    rounds = rows.get("round") or [None] * len(rows["text"])
    return [
        Record(0, id, text, label, round=round)
        for id, text, label, round in zip(rows["id"], rows["text"], rows["label"], rounds, strict=True)
    ]
