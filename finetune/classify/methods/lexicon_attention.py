"""Attention supervision: a further loss draws the pooling's attention to the words of a lexicon (Bao et al., 2018)."""

import numpy as np
from torch import Tensor, nn

from ....core.errors import UserError
from ....corpus.lexicon import Lexicon
from ....modeling.packing import Inspector, Integers
from ....tokenizer.words import align_words
from ..settings import AttentionSettings
from .objectives import SequenceObjective


class LexiconObjective(SequenceObjective):
    settings: AttentionSettings

    def __post_init__(self) -> None:
        super().__post_init__()
        lexicon = Lexicon(self.settings.lexicons)
        self.lexicon_positions: list[list[int]] = []
        for text, context in self.train.pairs:
            words = align_words(text, self.encoder.backend.encode(text, context or None))
            grouped = zip(words, lexicon.groups([word.form for word in words]), strict=True)
            self.lexicon_positions.append([piece for word, groups in grouped if groups for piece in word.pieces])
        if not any(self.lexicon_positions):
            raise UserError("lexicons: none of their words occurs in train.")

    def losses(self, network: nn.Module, rows: Integers, epoch: int, inspector: Inspector | None = None) -> Tensor:
        """Add to each loss the negative log of the attention's share on lexicon words, if the text has any."""
        losses = super().losses(network, rows, epoch, inspector := Inspector())
        assert inspector.pooling is not None
        attention, positions = inspector.pooling + 1e-9, np.arange(inspector.pooling.shape[1])
        mask = attention.new_tensor(np.array([np.isin(positions, self.lexicon_positions[row]) for row in rows]))
        shares = ((attention * mask).sum(dim=1) / attention.sum(dim=1)).where(mask.any(dim=1), 1)
        return losses - self.settings.lexicon_weight * shares.log()
