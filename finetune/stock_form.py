"""Conversion of a mean-pooled BERT or RoBERTa classifier to a stock classifier that gives the same logits.

The stock class reads only the first token. One added layer puts the mean there, because attention with a zero query
is a mean. The hidden states are then no longer the encoder's, so a small file records how to restore the original.
"""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSequenceClassification

from ..core.files import write_json
from ..inference.folders import save_weights
from ..inference.formats import CONFIG, ORIGINAL_WEIGHTS
from ..inference.neural import output_layer
from ..modeling.classifiers import PooledClassifier
from ..modeling.config import EncoderConfig
from ..modeling.stock import pretraining_config, stock_name

FAMILIES = ("bert", "roberta", "xlm-roberta", "camembert")
# These constants all lie within the range of half precision.
RESIDUAL_SCALE = 2.0**-15  # shrinks the input of the added layer, so that the first token's own state hardly counts
GAIN, CONSTANT = 16.0, 2.0**15
TANH_SCALE = 2.0**-10  # keeps the pooler's input where tanh is linear
SPARE_DIMENSIONS = 3  # one stays zero, and two hold the constant with either sign
NEGLIGIBLE_EPS = 1e-12  # the stock layer norm cannot imitate a norm whose epsilon matters


def has_stock_form(config: dict[str, Any]) -> bool:
    """Return whether `save_stock_form` can convert the classifier that this config describes."""
    head = config.get("classifier") if config["model_type"] == "tuitbert" else None
    if not head or (head["method"], head["pooling"]) != ("encoder", "mean") or head["layer_mix"]:
        return False
    body = _stock_body(head)
    if body["model_type"] not in FAMILIES:
        return False
    if head.get("normalised"):
        return head.get("norm_eps") == NEGLIGIBLE_EPS
    return len(config["id2label"]) + SPARE_DIMENSIONS <= body["hidden_size"]


def _stock_body(head: dict[str, Any]) -> dict[str, Any]:
    return head["foreign"] or pretraining_config(EncoderConfig.from_dict(head["body"])).to_diff_dict()


@torch.no_grad()
def save_stock_form(ours: PooledClassifier, config: dict[str, Any], target: Path) -> None:
    """Write the stock classifier's config and weights to `target`, with the file that restores ours."""
    own_keys = ("model_type", "architectures", "auto_map", "encoder", "classifier")
    settings = _stock_body(config["classifier"]) | {key: value for key, value in config.items() if key not in own_keys}
    model = AutoModelForSequenceClassification.from_config(AutoConfig.for_model(**settings), dtype=torch.float32)
    weights, body = ours.state_dict(), ours.config.body
    names = {
        name: stock_name(name, body) if body else name.replace("encoder.stock", model.base_model_prefix, 1)
        for name in weights
        if name.startswith("encoder.")
    }
    model.load_state_dict(model.state_dict() | {theirs: weights[name] for name, theirs in names.items()})
    layer, pooler = _add_pooling_layer(model)
    fill = _pass_normalised_mean if ours.config.normalised else _pass_logits
    fill(layer, pooler, output_layer(model), ours.classifier.weight)
    output_layer(model).bias.copy_(ours.classifier.bias)
    model.config.architectures = [type(model).__name__]
    write_json(target / CONFIG, model.config.to_diff_dict())
    save_weights(stock := model.state_dict(), target)
    names = {name: theirs for name, theirs in names.items() if weights[name].equal(stock[theirs])}
    altered = {name: each.tolist() for name, each in weights.items() if name not in names}
    write_json(target / ORIGINAL_WEIGHTS, {"config": config, "names": names, "weights": altered})


def _add_pooling_layer(model: Any) -> tuple[Any, nn.Linear]:
    """Append a layer whose value projection is still zero. Return it and the zeroed pooler above it."""
    layers, pooler = model.base_model.encoder.layer, (model.base_model.pooler or model.classifier).dense
    layers.append(layer := copy.deepcopy(layers[-1]))
    model.config.num_hidden_layers += 1
    for parameter in layers[-2].output.LayerNorm.parameters():
        parameter *= RESIDUAL_SCALE
    for name, parameter in layer.named_parameters():
        parameter.fill_(name.endswith("LayerNorm.weight"))
    layer.attention.output.dense.weight.fill_diagonal_(GAIN)
    for parameter in (*pooler.parameters(), output_layer(model).weight):
        parameter.zero_()
    return layer, pooler


def _pass_normalised_mean(layer: Any, pooler: nn.Linear, output: nn.Linear, weight: Tensor) -> None:
    """Make the values the hidden states themselves, so that the layer's norms do the work of the head's norm."""
    layer.attention.self.value.weight.fill_diagonal_(1 / RESIDUAL_SCALE)
    pooler.weight.fill_diagonal_(TANH_SCALE)
    output.weight.copy_(weight * (1 + layer.output.LayerNorm.eps) ** 0.5 / TANH_SCALE)


def _pass_logits(layer: Any, pooler: nn.Linear, output: nn.Linear, weight: Tensor) -> None:
    """Make the values the classifier's logits, which must pass through two layer norms unchanged.

    A large constant in two spare dimensions fixes the variance, and a zero one shows the mean that was subtracted.
    """
    (classes, width), size = weight.shape, weight.norm().item() or 1.0
    layer.attention.self.value.weight[:classes] = weight / size / RESIDUAL_SCALE
    layer.attention.output.dense.bias[-2:] = torch.tensor([CONSTANT, -CONSTANT])
    deviation = CONSTANT * (2 / width * (1 + layer.output.LayerNorm.eps)) ** 0.5
    pooler.weight[:classes].fill_diagonal_(TANH_SCALE * deviation / GAIN)
    pooler.weight[:classes, classes] = -TANH_SCALE * deviation / GAIN
    output.weight.fill_diagonal_(size / TANH_SCALE)
