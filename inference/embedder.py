"""Sentence embeddings, as the mean of an encoder's final token states."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.errors import UserError
from ..modeling.classifiers import PooledClassifier
from ..modeling.packing import mean_pool
from ..tokenizer.conventions import load_with_conventions
from ..tokenizer.encoding import TextEncoder
from .classifier import Contexts
from .formats import TRANSFORMERS, format_of
from .networks import batches_by_length, classifier_from_encoder, max_input_length, pack
from .neural import resolve_device


class Embedder:
    def __init__(self, folder: Path, device: str | None = None, conventions: str = "auto", limit: int = 0) -> None:
        """Load the encoder of any model. `limit` truncates texts to that many tokens, in place of its own length."""
        if format_of(folder).embedder != TRANSFORMERS.embedder:
            raise UserError(f"{folder} has no single encoder. Name an encoder, or a classifier fine-tuned from one.")
        model = classifier_from_encoder(folder, labels=["", " "])  # its head is never used
        self.tokenizer = load_with_conventions(folder, conventions)
        self.model: PooledClassifier = model.model.to(resolve_device(device)).eval()
        self.encoder, self.width = TextEncoder(self.tokenizer), self.model.classifier.in_features
        self.max_length = min(limit or self.tokenizer.model_max_length, max_input_length(model))

    @torch.no_grad()
    def embed(self, texts: Sequence[str], contexts: Contexts = None) -> NDArray[np.float32]:
        sequences, _ = self.encoder.sequences(texts, self.max_length, contexts)
        weight = self.model.classifier.weight
        vectors = weight.new_empty(len(texts), self.width)
        for rows in batches_by_length(sequences, weight.device):
            batch = pack([sequences[row] for row in rows], weight.device)
            vectors[rows] = mean_pool(self.model.encoder(batch.with_all_outputs()), batch).float()
        return vectors.cpu().numpy()
