"""Linear probes on a frozen encoder, and the job that scores new ones on a finished run's kept checkpoints."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from ..core.arrow import load_dataset_dict
from ..core.distributed import Hardware, init_distributed
from ..core.errors import UserError
from ..core.progress import StepProgress
from ..core.settings import with_defaults
from ..core.stage import Context, Metrics
from ..corpus.copies import has_duplicate_in
from ..inference.networks import pack
from ..modeling.heads import PretrainingModel
from ..modeling.packing import PackedBatch, mean_pool
from ..scoring.entities import IGNORE_INDEX
from ..scoring.resampling import bootstrap_sums, percentile_interval
from ..tasks import REGRESSION, TASKS
from ..tasks.tagging import Tagging
from ..tasks.task import Prediction
from ..tasks.words import WordLogits, word_logits
from ..tokenizer.encoding import TextEncoder, Tokens
from .data.mixture import shared_tokenizer
from .initial_model import from_pretrained, load_checkpoint
from .settings import LateProbeSettings, PretrainSettings

MAX_ROWS = {"train": 5000, "dev": 3000}
MAX_TAGGED_ROWS = {"train": 2000, "dev": 1500}  # every word of these is a row of the linear model
RIDGE_PER_ROW = 0.1  # the penalty, on features of unit variance


class FrozenEncoder:
    """Computes states of sequences. The ranks share the work, so every rank must call each method."""

    def __init__(self, token_states: Callable[[PackedBatch], Tensor], device: torch.device, micro_batch: int) -> None:
        self.token_states, self.device, self.micro_batch = token_states, device, micro_batch

    @classmethod
    def of(cls, model: PretrainingModel, hardware: Hardware) -> "FrozenEncoder":
        encoder = model.encoder.to(hardware.device).eval()

        def token_states(batch: PackedBatch) -> Tensor:
            with torch.no_grad(), hardware.autocast():
                return encoder(batch.with_all_outputs())

        return cls(token_states, hardware.device, hardware.micro_batch)

    def means(self, sequences: Sequence[Tokens]) -> NDArray:
        return self._gather(sequences, [1] * len(sequences), mean_pool)

    def by_token(self, sequences: Sequence[Tokens]) -> list[NDArray]:
        lengths = [len(each.ids) for each in sequences]
        return np.split(self._gather(sequences, lengths, lambda states, _: states), np.cumsum(lengths)[:-1])

    def _gather(
        self, sequences: Sequence[Tokens], sizes: list[int], pool: Callable[[Tensor, PackedBatch], Tensor]
    ) -> NDArray:
        """Return the rows of all the sequences end to end, where `pool` leaves each with its size."""
        ranks, bounds = dist.get_world_size(), np.cumsum([0, *sizes])
        by_length = np.argsort([-len(each.ids) for each in sequences], kind="stable")
        passes = math.ceil(len(sequences) / ranks / self.micro_batch)
        own, places = [], []
        for rows in map(np.ndarray.tolist, np.array_split(by_length[dist.get_rank() :: ranks], passes)):
            # ZeRO needs the same number of forward passes on every rank, so an empty one reads the first text in vain.
            batch = pack([sequences[row] for row in rows or [0]], self.device)
            own.append(pool(self.token_states(batch).float(), batch)[: None if rows else 0])
            places += [place for row in rows for place in range(bounds[row], bounds[row + 1])]
        gathered = own[0].new_zeros(bounds[-1], own[0].shape[1])
        gathered[places] = torch.cat(own)
        dist.all_reduce(gathered)
        return gathered.cpu().nan_to_num(0, 0, 0).numpy()


class LinearProbe:
    """A ridge regression from states to a dataset's labels. It has a closed form, so training hardly waits."""

    def __init__(self, folder: Path, tokenizer: PreTrainedTokenizerFast, max_length: int) -> None:
        self.name, self.version = folder.parent.name, f"{folder.parent.name}@{folder.name}"
        self.encoder, self.max_length = TextEncoder(tokenizer), max_length
        splits = load_dataset_dict(folder)
        stored = str(splits["train"].schema.field("label").type) if "label" in splits["train"].column_names else ""
        if not (kind := next((each for each in TASKS.values() if stored.startswith(each.arrow_type)), None)):
            raise UserError(f"probes: {self.name} has no labels.")
        limits = MAX_TAGGED_ROWS if kind.per_token else MAX_ROWS
        self.train, dev = (_sample_rows(splits[name], count) for name, count in limits.items())
        # A dataset that an earlier release built may have copies of a text in both splits.
        if not (unseen := np.flatnonzero(~has_duplicate_in(dev["text"], self.train["text"])).tolist()):
            raise UserError(f"probes: every dev text of {self.name} is also in train. Rebuild it with --force.")
        self.texts, self.references = ([dev[column][row] for row in unseen] for column in ("text", "label"))
        self.task = kind.task.from_references(self.train["label"] + self.references)

    def predict(self, frozen: FrozenEncoder) -> list[Prediction]:
        """Fit the linear model on train, and return its predictions on dev."""
        if isinstance(self.task, Tagging):
            return self._tag(frozen, self.task)
        task, rows, targets = self.task, len(self.train["text"]), self.task.targets(self.train["label"])
        features = frozen.means(self.encoder.sequences(self.train["text"] + self.texts, self.max_length)[0])
        columns = np.eye(len(task.labels))[targets] if targets.ndim == 1 else targets
        values = columns if task.name == REGRESSION else 2.0 * columns - 1
        logits = _ridge(features[:rows], values, task.sample_weights(targets, balanced=True))(features)
        return task.predictions(logits[rows:] - task.tune_thresholds(logits[:rows], targets))

    def _tag(self, frozen: FrozenEncoder, task: Tagging) -> list[Prediction]:
        texts, rows = self.train["text"] + self.texts, len(self.train["text"])
        words = word_logits(self.encoder.backend, texts, self.max_length, frozen.by_token)  # with states for logits
        train = [(each, gold) for each, gold in zip(words, self.train["label"], strict=False) if each.offsets]
        targets = np.concatenate([task.token_targets(gold, each.offsets) for each, gold in train])
        features, targets = (
            each[targets != IGNORE_INDEX] for each in (np.concatenate([each.logits for each, _ in train]), targets)
        )
        # Most words are in no entity. Equal weights would find few entities, and balanced ones far too many.
        predict = _ridge(features, 2 * np.eye(len(task.labels))[targets] - 1, np.bincount(targets)[targets] ** -0.5)
        return task.predictions(
            [
                WordLogits(text, offsets, predict(states) if offsets else states)
                for text, offsets, states in words[rows:]
            ]
        )

    def score(self, predictions: list[Prediction]) -> Metrics:
        return {self.task.metric: round(self.task.scorer.score(self.task.metric, predictions, self.references), 4)}

    def change(self, before: list[Prediction], after: list[Prediction]) -> Metrics:
        """Return the difference in score, with the interval of a paired bootstrap over the dev rows."""
        scorer = self.task.scorer
        statistics = scorer.statistics([before, after], self.references)
        value, samples = (
            np.diff(scorer.metric(self.task.metric, sums), axis=0)[0]
            for sums in (statistics.sums(), bootstrap_sums(statistics, np.random.default_rng(0)))
        )
        return {"value": round(float(value), 4), "interval": percentile_interval(samples, 4)}


