"""The methods that train a network: `encoder`, and those on word vectors."""

from itertools import takewhile

import torch
from torch import Tensor, nn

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
SMALL_WIDTH = 256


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
        peak_lr = settings.peak_lr(width := output_layer(model).in_features)
        if width > SMALL_WIDTH:
            objective.enough_steps //= 3  # a larger encoder learns sooner, and each of its steps is costly
    else:
        peak_lr = settings.lr or FRESH_LR
    factors = _rate_factors(network, settings, peak_lr, fresh_head=isinstance(model, TuitbertForSequenceClassification))
    tuning = Tuning(peak_lr, run.snapshot, run.folder, factors, settings.weight_averaging, run.blind, run.last_epoch)
    facts = fit(network, objective, tuning, settings, run.context, run.hardware)

    def save(bias: Floats, scale: float) -> None:
        output, start = output_layer(model), objective.start
        bias, scale = start.bias + bias / start.scale, start.scale * scale
        if bias.any():
            output.bias.data += torch.tensor(bias, dtype=torch.float32, device=network.device)
        for parameter in output.parameters():
            parameter.data *= scale
        save_classifier(model, swap(model), max_length, run.train.contexts is not None, run.folder)

    return Trained(lambda: objective.dev_logits(network), save, facts | {"texts_cut": objective.texts_cut})


def _rate_factors(network: Network, settings: ClassifySettings, peak_lr: float, fresh_head: bool) -> dict[str, float]:
    """What multiplies each parameter's rate. Also freezes what is not to be trained."""
    if settings.method != "encoder":
        return {}
    depths = _depths(network.encoder)
    top = max(depths.values())
    if settings.frozen_layers and settings.frozen_layers > top:
        raise UserError(f"frozen_layers is {settings.frozen_layers}, and the encoder has {top} distinct layers.")
    factors = {}
    for name, parameter in network.named_parameters():
        if (depth := depths.get(parameter)) is not None:
            parameter.requires_grad_(settings.frozen_layers is None or depth > settings.frozen_layers)
            factors[name] = settings.layer_decay ** (top - depth)
        elif fresh_head:
            factors[name] = max(1.0, (MIXTURE_LR if name.endswith("mixture") else FRESH_LR) / peak_lr)
    if settings.layer_mix:
        network.encoder.requires_grad_(False)
    return factors


def _depths(encoder: nn.Module) -> dict[Tensor, int]:
    """0 for the embeddings and all else below the layers, which count from 1. What lies above them is left out."""
    stacks = [module for module in encoder.modules() if isinstance(module, nn.ModuleList)]
    layers = max(stacks, key=lambda stack: sum(each.numel() for each in stack.parameters()), default=[])
    in_layers = {parameter: depth for depth, layer in enumerate(layers, 1) for parameter in layer.parameters()}
    below = takewhile(lambda parameter: parameter not in in_layers, encoder.parameters())
    tables = [module.weight for module in encoder.modules() if isinstance(module, nn.Embedding)]
    return dict.fromkeys([*below, *tables], 0) | in_layers
