"""Saving an encoder under a linear layer on its normalised mean state, as a stock classifier where one can be."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ....inference.classifier import Floats
from ....inference.embedder import Embedder
from ....inference.encoders import classifier_on, label_names
from ....inference.folders import load_config, save_classifier, save_tokenizer
from ....inference.networks import load_classifier_model
from ....inference.neural import output_layer
from ....tasks.task import Task
from ...stock_form import NEGLIGIBLE_EPS, has_stock_form, save_stock_form
from .training import Run


@torch.no_grad()
def save_with_head(run: Run, embedder: Embedder, weight: Floats, bias: Floats) -> None:
    """`weight` is for vectors of unit length."""
    folder, labels, reads_context = Path(run.settings.encoder or ""), run.train.labels, run.train.contexts is not None
    if load_config(folder).model_type == "modernbert":
        model = _stock_modernbert(folder, run.train.task)
    else:
        model = classifier_on(folder, labels, normalised=True, norm_eps=NEGLIGIBLE_EPS)
    model.config.update(run.train.task.config() | ({"reads_context": True} if reads_context else {}))
    output_layer(model).weight.copy_(Tensor(weight / embedder.width**0.5))
    output_layer(model).bias.copy_(Tensor(bias))
    if has_stock_form(config := json.loads(model.config.to_json_string())):
        save_stock_form(model.model, config, run.folder)
        save_tokenizer(embedder.tokenizer, embedder.max_length, run.folder)
    else:
        save_classifier(model, embedder.tokenizer, embedder.max_length, reads_context, run.folder)


def _stock_modernbert(folder: Path, task: Task) -> PreTrainedModel:
    """Its stock head takes the mean and ends in a layer norm, so only what lies between must be made to do nothing."""
    config = load_config(folder)
    config.update(label_names(task.labels) | task.config())
    model: Any = load_classifier_model(folder, config, fresh_head=True)
    model.config.update({"classifier_pooling": "mean", "classifier_activation": "linear"})
    for name, parameter in model.head.named_parameters():
        parameter.fill_(name == "norm.weight")
    model.head.dense.weight.fill_diagonal_(1)
    return model