def _ridge(features: NDArray, values: NDArray, weights: NDArray) -> Callable[[NDArray], NDArray]:
    scaler = StandardScaler().fit(features)
    model = Ridge(RIDGE_PER_ROW * weights.sum()).fit(scaler.transform(features), values, weights)
    return lambda rows: np.asarray(model.predict(scaler.transform(rows)), np.float64).reshape(len(rows), -1)


def _sample_rows(table: pa.Table, count: int) -> dict[str, list]:
    return table.take(np.sort(np.random.default_rng(0).permutation(len(table))[:count])).to_pydict()


def score_probes(probes: Sequence[LinearProbe], frozen: FrozenEncoder, start: dict[str, list[Prediction]]) -> Metrics:
    """Return each probe's score, and its change if `start` has the predictions that its version first made."""
    metrics: Metrics = {}
    for probe in probes:
        predictions = probe.predict(frozen)
        scores = {"probes": {probe.name: probe.score(predictions)}}
        if probe.version in start:
            scores["change"] = {"probes": {probe.name: probe.change(start[probe.version], predictions)}}
        metrics = with_defaults(metrics, scores)
    return metrics


def starting_predictions(
    probes: Sequence[LinearProbe], settings: PretrainSettings, hardware: Hardware
) -> dict[str, list[Prediction]]:
    """Return the predictions of `init` as the run took it, for probes that were added after the first step."""
    if not probes or not settings.init:
        return {}
    frozen = FrozenEncoder.of(from_pretrained(settings, shared_tokenizer(settings))[0], hardware)
    return {probe.version: probe.predict(frozen) for probe in probes}


def run(settings: LateProbeSettings, context: Context) -> Metrics:
    """Score the probes on a finished run's kept checkpoints, and return what they add to its metrics and its log."""
    with init_distributed(context, settings.resources) as hardware:
        tokenizer, log = shared_tokenizer(settings), []
        probes = [LinearProbe(Path(folder), tokenizer, settings.max_length) for folder in settings.probes]
        start = starting_predictions(probes, settings, hardware)
        with StepProgress(context, 0, len(settings.models)) as progress:
            for folder, counters in settings.models.items():
                frozen = FrozenEncoder.of(load_checkpoint(Path(folder), settings), hardware)
                log.append(counters | score_probes(probes, frozen, start))
                progress.update(len(log), "scoring the new probes")
    metrics = {key: log[-1][key] for key in ("probes", "change") if key in log[-1]}
    if start:
        metrics["start"] = {"probes": {probe.name: probe.score(start[probe.version]) for probe in probes}}
    return {"metrics": metrics, "log": log}
