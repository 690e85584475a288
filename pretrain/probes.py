"""Scoring a dataset with a linear classifier on the frozen encoder, to show whether pretraining helps."""

from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from datasets import Dataset
from torch import Tensor
from torch.nn import functional as F

from ..core.errors import UserError
from ..corpus.copies import copies_in
from ..inference.networks import pack
from ..scoring.classification import classification_scores
from ..tokenizer.encoding import TextEncoder
from .zero.engine import Engine

MOST_ROWS = {"train": 5000, "dev": 3000}
RIDGE = 0.1  # for each row, on features of unit variance


class Probe:
    """The ranks share the texts, and the classifier has a closed form, so nobody waits for long."""

    def __init__(self, folder: Path, encoder: TextEncoder, max_length: int) -> None:
        self.name = folder.parent.name
        train, dev = (self._sample(folder, split) for split in MOST_ROWS)
        if not all(isinstance(label, str) for label in train.get("label", [None])):
            raise UserError(f"probes: {self.name} must have one label for each text.")
        # A dataset that an earlier release built may have copies on both sides.
        if not (unseen := np.flatnonzero(~copies_in(dev["text"], train["text"])).tolist()):
            raise UserError(f"probes: every dev text of {self.name} is also in train. Rebuild it with --force.")
        dev = {column: [dev[column][row] for row in unseen] for column in ("text", "label")}
        self.classes, self.truth = sorted(set(train["label"])), dev["label"]
        self.targets = torch.tensor([self.classes.index(label) for label in train["label"]])
        self.sequences, _ = encoder.sequences(train["text"] + dev["text"], max_length)

    @staticmethod
    def _sample(folder: Path, split: str) -> dict[str, list]:
        rows = Dataset.load_from_disk(folder / split)
        return rows[np.sort(np.random.default_rng(0).permutation(len(rows))[: MOST_ROWS[split]]).tolist()]

    def macro_f1(self, engine: Engine) -> float:
        """On the dev split. Every rank must call this."""
        train, dev = self._vectors(engine).split([len(self.targets), len(self.truth)])
        mean, spread = train.mean(dim=0), train.std(dim=0, correction=0) + 1e-6
        train, dev = (F.pad((each - mean) / spread, (0, 1), value=1.0) for each in (train, dev))
        # Each class weighs the same, as it does in macro-F1.
        weighted = train / (self.targets.bincount()[self.targets] * len(self.classes))[:, None]
        moments = weighted.T @ train + RIDGE * torch.eye(train.shape[1])
        weights = torch.linalg.solve(moments, weighted.T @ F.one_hot(self.targets).double())
        predictions = [self.classes[index] for index in (dev @ weights).argmax(dim=1).tolist()]
        return classification_scores(predictions, self.truth)["macro_f1"]

    def _vectors(self, engine: Engine) -> Tensor:
        ranks, device = engine.ranks, engine.hardware.device
        by_length = np.argsort([-len(each.ids) for each in self.sequences], kind="stable")
        # ZeRO needs every rank to make the same number of passes, so one without a text reads the first for nothing.
        parts = np.array_split(by_length[dist.get_rank() :: ranks], engine.passes_for(len(by_length)))
        found = [
            engine.vectors(pack([self.sequences[row] for row in rows.tolist() or [0]], device))[: len(rows)]
            for rows in parts
        ]
        vectors = found[0].new_zeros(len(by_length), found[0].shape[1])
        vectors[np.concatenate(parts).tolist()] = torch.cat(found)
        dist.all_reduce(vectors)
        return vectors.cpu().double().nan_to_num(0, 0, 0)
