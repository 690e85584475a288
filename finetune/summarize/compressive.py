"""The `compressive` method: train the salience scorer on a summary's words, its bigrams and its length."""

import numpy as np
import torch
from torch import Tensor

from ...inference.summarizers.base import SummaryOptions
from ...inference.summarizers.compressive import CompressiveSummarizer, SalienceScorer
from ...tokenizer.serialization import load_tokenizer
from ..splits import Columns
from .coverage import CoverageMethod
from .hierarchical import load_encoder
from .settings import SummarizeSettings

LENGTH_WEIGHT = 0.3


class CompressiveMethod(CoverageMethod):
    def __init__(self, settings: SummarizeSettings, splits: dict[str, Columns], device: torch.device) -> None:
        super().__init__(settings, splits, device)
        self.log_lengths = np.log([reference.unigrams.total() for reference in self.train.references])
        self.summarizer.model.mean_log_length.fill_(self.log_lengths.mean())

    @staticmethod
    def initial_summarizer(settings: SummarizeSettings) -> CompressiveSummarizer:
        options = {"block_trigrams": settings.block_trigrams, "cut_clauses": settings.cut_clauses}
        if not settings.encoder:
            return CompressiveSummarizer(SalienceScorer(), None, SummaryOptions(settings.language, **options))
        config, pretrained = load_encoder(settings)
        model, max_length = SalienceScorer(config), min(settings.max_length, config.encoder.positions)
        assert model.encoder
        model.encoder.encoder.load_state_dict(pretrained.state_dict())
        reading = SummaryOptions(settings.language, max_length=max_length, **options)
        return CompressiveSummarizer(model, load_tokenizer(settings.encoder), reading)

    def document_loss(self, row: int, outputs: tuple[Tensor, ...]) -> Tensor:
        return super().document_loss(row, outputs) + LENGTH_WEIGHT * (outputs[2] - self.log_lengths[row]) ** 2
