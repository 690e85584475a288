"""The forward pass that is traced for an export. It takes a padded batch, so states are [batch, length, width].

Our models run on packed tokens, whose indices are computed in NumPy and would be frozen into a trace. So the steps
that mix tokens, which are attention, recurrence and pooling, are repeated here with a mask. All the rest is the
models' own code. An architecture that is not ours is traced through its `transformers` class.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.errors import UserError
from ...inference.exported import EMBEDDING, LOGITS, STATES, VECTORS
from ...inference.neural import output_layer
from ...modeling.attention import MASKED_SCORE
from ...modeling.classifiers import PooledClassifier
from ...modeling.encoder import Encoder, sinusoids
from ...modeling.foreign import ForeignClassifier, ForeignEncoder, ForeignTagger
from ...modeling.heads import ClassificationModel, TaggingModel
from ...modeling.pooling import ATTENTION_POOLINGS
from ...modeling.word_networks import (
    AttentionLstmEncoder,
    BiLstmEncoder,
    CnnEncoder,
    DanEncoder,
    WordTransformerEncoder,
)


class PaddedBatch(NamedTuple):
    """It has the fields of a packed batch that the embeddings read. Padding comes after the text."""

    ids: Tensor
    segments: Tensor
    positions: Tensor  # [length]
    mask: Tensor  # 1.0 for a token and 0.0 for padding
    penalty: Tensor  # added to each token's score, so that padding gets no weight
    dropout_keys: Any = None  # there is no dropout


class PaddedModel(nn.Module):
    """Returns the named `outputs` of a classifier, or of the encoder inside one."""

    def __init__(self, model: Any, outputs: list[str], separator: int | None) -> None:
        """For a model with segment embeddings, the second segment starts after the first token `separator`."""
        super().__init__()
        self.model, self.outputs, self.separator = model, outputs, separator

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> dict[str, Tensor]:
        segments, mask = input_ids * 0, attention_mask.float()
        if self.separator is not None:
            ends = (input_ids == self.separator).long()
            segments = (ends.cumsum(dim=1) - ends).clamp(max=1)
        batch = PaddedBatch(input_ids, segments, torch.arange(input_ids.shape[1]), mask, (1 - mask) * MASKED_SCORE)
        if STATES in self.outputs:
            states = _hidden_states(self.model.encoder, batch)[-1]
            return {STATES: states, EMBEDDING: _pool("mean", states, batch)}
        logits, vectors = HEADS[type(self.model)](self.model, batch)
        return {name: each for name, each in {LOGITS: logits, VECTORS: vectors}.items() if name in self.outputs}


def _hidden_states(backbone: nn.Module, batch: PaddedBatch) -> list[Tensor]:
    """Return the states at every depth, of which the last is the backbone's output."""
    return BACKBONES[type(backbone)](backbone, batch)


def _encoder(backbone: Encoder, batch: PaddedBatch) -> list[Tensor]:
    *lower, top = _transformer_layers(backbone, backbone.embeddings(batch, 0.0), batch)
    return [*lower, backbone.norm(top)]


def _transformer_layers(backbone: Any, states: Tensor, batch: PaddedBatch) -> list[Tensor]:
    config = backbone.config
    unsupported = {"a memory": config.memory, config.attention: config.attention != "softmax"}
    unsupported["objective two-way"] = config.reading != "whole"
    if option := next(filter(unsupported.get, unsupported), None):
        raise UserError(f"model: an encoder with {option} cannot be exported. Make it the teacher of one without.")
    depths, offsets = [states], batch.positions - batch.positions[:, None]
    for index in backbone.layers.at_depth:
        layer = backbone.layers[index]
        query, key, value = layer.project(depths[-1], layer.encode_positions(batch.positions, states), None)
        scores = layer.attend.scores(query.transpose(1, 2), key.transpose(1, 2), offsets)
        penalty = batch.penalty[:, None, None]
        if layer.attend.window is not None:
            penalty = penalty + (offsets.abs() > layer.attend.window) * MASKED_SCORE
        attended = (scores + penalty).softmax(dim=3) @ value.transpose(1, 2)
        depths.append(layer.update(depths[-1], attended.transpose(1, 2).flatten(2), None, 0.0))
    return depths


def _stock_outputs(stock: Any, batch: PaddedBatch) -> Any:
    stock.set_attn_implementation("eager")
    segments = {"token_type_ids": batch.segments} if getattr(stock.config, "type_vocab_size", 1) > 1 else {}
    return stock(input_ids=batch.ids, attention_mask=batch.mask.long(), output_hidden_states=True, **segments)


def _foreign_encoder(backbone: ForeignEncoder, batch: PaddedBatch) -> list[Tensor]:
    outputs = _stock_outputs(backbone.stock, batch)
    return [*outputs.hidden_states[:-1], outputs.last_hidden_state]


def _transformer_on_words(backbone: WordTransformerEncoder, batch: PaddedBatch) -> list[Tensor]:
    words = backbone.embeddings(batch.ids)
    if backbone.config.position_encoding == "sinusoidal":
        words = words + sinusoids(batch.positions, backbone.config.hidden)
    return _transformer_layers(backbone, words, batch)


