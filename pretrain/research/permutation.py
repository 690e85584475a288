"""The objective `permutation`: XLNet's permutation language modelling (Yang et al., 2019)."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from ...modeling.heads import PretrainingModel
from ...modeling.packing import Integers, offsets_within
from ..data.loader import TokenBatch
from ..data.masking import Vocabulary, choose_targets
from ..objectives import MicroBatch, Objective
from ..settings import PretrainSettings


class PermutationLM(Objective):
    """Puts the targets last in a random order, and predicts each from everything that precedes it.

    XLNet's query stream is one more row for each target, at the end of its sequence, with the target's position and
    no content. Every row has a rank in the permutation: 0 for a token that is no target, an even number for a target,
    and the odd number before that for its query. A row attends to those whose rank is even and not above its own.
    """

    @classmethod
    def collate(cls, batch: TokenBatch, vocabulary: Vocabulary, settings: PretrainSettings) -> TokenBatch:
        rows = choose_targets(batch.ids, batch.lengths, batch.random_keys, vocabulary, settings.masking)
        ranks = np.zeros_like(batch.ids)
        ranks[rows] = 2 * batch.dropout_keys[rows] + 2
        ends, positions = np.cumsum(batch.lengths), offsets_within(batch.lengths)
        owners = np.searchsorted(ends, rows, side="right")

        def with_queries(values: Integers, queries: Integers | int) -> Integers:
            return np.insert(values, ends[owners], queries)

        return replace(
            batch,
            ids=with_queries(batch.ids, vocabulary.mask),
            segments=with_queries(batch.segments, batch.segments[rows]),
            dropout_keys=with_queries(batch.dropout_keys, batch.dropout_keys[rows] + 1),
            positions=with_queries(positions, positions[rows]),
            lengths=batch.lengths + np.bincount(owners, minlength=len(ends)),
            prediction_rows=ends[owners] + np.arange(len(rows)),
            labels=batch.ids[rows],
            extras={"ranks": with_queries(ranks, ranks[rows] - 1)},
        )

    def encode(self, model: PretrainingModel, batch: MicroBatch) -> Tensor:
        ranks = batch.targets[self.name]["ranks"]

        def permutation_mask(queries: Tensor, keys: Tensor) -> Tensor:
            return (ranks[keys] <= ranks[queries]) & (ranks[keys] % 2 == 0)

        return model.encoder(replace(batch.packed, mask_function=permutation_mask))
