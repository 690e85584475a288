"""Conversion of weights and configurations to and from the stock `transformers` classes, in which they are stored.

A model that no stock class computes keeps our parameter names, and has a `TuitbertConfig`.
"""

from collections.abc import Mapping

from torch import Tensor, nn
from transformers import AutoConfig, PreTrainedConfig

from .config import EncoderConfig
from .families import FAMILIES, parse_encoder_config
from .portable import TuitbertConfig

# The prefix of a weight that only training needs, and that the model's own file therefore leaves out.
TRAINING_ONLY = "training."


def stock_name(name: str, config: EncoderConfig) -> str:
    """Return the name under which one of our parameters is stored."""
    if name.startswith(TRAINING_ONLY) or not config.is_stock:
        return name
    return FAMILIES[config.architecture].weight_name(name) or TRAINING_ONLY + name


def stock_parameters(model: nn.Module, config: EncoderConfig) -> dict[str, Tensor]:
    """Return the model's parameters under their stored names. The tied output matrix appears once."""
    return {stock_name(name, config): parameter for name, parameter in model.named_parameters()}


def load_stock(model: nn.Module, config: EncoderConfig, weights: Mapping[str, Tensor]) -> None:
    """Copy stored weights into the model. Only the weights that training alone needs may be missing."""
    for name, parameter in stock_parameters(model, config).items():
        if name in weights or not name.startswith(TRAINING_ONLY):
            parameter.data.copy_(weights[name])


def pretraining_config(config: EncoderConfig) -> PreTrainedConfig:
    """Return the `transformers` configuration with which a pretrained encoder is saved."""
    if not config.is_stock:
        return TuitbertConfig.of(config)
    family = FAMILIES[config.architecture]
    values = {theirs: getattr(config, ours) for ours, theirs in family.keys.items()} | family.write_extra(config)
    architectures = [f"{family.class_prefix}For{family.pretraining_task}"]
    return AutoConfig.for_model(config.architecture, **values, architectures=architectures)


def native_config(stored: PreTrainedConfig) -> EncoderConfig | None:
    """Return the configuration with which our encoder runs on a model's weights as they are, or None if it cannot."""
    try:
        config = parse_encoder_config(stored.to_dict())
    except ValueError:
        return None
    return config if stored.model_type in (config.architecture, TuitbertConfig.model_type) else None


def stock_pooling(stored: PreTrainedConfig) -> str:
    """Return the pooling of the stock sequence classifier with this configuration."""
    poolings = FAMILIES[stored.model_type].poolings.items()
    return next(name for name, keys in poolings if keys.items() <= stored.to_dict().items())
