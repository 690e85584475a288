"""Evaluation during pretraining: the losses on held-out tweets, and linear probes on the frozen encoder."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import StandardScaler, add_dummy_feature
from transformers import PreTrainedTokenizerFast

from ..core.arrow import load_dataset_dict
from ..core.errors import UserError
from ..core.stage import Metrics
from ..corpus.copies import has_duplicate_in
from ..inference.networks import pack
from ..scoring.scorers import classification_scores
from ..tokenizer.encoding import TextEncoder
from .data.loader import IGNORE_INDEX, DataLoader
from .research.memory import memory_usage
from .zero.engine import Engine

MAX_PROBE_ROWS = {"train": 5000, "dev": 3000}
RIDGE_PER_ROW = 0.1  # the penalty, on features of unit variance


class Evaluator:
    """The ranks share the work, so every rank must call each method."""

    def __init__(self, loader: DataLoader, tokenizer: PreTrainedTokenizerFast) -> None:
        self._heldout, settings, encoder = loader.heldout(), loader.settings, TextEncoder(tokenizer)
        self._probes = [LinearProbe(Path(folder), encoder, settings.max_length) for folder in settings.probes]

    def heldout(self, engine: Engine) -> Metrics:
        if not (size := len(self._heldout.examples)):
            return {}
        batches = self._heldout.micro_batches(0, size, dist.get_rank(), engine.ranks, engine.count_micro_batches(size))
        # A loss term would take these ids for those of training examples.
        batches = [replace(batch, example_ids=np.full_like(batch.example_ids, IGNORE_INDEX)) for batch in batches]
        with memory_usage(engine.module) as usage:
            metrics = engine.evaluate(list(map(engine.module.to_device, batches)))
        pairs = {"heldout_pair_accuracy": 100 * metrics["pair_accuracy"]} if metrics["pair_count"] else {}
        return {"heldout_masked_loss": metrics["masked_loss"], **pairs, **usage}

    def probes(self, engine: Engine) -> Metrics:
        scores = {probe.name: {"macro_f1": probe.macro_f1(engine)} for probe in self._probes}
        return {"probes": scores} if scores else {}


class LinearProbe:
    """A ridge classifier on a dataset's mean-pooled embeddings. It has a closed form, so training hardly waits."""

    def __init__(self, folder: Path, encoder: TextEncoder, max_length: int) -> None:
        self.name = folder.parent.name
        splits = load_dataset_dict(folder)
        train, dev = (_sample_rows(splits[name], count) for name, count in MAX_PROBE_ROWS.items())
        if not all(isinstance(label, str) for label in train.get("label", [None])):
            raise UserError(f"probes: {self.name} must have one label for each text.")
        # A dataset that an earlier release built may have copies of a text in both splits.
        if not (unseen := np.flatnonzero(~has_duplicate_in(dev["text"], train["text"])).tolist()):
            raise UserError(f"probes: every dev text of {self.name} is also in train. Rebuild it with --force.")
        self.train_labels, self.dev_labels = train["label"], [dev["label"][row] for row in unseen]
        self.sequences, _ = encoder.sequences(train["text"] + [dev["text"][row] for row in unseen], max_length)

    def macro_f1(self, engine: Engine) -> float:
        """Fit the classifier on train, and return its score on dev."""
        embeddings, rows = self._embed(engine), len(self.train_labels)
        # The intercept is a feature, so that it is penalised as the others are.
        features = add_dummy_feature(StandardScaler().fit(embeddings[:rows]).transform(embeddings))
        # Every class weighs the same, as it does in macro-F1.
        classifier = RidgeClassifier(RIDGE_PER_ROW * rows, fit_intercept=False, class_weight="balanced")
        predictions = classifier.fit(features[:rows], self.train_labels).predict(features[rows:])
        return classification_scores(np.asarray(predictions).tolist(), self.dev_labels)["macro_f1"]

    def _embed(self, engine: Engine) -> NDArray[np.float64]:
        ranks, device = engine.ranks, engine.hardware.device
        by_length = np.argsort([-len(each.ids) for each in self.sequences], kind="stable")
        batches = np.array_split(by_length[dist.get_rank() :: ranks], engine.count_micro_batches(len(by_length)))
        # ZeRO needs the same number of forward passes on every rank, so an empty batch embeds the first text in vain.
        own = [
            engine.embed(pack([self.sequences[row] for row in rows.tolist() or [0]], device))[: len(rows)]
            for rows in batches
        ]
        embeddings = own[0].new_zeros(len(by_length), own[0].shape[1])
        embeddings[np.concatenate(batches).tolist()] = torch.cat(own)
        dist.all_reduce(embeddings)
        return embeddings.cpu().double().nan_to_num(0, 0, 0).numpy()


def _sample_rows(table: pa.Table, count: int) -> dict[str, list]:
    return table.take(np.sort(np.random.default_rng(0).permutation(len(table))[:count])).to_pydict()
