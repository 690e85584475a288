"""Ablation of attention heads and layers, and the search for the heads that each class depends on."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import NamedTuple, TypeGuard

import numpy as np
import torch
from numpy.typing import NDArray

from ..inference.classifier import Classifier
from ..inference.networks import Network
from ..inference.neural import NeuralClassifier
from ..modeling.classifiers import PooledClassifier
from ..modeling.packing import Inspector
from ..scoring.scorers import ClassCounts, confusion_matrix
from ..tokenizer.encoding import Tokens

MULTIPLY_ADD_BUDGET = 2e13  # for all the passes over the default sample
MIN_ROWS = 64
EXHAUSTIVE_HEADS = 8  # in a model with no more heads than this, every set is tried


class Head(NamedTuple):
    layer: int
    number: int

    def __str__(self) -> str:
        return f"L{self.layer}H{self.number}"


HeadSet = tuple[Head, ...]


def exposes_attention(classifier: Classifier) -> TypeGuard[NeuralClassifier]:
    """Return whether the classifier runs on our encoder, whose attention can be recorded and masked."""
    if not isinstance(classifier, NeuralClassifier) or classifier.network.encoder_config is None:
        return False
    model = classifier.network.model
    return not isinstance(model, PooledClassifier) or model.config.method in ("encoder", "te")


def head_grid(network: Network) -> tuple[int, int]:
    """Return the number of layers, and of heads in each."""
    assert network.encoder_config
    return network.encoder_config.layers, network.encoder_config.heads


def all_heads(network: Network) -> list[Head]:
    layers, heads = head_grid(network)
    return [Head(layer, number) for layer in range(layers) for number in range(heads)]


@dataclass(frozen=True)
class AblationScores:
    macro_f1: float
    loss: float
    f1: NDArray  # of each class
    # Computed from probabilities, so it tells heads apart even when no prediction changes.
    soft_f1: NDArray


class Ablation:
    """Scores a classifier on a fixed sample with some heads masked or a layer skipped. Head sets are cached."""

    def __init__(
        self,
        network: Network,
        sequences: Sequence[Tokens],
        truth: NDArray,
        labels: Sequence[str],
        on_pass: Callable[[], None] = lambda: None,
    ) -> None:
        self.network, self.sequences, self.truth, self.labels, self.on_pass = network, sequences, truth, labels, on_pass
        self.scores: dict[frozenset[Head], AblationScores] = {}
        self.intact = self.without_heads([])

    def without_heads(self, heads: Collection[Head]) -> AblationScores:
        if (key := frozenset(heads)) not in self.scores:
            head_mask = torch.ones(head_grid(self.network), device=self.network.device)
            for head in heads:
                head_mask[head] = 0
            self.scores[key] = self._evaluate(Inspector(head_mask=head_mask))
        return self.scores[key]

    def without_layer(self, layer: int) -> AblationScores:
        return self._evaluate(Inspector(skipped_layers=frozenset([layer])))

    def _evaluate(self, inspector: Inspector) -> AblationScores:
        log_probabilities = self.network.logits(self.sequences, inspector).double().log_softmax(dim=1).numpy()
        self.on_pass()
        classes = len(self.labels)
        hard = confusion_matrix(self.truth, log_probabilities.argmax(axis=1), classes)
        soft = np.eye(classes)[self.truth].T @ np.exp(log_probabilities)
        return AblationScores(
            float(ClassCounts.from_confusion_matrix(hard).macro_f1),
            -float(log_probabilities[np.arange(len(self.truth)), self.truth].mean()),
            *(ClassCounts.from_confusion_matrix(matrix).f1 for matrix in (hard, soft)),
        )


def affordable_rows(network: Network, sequences: Sequence[Tokens], passes: int) -> int:
    """Return how many rows fit the budget. It counts operations, not time, so every machine draws the same sample."""
    config = network.encoder_config
    assert config
    per_token = config.layers * config.hidden * (4 * config.attention_width + 2 * config.feed_forward)
    per_row = per_token * np.mean([len(sequence.ids) for sequence in sequences])
    return max(MIN_ROWS, int(MULTIPLY_ADD_BUDGET / (passes * per_row)))


@dataclass(frozen=True)
class HeadSearch:
    """The heads that carry one class: those most often in a set whose ablation lowers its F1 (González et al.)."""

    candidates: list[Head]
    drops: dict[HeadSet, float]  # how far the class's F1 falls without each set of candidates

    @property
    def harmful(self) -> list[HeadSet]:
        return [heads for heads, drop in self.drops.items() if drop > 0]

    @property
    def counts(self) -> dict[Head, int]:
        """How many harmful sets each candidate is in, from most to fewest. The total drop in F1 breaks ties."""
        harmful = self.harmful
        drops = {head: [self.drops[heads] for heads in harmful if head in heads] for head in self.candidates}
        ranked = sorted(drops, key=lambda head: (-len(drops[head]), -sum(drops[head])))
        return {head: len(drops[head]) for head in ranked}

    @property
    def class_heads(self) -> list[Head]:
        """The candidates that are in at least as many harmful sets as the average one."""
        counts = self.counts
        return [head for head, count in counts.items() if count and count >= fmean(counts.values())]


def max_head_sets(heads: int, budget: int) -> int:
    """Return the most sets, single heads included, that `search_heads` ablates."""
    return max(heads, 2**heads - 2) if heads <= EXHAUSTIVE_HEADS else heads + budget


def search_heads(ablation: Ablation, heads: Sequence[Head], budget: int) -> list[HeadSearch]:
    """For each class, ablate every set of its candidate heads. In a small model, all heads are candidates."""
    classes = range(len(ablation.labels))
    candidates = (
        [list(heads)] * len(classes) if len(heads) <= EXHAUSTIVE_HEADS else _screen_candidates(ablation, heads, budget)
    )

    def drop(chosen: HeadSet, index: int) -> float:
        return float(ablation.intact.f1[index] - ablation.without_heads(chosen).f1[index])

    return [
        HeadSearch(own, {chosen: drop(chosen, index) for chosen in _subsets(own) if len(chosen) < len(heads)})
        for index, own in enumerate(candidates)
    ]


def _screen_candidates(ablation: Ablation, heads: Sequence[Head], budget: int) -> list[list[Head]]:
    """Return, for each class, the heads whose ablation alone hurts it most, as many as the budget can combine."""
    alone = {head: ablation.without_heads([head]) for head in heads}
    rankings = [
        sorted(heads, key=lambda head: (alone[head].f1[index], alone[head].soft_f1[index]))
        for index in range(len(ablation.labels))
    ]

    def cost(size: int) -> int:
        return len({chosen for ranking in rankings for chosen in _subsets(ranking[:size]) if len(chosen) > 1})

    size = 1
    while size < len(heads) and cost(size + 1) <= budget:
        size += 1
    return [sorted(ranking[:size]) for ranking in rankings]


def _subsets(heads: Sequence[Head]) -> list[HeadSet]:
    return [chosen for size in range(1, len(heads) + 1) for chosen in combinations(sorted(heads), size)]
