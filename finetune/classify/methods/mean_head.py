"""Saving an encoder under a linear layer on its normalised mean state, as a stock classifier where one can be."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ....inference.classifier import Floats
from ....inference.embedder import Embedder
from ....inference.encoders import classifier_on, label_names
from ....inference.folders import load_config, save_classifier
from ....inference.networks import load_classifier_model
from ....inference.neural import output_layer
from .training import Run

GAIN = 32.0  # twice over, it leaves a token's own state a thousandth of the mean, and stays within half precision
SMALL = 2.0**-8  # where tanh is a straight line


def _by_one_more_layer(model: Any) -> tuple[nn.Linear, float]:
    """BERT and RoBERTa classify by the first token. Attention without a query puts the mean of all tokens there."""
    layers = model.base_model.encoder.layer
    layers.append(layer := copy.deepcopy(layers[-1]))
    model.config.num_hidden_layers += 1
    for name, parameter in layer.named_parameters():
        parameter.fill_(name.endswith("LayerNorm.weight"))
    for each in (layer.attention.self.value, layer.attention.output.dense):
        each.weight.fill_diagonal_(GAIN)
    pooler = (model.base_model.pooler or model.classifier).dense
    pooler.weight.zero_().fill_diagonal_(SMALL)
    pooler.bias.zero_()
    return output_layer(model), SMALL


def _by_its_own_pooling(model: Any) -> tuple[nn.Linear, float]:
    model.config.update({"classifier_pooling": "mean", "classifier_activation": "linear"})
    for name, parameter in model.head.named_parameters():
        parameter.fill_(name == "norm.weight")
    model.head.dense.weight.fill_diagonal_(1)
    return model.classifier, 1


# Each makes the output layer's input the layer norm of the mean state times a factor, and returns those two.
STOCK = {
    **dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert"), _by_one_more_layer),
    "modernbert": _by_its_own_pooling,
}


@torch.no_grad()
def save_with_head(run: Run, embedder: Embedder, weight: Floats, bias: Floats) -> None:
    """`weight` is for vectors of unit length."""
    folder, labels = Path(run.settings.encoder or ""), run.train.labels
    config = load_config(folder)
    if adapt := STOCK.get(config.model_type):
        config.update(label_names(labels) | run.train.task.config())
        model = load_classifier_model(folder, config, fresh_head=True)
        output, factor = adapt(model)
    else:
        model = classifier_on(folder, labels, normalised=True)
        model.config.update(run.train.task.config())
        output, factor = model.model.classifier, 1
    output.weight.copy_(Tensor(weight / (factor * embedder.width**0.5)))
    output.bias.copy_(Tensor(bias))
    save_classifier(model, embedder.tokenizer, embedder.max_length, run.train.contexts is not None, run.folder)
