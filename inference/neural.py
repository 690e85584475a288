"""A classifier that is a `transformers` folder."""

from collections.abc import Sequence
from pathlib import Path

import torch

from ..tokenizer.encoding import TextEncoder, Tokens
from ..tokenizer.loading import load_tokenizer
from .classifier import Classifier, Contexts, Floats
from .folders import load_config
from .networks import Network, load_classifier_model, longest_input


def chosen_device(device: str | None) -> torch.device:
    return torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))


class NeuralClassifier(Classifier):
    def __init__(self, folder: Path, device: str | None = None) -> None:
        config = load_config(folder)
        model, self.tokenizer = load_classifier_model(folder, config), load_tokenizer(folder)
        names = {int(index): name for index, name in (config.id2label or {}).items()}
        self.labels = [names[index] for index in sorted(names)]
        self.reads_context = getattr(config, "reads_context", False)
        self.encoder = TextEncoder(self.tokenizer)
        self.max_length = min(self.tokenizer.model_max_length, longest_input(model))
        self.network = Network(model).to(chosen_device(device)).eval()

    def tokens(self, texts: Sequence[str], contexts: Contexts = None) -> list[Tokens]:
        sequences, cut = self.encoder.sequences(texts, self.max_length, contexts if self.reads_context else None)
        self.texts_cut += cut
        return sequences

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        return self.network.logits(self.tokens(texts, contexts)).double().numpy()
