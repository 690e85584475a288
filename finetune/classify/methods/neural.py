"""The methods that train a network: `encoder`, `te`, `dan` and `att-lstm`."""

import re

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ....core.errors import UserError
from ....inference.classifier import Floats
from ....inference.folders import save_classifier
from ....inference.networks import Network, longest_input
from ....inference.neural import output_layer
from ....modeling.packing import Integers
from ....modeling.portable import TuitbertForSequenceClassification
from ....tokenizer.encoding import TextEncoder
from ...loop import Tuning, fit
from ..selection import dev_score
from ..settings import ClassifySettings
from .initial_model import starting_point
from .training import Run, Trained

FRESH_LR = 1e-3  # for what has no pretraining to lose
MIXTURE_LR = 3e-2  # a softmax's logits have whole units to travel


class Classification:
    def __init__(self, run: Run, encoder: TextEncoder, max_length: int) -> None:
        self.run = run
        self.sequences, self.texts_cut = encoder.sequences(run.train.texts, max_length, run.train.contexts)
        self.dev_sequences, _ = encoder.sequences(run.dev.texts, max_length, run.dev.contexts)
        self.lengths = np.array([len(sequence.ids) for sequence in self.sequences])
        spreads = run.train.spreads
        self.targets = torch.from_numpy(run.train.targets if spreads is None else spreads.astype(np.float32))
        self.weights = run.train.weights(run.settings.class_weights)

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        logits = network([self.sequences[row] for row in rows], rows)
        return F.cross_entropy(logits.float(), self.targets[rows].to(logits.device), reduction="none")

    def dev_logits(self, network: nn.Module) -> Floats:
        assert isinstance(network, Network)
        return network.logits(self.dev_sequences).double().numpy()

    def dev_score(self, network: nn.Module) -> float:
        return dev_score(self.dev_logits(network), self.run.dev, self.run.settings.select_by)


def train_network(run: Run) -> Trained:
    settings = run.settings
    torch.manual_seed(settings.seed)
    model, tokenizer = starting_point(settings, run.train.labels)
    max_length = min(settings.max_length, longest_input(model))
    objective, network = Classification(run, TextEncoder(tokenizer), max_length), Network(model, settings.dropout)
    if settings.method == "encoder" and not settings.layer_mix:
        peak_lr = settings.peak_lr(output_layer(model).in_features)
    else:
        peak_lr = settings.lr or FRESH_LR
    factors = _rate_factors(network, settings, peak_lr, fresh_head=isinstance(model, TuitbertForSequenceClassification))
    tuning = Tuning(peak_lr, run.snapshot, run.folder, factors, settings.weight_averaging, keeps_last=run.blind)
    facts = fit(network, objective, tuning, settings, run.context, run.hardware)

    def save(bias: Floats, scale: float) -> None:
        output = output_layer(model)
        if bias.any():
            output.bias.data += torch.tensor(bias, dtype=torch.float32, device=network.device)
        for parameter in output.parameters():
            parameter.data *= scale
        save_classifier(model, tokenizer, max_length, run.train.contexts is not None, run.folder)

    return Trained(objective.dev_logits(network), save, facts | {"texts_cut": objective.texts_cut})


def _rate_factors(network: Network, settings: ClassifySettings, peak_lr: float, fresh_head: bool) -> dict[str, float]:
    """What multiplies each parameter's rate. Also freezes what is not to be trained."""
    if settings.method != "encoder":
        return {}
    depths = {name: _depth(name) for name, _ in network.named_parameters()}
    top = max(depth for depth in depths.values() if depth is not None)
    if settings.frozen_layers and settings.frozen_layers > top:
        raise UserError(f"frozen_layers is {settings.frozen_layers}, and the encoder has {top} distinct layers.")
    frozen = top if settings.layer_mix else -1 if settings.frozen_layers is None else settings.frozen_layers
    factors = {}
    for name, parameter in network.named_parameters():
        if (depth := depths[name]) is not None:
            parameter.requires_grad_(depth > frozen)
            factors[name] = settings.layer_decay ** (top - depth)
        elif fresh_head:
            factors[name] = max(1.0, (MIXTURE_LR if name.endswith("mixture") else FRESH_LR) / peak_lr)
    return factors


def _depth(name: str) -> int | None:
    """0 in the embeddings, from 1 in the layers, and None above them."""
    if layer := re.search(r"\.layers?\.(\d+)\.", name):
        return int(layer[1]) + 1
    return 0 if "embedding" in name else None
