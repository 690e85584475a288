"""Evaluation during pretraining: the losses on held-out tweets, the probes, and their change since the start."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch.distributed as dist
from scipy.special import stdtrit
from transformers import PreTrainedTokenizerFast

from ..core.distributed import broadcast
from ..core.files import read_json, write_json
from ..core.progress import say, warn
from ..core.settings import with_defaults
from ..core.stage import Context, Metrics
from ..modeling.packing import Integers
from .checkpoints import TrainerState
from .data.loader import IGNORE_INDEX, DataLoader
from .data.mixture import leaked_heldout
from .probes import FrozenEncoder, LinearProbe, score_probes, starting_predictions
from .research.memory import memory_usage
from .verdict import LOSS, describe, regressions
from .zero.engine import Engine

BLOCKS = 16  # with `init` the held-out tweets are scored in this many, whose spread gives the change its interval

Blocks = list[dict[str, float]]  # the engine's metrics of each


class Evaluator:
    """The ranks share the work, so every rank must call each method."""

    def __init__(self, loader: DataLoader, tokenizer: PreTrainedTokenizerFast, context: Context) -> None:
        self.settings, self.context = loader.settings, context
        self._probes = [LinearProbe(Path(each), tokenizer, self.settings.max_length) for each in self.settings.probes]
        self._heldout: list[tuple[str, DataLoader, Integers]] = []
        for number, leaked in enumerate(leaked_heldout(self.settings, context)):
            name, heldout = self.settings.corpora[number].parent.name, loader.heldout(number)
            positions = np.arange(len(heldout.examples))
            if len(leaked) and context.is_main_process:
                say(f"{context.name}: {len(leaked):,} held-out tweets of {name} are in another corpus, and not scored")
            if len(positions := positions[~np.isin(heldout.examples_at(positions)[0], leaked)]):
                self._heldout.append((name, heldout, positions))
        # What `init` gave before the first step: the held-out blocks, and the predictions of each probe's version.
        self._start: dict[str, Any] = {"blocks": [], "predictions": {}}

    def measure_start(self, engine: Engine, path: Path, resumed: bool) -> None:
        """Score a new run before its first step and save that, or read what a resumed one saved."""
        start, main = self._start, self.context.is_main_process
        start |= broadcast(read_json(path) if main and resumed and path.exists() else {})
        if resumed:
            added = [probe for probe in self._probes if probe.version not in start["predictions"]]
            start["predictions"] |= starting_predictions(added, self.settings, engine.hardware)
        else:
            start["blocks"] = self._score_blocks(engine, *self._heldout[0][1:]) if self._heldout else []
            start["predictions"] = {probe.version: probe.predict(_frozen(engine)) for probe in self._probes}
        if main:
            write_json(path, start)
            if scores := describe(self.start_metrics().get("start", {})):
                say(f"{self.context.name}: at the start, {', '.join(scores)}")

    def start_metrics(self) -> Metrics:
        blocks, predictions = self._start["blocks"], self._start["predictions"]
        if not blocks and not predictions:
            return {}
        probes = {probe.name: probe.score(predictions[probe.version]) for probe in self._probes}
        return {"start": ({LOSS: _mean(blocks, "masked", "loss")} if blocks else {}) | {"probes": probes}}

    def evaluate(self, engine: Engine, state: TrainerState, heldout: bool = True, probes: bool = True) -> Metrics:
        """Return the scores that are asked for, and tell the user of probes, changes and any clear harm."""
        metrics = with_defaults(
            self._heldout_metrics(engine) if heldout else {},
            score_probes(self._probes if probes else [], _frozen(engine), self._start["predictions"]),
        )
        if self.context.is_main_process:
            if metrics.keys() & {"probes", "change"}:
                say(f"{self.context.name}: step {state.step}, {', '.join(describe(metrics))}")
            if worse := regressions(metrics):
                warn(
                    f"{self.context.name}: at step {state.step} it is clearly worse than its start: {'; '.join(worse)}."
                )
        return metrics

    def _heldout_metrics(self, engine: Engine) -> Metrics:
        if not self._heldout:
            return {}
        with memory_usage(engine.module) as usage:
            by_corpus = {name: self._score_blocks(engine, loader, rows) for name, loader, rows in self._heldout}
        blocks = next(iter(by_corpus.values()))
        metrics: Metrics = {LOSS: _mean(blocks, "masked", "loss")}
        if any(block["pair_count"] for block in blocks):
            metrics["heldout_pair_accuracy"] = 100 * _mean(blocks, "pair", "accuracy")
        for term in (each.configured_class.name for each in self.settings.losses):
            own = (key.removeprefix(f"{term}_") for key in blocks[0] if key.startswith(f"{term}_"))
            metrics |= {f"heldout_{term}_{key}": _mean(blocks, term, key) for key in own if not key.endswith("count")}
        if len(by_corpus) > 1:
            metrics["heldout_by_data"] = {name: _mean(each, "masked", "loss") for name, each in by_corpus.items()}
        if len(self._start["blocks"]) > 1 and math.isfinite(metrics[LOSS]):
            metrics["change"] = {LOSS: _loss_change(self._start["blocks"], blocks)}
        return metrics | usage

    def _score_blocks(self, engine: Engine, loader: DataLoader, positions: Integers) -> Blocks:
        blocks = []
        for block in np.array_split(positions, min(len(positions), BLOCKS if self.settings.init else 1)):
            batches = loader.micro_batches_at(
                block, dist.get_rank(), engine.ranks, engine.count_micro_batches(len(block))
            )
            # A loss term would take these ids for those of training examples.
            batches = [replace(batch, example_ids=np.full_like(batch.example_ids, IGNORE_INDEX)) for batch in batches]
            blocks.append(engine.evaluate(list(map(engine.module.to_device, batches))))
        return blocks


def _frozen(engine: Engine) -> FrozenEncoder:
    return FrozenEncoder(engine.token_states, engine.hardware.device, engine.micro_batch)


def _mean(blocks: Blocks, term: str, metric: str) -> float:
    """Return a loss term's metric over the targets of all the blocks."""
    counts = np.array([block[f"{term}_count"] for block in blocks])
    return float(counts / max(1, counts.sum()) @ [block[f"{term}_{metric}"] for block in blocks])


def _loss_change(before: Blocks, after: Blocks) -> Metrics:
    """Return the change in the masked loss, with Student's 95% interval from the paired blocks."""
    counts = np.array([block["masked_count"] for block in after])
    shares, size = counts / max(1, counts.sum()), len(after)
    changes = np.array([new["masked_loss"] - old["masked_loss"] for old, new in zip(before, after, strict=True)])
    change = float(shares @ changes)
    radius = float(stdtrit(size - 1, 0.975) * np.linalg.norm(shares * (changes - change))) * (size / (size - 1)) ** 0.5
    return {"value": change, "interval": [change - radius, change + radius]}
