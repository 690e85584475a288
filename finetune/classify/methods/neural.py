"""The methods that train a network: `encoder`, and those on word vectors."""

import re

import torch

from ....core.errors import UserError
from ....inference.classifier import Floats
from ....inference.folders import save_classifier
from ....inference.networks import Network, longest_input
from ....inference.neural import output_layer
from ....modeling.portable import TuitbertForSequenceClassification
from ....tokenizer.encoding import TextEncoder
from ...loop import Tuning, fit
from ..settings import ClassifySettings
from .initial_model import starting_point, swapping
from .objectives import EveryToken, LexiconGuided, WholeTexts
from .training import Run, Trained

FRESH_LR = 1e-3  # for what has no pretraining to lose
MIXTURE_LR = 3e-2  # a softmax's logits have whole units to travel


def train_network(run: Run) -> Trained:
    settings = run.settings
    torch.manual_seed(settings.seed)
    model, tokenizer = starting_point(settings, run.train.task)
    max_length = min(settings.max_length, longest_input(model))
    network = Network(model, settings.dropout)
    if run.prepare:
        run.prepare(network)
    kind = EveryToken if network.per_token else LexiconGuided if settings.lexicons else WholeTexts
    objective = kind(run, TextEncoder(tokenizer), max_length)
    swap = swapping(settings) if settings.swap_vectors else lambda _: tokenizer
    if settings.method == "encoder" and not settings.layer_mix:
        peak_lr = settings.peak_lr(output_layer(model).in_features)
    else:
        peak_lr = settings.lr or FRESH_LR
    factors = _rate_factors(network, settings, peak_lr, fresh_head=isinstance(model, TuitbertForSequenceClassification))
    tuning = Tuning(peak_lr, run.snapshot, run.folder, factors, settings.weight_averaging, keeps_last=run.blind)
    facts = fit(network, objective, tuning, settings, run.context, run.hardware)

    def save(bias: Floats, scale: float) -> None:
        output, start = output_layer(model), objective.start
        bias, scale = start.bias + bias / start.scale, start.scale * scale
        if bias.any():
            output.bias.data += torch.tensor(bias, dtype=torch.float32, device=network.device)
        for parameter in output.parameters():
            parameter.data *= scale
        save_classifier(model, swap(model), max_length, run.train.contexts is not None, run.folder)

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
