"""The similarity of hidden states between two variants or two models, by layer (Singh et al., 2019).

Variants have no parallel tweets, and models tokenize differently. So projection-weighted CCA pairs words: a word's
mean hidden state on one side with its mean on the other.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ...core.errors import UserError
from ...core.stage import Metrics
from ...core.stateless_random import random_bits
from ...finetune.splits import rows_by_variant, train_and_dev_rows
from ...inference.networks import batches_by_length, pack
from ...inference.neural import Embedder
from ...tokenizer.words import align_words
from .base import AuditContext

MAX_TEXTS = 2000  # on each side
WORDS_PER_DIRECTION = 10  # with fewer, CCA finds agreement in noise
MIN_WORDS = 50

States = dict[str, NDArray]  # for each word, [depths, width]


class RepresentationSimilarity:
    def __init__(self, audit: AuditContext) -> None:
        settings, rows = audit.settings, train_and_dev_rows(audit.splits)
        self.models = [Embedder(Path(each)) for each in (settings.classifier, settings.compare_with) if each]
        self.seed, self.texts, by_variant = settings.seed, [text or "" for text in rows["text"]], rows_by_variant(rows)
        self.variants = {name: self._sample(by_variant[name]) for name in audit.variants}
        if len(self.variants) < 2 and len(self.models) < 2:
            raise UserError("audits: likeness needs a dataset of two variants, or another model under compare_with.")

    def __call__(self) -> Metrics:
        found, own = {}, self.models[0]
        if len(self.variants) == 2:
            first, second = self.variants.values()
            mixed = self._sample([*first, *second], 2 * MAX_TEXTS)
            halves = mixed[: len(first)], mixed[len(first) :]
            found["variants"] = {"names": list(self.variants)} | compare_states(
                *(self._word_states(own, each) for each in (first, second))
            )
            found["variants"]["mixed"] = compare_states(*(self._word_states(own, each) for each in halves))["by_layer"]
        if len(self.models) == 2:
            rows = self._sample(range(len(self.texts)))
            found["models"] = compare_states(*(self._word_states(model, rows) for model in self.models))
        return found

    def _sample(self, rows: Sequence[int], limit: int = MAX_TEXTS) -> list[int]:
        return [rows[at] for at in random_bits(self.seed, np.array(rows)).argsort()[:limit]]

    @torch.no_grad()
    def _word_states(self, model: Embedder, rows: Sequence[int]) -> States:
        texts, device = [self.texts[row] for row in rows], model.model.classifier.weight.device
        sequences, _ = model.encoder.sequences(texts, model.max_length)
        sums, counts = defaultdict(float), defaultdict(int)
        for batch in batches_by_length(sequences, device):
            depths = model.model.encoder.all_hidden_states(pack([sequences[at] for at in batch], device))
            by_text = torch.stack(depths, dim=1).float().cpu().split([len(sequences[at].ids) for at in batch])
            for at, states in zip(batch, by_text, strict=True):
                for word in align_words(texts[at], model.encoder.backend.encode(texts[at])):
                    sums[word.form] += states.numpy()[list(word.pieces)].mean(axis=0)
                    counts[word.form] += 1
        return {word: np.divide(total, counts[word]) for word, total in sums.items()}


def compare_states(ours: States, theirs: States) -> Metrics:
    """Compare each layer, from the embeddings up. Models of different depths are matched by relative depth."""
    if len(words := sorted(ours.keys() & theirs.keys())) < MIN_WORDS:
        raise UserError(f"audits: likeness needs {MIN_WORDS} words that both sides use, and there are {len(words)}.")
    first, second = (np.stack([side[word] for word in words], axis=1) for side in (ours, theirs))
    second = second[np.linspace(0, len(second) - 1, len(first)).round().astype(int)]
    return {
        "words": len(words),
        "by_layer": [pwcca(*pair) for pair in zip(first, second, strict=True)],
        "chance": pwcca(first[-1], second[-1][random_bits(np.arange(len(words))).argsort()]),
    }


def pwcca(first: NDArray, second: NDArray) -> float:
    """Return the projection-weighted canonical correlation, from 0 to 100 (Morcos et al., 2018)."""
    first, second = (each - each.mean(axis=0, dtype=np.float64) for each in (first, second))
    ours, theirs = _principal_directions(first), _principal_directions(second)
    rotation, correlations, _ = np.linalg.svd(ours.T @ theirs, full_matrices=False)
    return round(100 * float(np.average(correlations, weights=np.abs((ours @ rotation).T @ first).sum(axis=1))), 2)


def _principal_directions(states: NDArray) -> NDArray:
    directions, singular_values, _ = np.linalg.svd(states, full_matrices=False)
    # A layer norm leaves one direction that holds only rounding error.
    return directions[:, singular_values > 1e-4 * singular_values[0]][:, : len(states) // WORDS_PER_DIRECTION]
