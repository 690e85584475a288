"""The method `encoder`, which fine-tunes a pretrained encoder, with layer freezing and layer-wise learning rates."""

from itertools import takewhile
from pathlib import Path

from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerFast

from ....core.errors import UserError
from ....core.migrations import has_one_rate_for_all_tasks
from ....inference.folders import has_unmarked_pooling_layer, load_config
from ....inference.networks import classifier_from_encoder, label_maps, load_classifier_model, without_attention_dropout
from ....inference.neural import output_layer
from ....modeling.families import FAMILIES
from ....modeling.portable import TuitbertConfig, TuitbertForSequenceClassification
from ....modeling.stock import native_config, stock_pooling
from ....tasks import SINGLE_LABEL, TASKS
from ....tasks.task import Task
from ....tokenizer.conventions import load_with_conventions
from ..settings import EncoderSettings
from .network import FROM_SCRATCH_LR, NetworkEstimator

LAYER_MIX_LR = 3e-2  # the mixture's weights are the logits of a softmax, which have whole units to travel
SMALL_HIDDEN_SIZE = 256


class EncoderEstimator(NetworkEstimator[EncoderSettings]):
    def initial_model(self, task: Task) -> tuple[PreTrainedModel, PreTrainedTokenizerFast]:
        """Return a stock classifier where the settings allow one, and otherwise a model with one of our heads."""
        settings, folder = self.settings, Path(self.settings.encoder or "")
        tokenizer, config = load_with_conventions(folder, settings.conventions), load_config(folder)
        family = FAMILIES.get(config.model_type) if native_config(config) else None
        per_token = TASKS[task.name].per_token
        pooling = settings.pooling or (stock_pooling(config) if family else "first")
        stock_poolings = family.poolings if family else {"first": {}}
        has_own_head = isinstance(config, TuitbertConfig) or has_unmarked_pooling_layer(folder)
        if pooling not in stock_poolings or settings.layer_mix or has_own_head:
            options = {"pooling": "none" if per_token else pooling, "layer_mix": settings.layer_mix}
            return classifier_from_encoder(folder, task.labels, **options, **self.head_options), tokenizer
        config.update(stock_poolings[pooling])
        config.update(label_maps(task.labels) | task.config())
        model = load_classifier_model(folder, without_attention_dropout(config), fresh_head=True, per_token=per_token)
        if task.name != SINGLE_LABEL:  # a head that happens to fit would hold another model's scale, thresholds or tags
            nn.init.normal_(output_layer(model).weight, std=0.02)
            nn.init.zeros_(output_layer(model).bias)
        return model, tokenizer

    def configure_training(self) -> tuple[float, dict[str, float]]:
        settings, hidden_size = self.settings, output_layer(self.model).in_features
        peak_lr = (settings.lr or FROM_SCRATCH_LR) if settings.layer_mix else settings.peak_lr(hidden_size)
        if hidden_size > SMALL_HIDDEN_SIZE and not settings.layer_mix:
            self.objective.min_steps //= 3  # a larger encoder learns sooner, and each of its steps is costly
        elif not settings.lr and not has_one_rate_for_all_tasks(self.trainer.context.begun_with):
            # A small encoder has more left to learn, and a tagger most of all.
            peak_lr = min(FROM_SCRATCH_LR, peak_lr * (4 if self.network.per_token else 2))

        depths, factors = _layer_depths(self.network.encoder), {}
        top = max(depths.values())
        if settings.frozen_layers and settings.frozen_layers > top:
            raise UserError(f"frozen_layers is {settings.frozen_layers}, and the encoder has {top} distinct layers.")
        for name, parameter in self.network.named_parameters():
            if (depth := depths.get(parameter)) is not None:
                parameter.requires_grad_(settings.frozen_layers is None or depth > settings.frozen_layers)
                factors[name] = settings.layer_decay ** (top - depth)
            elif isinstance(self.model, TuitbertForSequenceClassification):  # our heads start from scratch
                factors[name] = max(1.0, (LAYER_MIX_LR if name.endswith("mixture") else FROM_SCRATCH_LR) / peak_lr)
        if settings.layer_mix:
            self.network.encoder.requires_grad_(False)
        return peak_lr, factors


def _layer_depths(encoder: nn.Module) -> dict[Tensor, int]:
    """Return each parameter's layer, counted from 1, or 0 if it lies below the layers. Those above are left out."""
    stacks = [module for module in encoder.modules() if isinstance(module, nn.ModuleList)]
    layers = max(stacks, key=lambda stack: sum(each.numel() for each in stack.parameters()), default=[])
    in_layers = {parameter: depth for depth, layer in enumerate(layers, 1) for parameter in layer.parameters()}
    below = takewhile(lambda parameter: parameter not in in_layers, encoder.parameters())
    embeddings = [module.weight for module in encoder.modules() if isinstance(module, nn.Embedding)]
    return dict.fromkeys([*below, *embeddings], 0) | in_layers
