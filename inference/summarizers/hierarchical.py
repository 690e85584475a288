"""The extractive summarizer that runs a hierarchical network over windows of sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedTokenizerFast

from ...core.stateless_random import randint
from ...modeling.packing import Integers, PackedBatch, offsets_within, to_device
from ...tokenizer.encoding import TextEncoder
from .base import ExtractiveSummarizer, Ranking, SummaryOptions
from .features import surface_features
from .networks import HierarchicalModel, SupervisedModel

SENTENCES_PER_BATCH = 128
WINDOWS_PER_BATCH = 32


@dataclass(frozen=True)
class Window:
    """Consecutive sentences that the model encodes together."""

    ids: list[list[int]]
    surface: np.ndarray | None = None
    vectors: Tensor | None = None  # cached while the sentence encoder is frozen


class HierarchicalSummarizer(ExtractiveSummarizer, nn.Module):
    def __init__(self, model: HierarchicalModel, tokenizer: PreTrainedTokenizerFast, options: SummaryOptions) -> None:
        super().__init__()
        self.model, self.tokenizer, self.options = model, tokenizer, options
        self.encoder = TextEncoder(tokenizer)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def rankings(self, documents: Sequence[list[str]]) -> list[Ranking]:
        scores = self.scores(list(map(self.windows, documents)))
        return [Ranking(*each, self.options) for each in zip(documents, scores, strict=True)]

    def windows(self, sentences: Sequence[str]) -> list[Window]:
        """Tokenize a document's sentences, and divide them into consecutive windows."""
        if not sentences:
            return []
        tokens, cut = self.encoder.sequences(sentences, self.options.max_length)
        ids, surface = [each.ids for each in tokens], None
        self.texts_cut += cut
        if isinstance(self.model, SupervisedModel):
            surface = surface_features(sentences, self.model.word_rarity.cpu().numpy())
        # The windows are of equal size, because a short last one would concentrate attention on its few sentences.
        spans = np.array_split(np.arange(len(ids)), -(-len(ids) // self.options.window))
        return [Window([ids[index] for index in span], None if surface is None else surface[span]) for span in spans]

    @torch.no_grad()
    def scores(self, documents: Sequence[list[Window]]) -> list[list[float]]:
        """Return the score of every sentence of each document."""
        self.eval()
        windows, flat = list(chain.from_iterable(documents)), []
        for start in range(0, len(windows), WINDOWS_PER_BATCH):
            flat += self.model.sentence_scores(*self._collate(windows[start : start + WINDOWS_PER_BATCH])).tolist()
        values = iter(flat)
        return [[next(values) for window in document for _ in window.ids] for document in documents]

    def forward(self, *groups: Sequence[Window], keys: Integers | None = None) -> Tensor:
        """Return the network's outputs for training. `keys` seed each example's dropout.

        If more groups follow the documents, they are candidate summaries, and each gets a column of match logits.
        """
        documents, *candidates = (
            self.model(*self._collate(group, None if keys is None else keys * len(groups) + number))
            for number, group in enumerate(groups)
        )
        if not candidates:
            return documents
        return torch.stack([self.model.match(documents, each) for each in candidates], dim=1)

    @torch.no_grad()
    def with_vectors(self, windows: Sequence[Window]) -> list[Window]:
        """Return the windows with their sentence vectors cached."""
        self.eval()
        cached = []
        for start in range(0, len(windows), WINDOWS_PER_BATCH):
            batch = windows[start : start + WINDOWS_PER_BATCH]
            parts = self._collate(batch)[0].cpu().split([len(window.ids) for window in batch])
            cached += [replace(window, vectors=vectors) for window, vectors in zip(batch, parts, strict=True)]
        return cached

    def _collate(self, windows: Sequence[Window], keys: Integers | None = None) -> tuple[Tensor, PackedBatch, Any]:
        """Return the sentence level's inputs: the sentence vectors, their packing, and any surface features."""
        counts = np.array([len(window.ids) for window in windows])
        keys = randint(
            2**31, np.repeat(np.zeros_like(counts) if keys is None else keys, counts), offsets_within(counts)
        )
        if cached := [window.vectors for window in windows if window.vectors is not None]:
            vectors = torch.cat(cached).to(self.device)
        else:
            vectors = encode_sentences(self.model.words, [ids for window in windows for ids in window.ids], keys)
        features = [window.surface for window in windows if window.surface is not None]
        surface = to_device(np.concatenate(features), self.device) if features else None
        return vectors, PackedBatch.build(np.zeros_like(keys), counts, self.device, dropout_keys=keys), surface


def encode_sentences(encoder: nn.Module, sentences: list[list[int]], keys: Integers) -> Tensor:
    """Return the vector of each sentence. `keys` seed each one's dropout."""
    lengths, device = np.array([len(ids) for ids in sentences]), next(encoder.parameters()).device
    order, vectors = np.argsort(-lengths, kind="stable"), []
    # Training takes them all at once, or dropout would depend on where the batch was divided.
    size = len(order) if encoder.training else SENTENCES_PER_BATCH
    for rows in np.split(order, range(size, len(order), size)):
        ids = np.fromiter(chain.from_iterable(sentences[row] for row in rows), np.int64)
        dropout_keys = randint(2**31, np.repeat(keys[rows], lengths[rows]), offsets_within(lengths[rows]))
        batch = PackedBatch.build(
            ids, lengths[rows], device, dropout_keys=dropout_keys, output_rows=np.arange(len(ids))
        )
        vectors.append(encoder(batch))
    return torch.cat(vectors).index_select(0, to_device(np.argsort(order), device))
