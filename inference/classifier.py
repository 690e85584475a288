"""A trained classifier: raw texts in, probabilities out."""

from collections.abc import Sequence
from pathlib import Path

import torch

from ..core.errors import UserError
from ..tokenizer.loading import TextEncoder, load_config, load_tokenizer
from .networks import load_stock_classifier, logits_of, longest_input, network_for


class Classifier:
    def __init__(self, folder: Path, device: torch.device | None = None) -> None:
        config = load_config(folder)
        if not any(name.endswith("ForSequenceClassification") for name in config.architectures or []):
            raise UserError(f"{folder} is not a classifier. Fine-tune it with a classify stage first.")
        stock, tokenizer = load_stock_classifier(folder, config), load_tokenizer(folder)
        names = {int(index): name for index, name in (config.id2label or {}).items()}
        self.labels = [names[index] for index in sorted(names)]
        self.encoder = TextEncoder(tokenizer)
        self.max_length = min(tokenizer.model_max_length, longest_input(stock))
        self.network = network_for(stock).to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.texts_cut = 0

    def scores(self, texts: Sequence[str], contexts: Sequence[str | None] | None = None) -> list[dict[str, float]]:
        """For each text, the probability of each label."""
        sequences, cut = self.encoder.sequences(texts, self.max_length)
        self.texts_cut += cut
        rows = logits_of(self.network, sequences).softmax(dim=1).tolist()
        return [dict(zip(self.labels, row, strict=True)) for row in rows]

    def predict(self, texts: Sequence[str]) -> list[str]:
        return [max(scores, key=scores.__getitem__) for scores in self.scores(texts)]
