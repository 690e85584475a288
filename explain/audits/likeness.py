"""How alike each layer's states are between two variants, or two models (Singh et al., 2019).

No tweet of one variant is the twin of one in another, and two models cut a text into other pieces. So what is paired is
the word: its mean state on one side with that on the other.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ...core.errors import UserError
from ...core.keyed import keyed
from ...core.stage import Metrics
from ...finetune.splits import pooled, rows_by_variant
from ...inference.embedder import Embedder
from ...inference.networks import batches_by_length, pack
from ...tokenizer.words import words_with_pieces
from .subject import Subject

MOST_TEXTS = 2000  # on each side
WORDS_PER_DIRECTION = 10  # with fewer, CCA finds agreement in noise
FEWEST_WORDS = 50

States = dict[str, NDArray]  # for each word, [depths, width]


class Likeness:
    def __init__(self, subject: Subject) -> None:
        settings, rows = subject.settings, pooled(subject.splits)
        self.models = [Embedder(Path(each)) for each in (settings.classifier, settings.compare_with) if each]
        self.seed, self.texts, by_variant = settings.seed, [text or "" for text in rows["text"]], rows_by_variant(rows)
        self.variants = {name: self._drawn(by_variant[name]) for name in subject.variants}
        if len(self.variants) < 2 and len(self.models) < 2:
            raise UserError("audits: likeness needs a dataset of two variants, or another model under compare_with.")

    def __call__(self) -> Metrics:
        found, own = {}, self.models[0]
        if len(self.variants) == 2:
            first, second = self.variants.values()
            dealt = self._drawn([*first, *second], 2 * MOST_TEXTS)
            halves = dealt[: len(first)], dealt[len(first) :]
            found["variants"] = {"names": list(self.variants)} | compared(
                *(self._states(own, each) for each in (first, second))
            )
            found["variants"]["mixed"] = compared(*(self._states(own, each) for each in halves))["by_layer"]
        if len(self.models) == 2:
            rows = self._drawn(range(len(self.texts)))
            found["models"] = compared(*(self._states(model, rows) for model in self.models))
        return found

    def _drawn(self, rows: Sequence[int], most: int = MOST_TEXTS) -> list[int]:
        return [rows[at] for at in keyed(self.seed, np.array(rows)).argsort()[:most]]

    @torch.no_grad()
    def _states(self, model: Embedder, rows: Sequence[int]) -> States:
        texts, device = [self.texts[row] for row in rows], model.model.classifier.weight.device
        sequences, _ = model.encoder.sequences(texts, model.max_length)
        sums, counts = defaultdict(float), defaultdict(int)
        for some in batches_by_length(sequences, device):
            depths = model.model.encoder.every_depth(pack([sequences[at] for at in some], device))
            by_text = torch.stack(depths, dim=1).float().cpu().split([len(sequences[at].ids) for at in some])
            for at, states in zip(some, by_text, strict=True):
                for word in words_with_pieces(texts[at], model.encoder.backend.encode(texts[at])):
                    sums[word.form] += states.numpy()[list(word.pieces)].mean(axis=0)
                    counts[word.form] += 1
        return {word: np.divide(total, counts[word]) for word, total in sums.items()}


def compared(ours: States, theirs: States) -> Metrics:
    """From the embeddings up. A model of another depth answers with its layer at the same share of the way."""
    if len(words := sorted(ours.keys() & theirs.keys())) < FEWEST_WORDS:
        raise UserError(f"audits: likeness needs {FEWEST_WORDS} words that both sides use, and there are {len(words)}.")
    first, second = (np.stack([side[word] for word in words], axis=1) for side in (ours, theirs))
    second = second[np.linspace(0, len(second) - 1, len(first)).round().astype(int)]
    return {
        "words": len(words),
        "by_layer": [weighted_cca(*pair) for pair in zip(first, second, strict=True)],
        "chance": weighted_cca(first[-1], second[-1][keyed(np.arange(len(words))).argsort()]),
    }


def weighted_cca(first: NDArray, second: NDArray) -> float:
    """The canonical correlations, out of 100, weighted by the part of `first` in each (Morcos et al., 2018)."""
    first, second = (each - each.mean(axis=0, dtype=np.float64) for each in (first, second))
    ours, theirs = _chief_directions(first), _chief_directions(second)
    turn, correlations, _ = np.linalg.svd(ours.T @ theirs, full_matrices=False)
    return round(100 * float(np.average(correlations, weights=np.abs((ours @ turn).T @ first).sum(axis=1))), 2)


def _chief_directions(states: NDArray) -> NDArray:
    directions, spreads, _ = np.linalg.svd(states, full_matrices=False)
    # A layer norm leaves one direction that holds only rounding.
    return directions[:, spreads > 1e-4 * spreads[0]][:, : len(states) // WORDS_PER_DIRECTION]