def _bidirectional_lstm(backbone: BiLstmEncoder, batch: PaddedBatch) -> list[Tensor]:
    # A product with this matrix reverses each text and leaves its padding at the end.
    lengths = batch.mask.sum(dim=1, keepdim=True).long()
    mirror = ((lengths - 1 - batch.positions).clamp(min=0)[:, :, None] == batch.positions).float()
    words = backbone.embeddings(batch.ids)
    return [torch.cat([backbone.forwards(words)[0], mirror @ backbone.backwards(mirror @ words)[0]], dim=2)]


def _convolutions(backbone: Any, batch: PaddedBatch) -> list[Tensor]:
    channels = (backbone.embeddings(batch.ids) * batch.mask[:, :, None]).transpose(1, 2)
    features = [each(F.pad(channels, (0, each.kernel_size[0] - 1))) for each in backbone.filters]
    return [torch.cat(features, dim=1).transpose(1, 2).relu()]


def _weighted_sum(states: Tensor, weights: Tensor) -> Tensor:
    return (weights[:, None] @ states)[:, 0]


def _pool(pooling: str, states: Tensor, batch: PaddedBatch) -> Tensor:
    if pooling == "max":
        return (states + batch.penalty[:, :, None]).amax(dim=1)
    if pooling == "mean":
        return _weighted_sum(states, batch.mask / batch.mask.sum(dim=1, keepdim=True))
    return states[:, 0]


def _stock_classifier(model: ClassificationModel, batch: PaddedBatch) -> tuple[Tensor, Tensor]:
    vectors = _pool(model.pooling, _hidden_states(model.encoder, batch)[-1], batch)
    if not model.config.modern:
        vectors = model.pooler(vectors).tanh()
    else:
        # With a bias the product is traced as a Gemm, which int8.py leaves in fp32 like the rest of the head.
        dense = F.linear(vectors, model.word_transform.weight, torch.zeros(model.config.embedding))
        vectors = model.word_norm(model.word_activation(dense))
    return model.classifier(vectors), vectors


def _stock_tagger(model: TaggingModel, batch: PaddedBatch) -> tuple[Tensor, Tensor]:
    states = _hidden_states(model.encoder, batch)[-1]
    states = model.prediction_head(states) if model.config.modern else states
    return model.classifier(states), states


def _pooled_classifier(model: PooledClassifier, batch: PaddedBatch) -> tuple[Tensor, Tensor]:
    config, backbone = model.config, model.encoder
    if config.pooling in ATTENTION_POOLINGS or (config.compatibility, config.distribution) != ("dot", "softmax"):
        raise UserError(
            "model: of the poolings by attention, only `label` and that of a default att-lstm can be exported."
        )
    *_, states = depths = _hidden_states(backbone, batch)
    if config.layer_mix:
        states = torch.stack(depths, dim=3) @ model.mixture.softmax(dim=0)
    if model.pooling == "none":
        return model.classifier(states), states
    if model.pooling == "label":
        by_label = (model.label_queries(states) + batch.penalty[:, :, None]).softmax(dim=1).transpose(1, 2) @ states
        return (model.norm(by_label) * model.classifier.weight).sum(dim=2) + model.classifier.bias, by_label.mean(dim=1)
    if isinstance(backbone, AttentionLstmEncoder):
        vectors = _weighted_sum(states, (backbone.level.scorer(states)[:, :, 0] + batch.penalty).softmax(dim=1))
    else:
        vectors = _pool(model.pooling, states, batch)
    if isinstance(backbone, DanEncoder):
        vectors = backbone.after_pooling(vectors, batch.dropout_keys)
    return model.classifier(model.norm(vectors)), vectors


def _foreign_classifier(model: ForeignClassifier | ForeignTagger, batch: PaddedBatch) -> tuple[Tensor, Tensor]:
    vectors = []
    with output_layer(model).register_forward_pre_hook(lambda _, inputs: vectors.append(inputs[0])):
        return _stock_outputs(model.stock, batch).logits, vectors[-1]


BACKBONES: dict[type, Callable[[Any, PaddedBatch], list[Tensor]]] = {
    Encoder: _encoder,
    ForeignEncoder: _foreign_encoder,
    WordTransformerEncoder: _transformer_on_words,
    DanEncoder: lambda backbone, batch: [backbone.embeddings(batch.ids)],
    AttentionLstmEncoder: lambda backbone, batch: [backbone.level.lstm(backbone.embeddings(batch.ids))[0]],
    BiLstmEncoder: _bidirectional_lstm,
    CnnEncoder: _convolutions,
}
# Each returns the logits, and the vectors that they were computed from.
HEADS: dict[type, Callable[[Any, PaddedBatch], tuple[Tensor, Tensor]]] = {
    ClassificationModel: _stock_classifier,
    TaggingModel: _stock_tagger,
    PooledClassifier: _pooled_classifier,
    ForeignClassifier: _foreign_classifier,
    ForeignTagger: _foreign_classifier,
}
