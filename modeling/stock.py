"""Translation to and from stock `transformers` BERT and ALBERT, the form in which weights are stored.

A shape that neither can compute keeps our own names, and is configured by a `TuitbertConfig`.
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor
from transformers import AlbertConfig, BertConfig, PreTrainedConfig

from .encoder import ACTIVATIONS
from .heads import TaskModel
from .portable import TuitbertConfig
from .shape import STOCK_KEYS, Shape

# Our module: (BERT's, ALBERT's).
_MODULES = {
    "encoder.embeddings.words": ("bert.embeddings.word_embeddings", "albert.embeddings.word_embeddings"),
    "encoder.embeddings.positions": (
        "bert.embeddings.position_embeddings",
        "albert.embeddings.position_embeddings",
    ),
    "encoder.embeddings.segments": (
        "bert.embeddings.token_type_embeddings",
        "albert.embeddings.token_type_embeddings",
    ),
    "encoder.embeddings.norm": ("bert.embeddings.LayerNorm", "albert.embeddings.LayerNorm"),
    "encoder.embeddings.widen": ("", "albert.encoder.embedding_hidden_mapping_in"),
    "pooler": ("bert.pooler.dense", "albert.pooler"),
    "pair_head": ("cls.seq_relationship", "sop_classifier.classifier"),
    "word_transform": ("cls.predictions.transform.dense", "predictions.dense"),
    "word_norm": ("cls.predictions.transform.LayerNorm", "predictions.LayerNorm"),
    "classifier": ("classifier", "classifier"),
}
_WORD_BIAS = ("cls.predictions.bias", "predictions.bias")
_LAYER = ("bert.encoder.layer.{}", "albert.encoder.albert_layer_groups.0.albert_layers.{}")
_WITHIN_LAYER = {
    "query": ("attention.self.query", "attention.query"),
    "key": ("attention.self.key", "attention.key"),
    "value": ("attention.self.value", "attention.value"),
    "mix": ("attention.output.dense", "attention.dense"),
    "attention_norm": ("attention.output.LayerNorm", "attention.LayerNorm"),
    "expand": ("intermediate.dense", "ffn"),
    "contract": ("output.dense", "ffn_output"),
    "output_norm": ("output.LayerNorm", "full_layer_layer_norm"),
}


def stock_name(name: str, shape: Shape) -> str:
    if not shape.is_stock:
        return name
    column = int(shape.architecture == "albert")
    if name == "word_bias":
        return _WORD_BIAS[column]
    match name.split("."):
        case ["encoder", "layers", depth, module, leaf]:
            return f"{_LAYER[column].format(depth)}.{_WITHIN_LAYER[module][column]}.{leaf}"
        case _:
            module, _, leaf = name.rpartition(".")
            return f"{_MODULES[module][column]}.{leaf}"


def stock_parameters(model: TaskModel) -> dict[str, Tensor]:
    """The model's own parameters under their stock names. The tied output matrix appears once."""
    return {stock_name(name, model.shape): parameter for name, parameter in model.named_parameters()}


def load_stock(model: TaskModel, weights: Mapping[str, Tensor]) -> None:
    model.load_state_dict({name: weights[stock_name(name, model.shape)] for name in model.state_dict()})


def stock_config(shape: Shape, task: str) -> PreTrainedConfig:
    """The configuration of the stock class for `task`, such as "PreTraining"."""
    if not shape.is_stock:
        return TuitbertConfig.of(shape)
    values: dict[str, Any] = {theirs: getattr(shape, ours) for ours, theirs in STOCK_KEYS.items()}
    values |= {
        "attention_probs_dropout_prob": 0.0,
        "architectures": [f"{shape.architecture.title()}For{task}"],
    }
    if shape.architecture == "albert":
        return AlbertConfig(**values, embedding_size=shape.embedding)
    return BertConfig(**values)


def shape_of(config: PreTrainedConfig) -> Shape | None:
    """The shape of a model's encoder, or None if ours does not compute what it does."""
    if isinstance(config, TuitbertConfig):
        values = config.encoder or (config.classifier or {}).get("body")
        return Shape.from_dict(values) if values else None
    if (
        config.model_type not in ("bert", "albert")
        or config.hidden_act not in ACTIVATIONS
        or getattr(config, "is_decoder", False)
        or getattr(config, "position_embedding_type", "absolute") != "absolute"
        or getattr(config, "num_hidden_groups", 1) * getattr(config, "inner_group_num", 1) != 1
    ):
        return None
    albert = config.model_type == "albert"
    return Shape(
        architecture="albert" if albert else "bert",
        embedding=config.embedding_size if albert else config.hidden_size,
        **{ours: getattr(config, theirs) for ours, theirs in STOCK_KEYS.items()},
    )
