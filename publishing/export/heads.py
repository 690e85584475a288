"""Whole models in the graph: a body that gives each token a state, and the head on it."""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import torch
from onnx import TensorProto
from torch import nn

from ...core.errors import UserError
from ...inference.neural import output_layer
from ...modeling.classifiers import ForeignEncoder, PooledClassifier
from ...modeling.encoder import Encoder
from ...modeling.foreign import ForeignClassifier, ForeignTagger
from ...modeling.heads import ClassificationModel, TaggingModel
from ...modeling.shallow.on_words import (
    WINDOWS,
    AveragedWords,
    ConvolvedWords,
    LstmWords,
    TransformerWords,
    TwoWayLstmWords,
)
from ...modeling.shallow.pooling import ATTENTIVE
from .encoder import Batch, activated, embedded, linear, norm, through, waves
from .foreign import traced
from .graph import Value


class Reading(NamedTuple):
    logits: Value
    vectors: Value  # those of `Classifier.read`


def depths_of(body: nn.Module, batch: Batch) -> list[Value]:
    """Each token's state at every depth. The last is the body's result."""
    return BODIES[type(body)](body, batch)


def reading_of(model: nn.Module, batch: Batch) -> Reading:
    return HEADS[type(model)](model, batch)


def _encoder(body: Encoder, batch: Batch) -> list[Value]:
    *lower, top = through(body.layers, body.shape, embedded(body.embeddings, body.shape, batch), batch)
    return [*lower, norm(body.norm, top)]


def _foreign_encoder(body: ForeignEncoder, batch: Batch) -> list[Value]:
    return traced(body.stock, lambda result: (*result.hidden_states[:-1], result.last_hidden_state), batch)


def _transformer_on_words(body: TransformerWords, batch: Batch) -> list[Value]:
    words = batch.graph.Gather(body.embeddings.weight, batch.ids)
    if body.shape.position_encoding == "sinusoidal":
        words += waves(body.shape, body.shape.hidden, batch)
    return through(body.layers, body.shape, words, batch)


def _averaged_words(body: AveragedWords, batch: Batch) -> list[Value]:
    states = batch.mean(batch.graph.Gather(body.embeddings.weight, batch.ids))
    for layer in body.layers:
        states = batch.graph.Relu(_dense(layer, states))
    return [states]


def _lstm_on_words(body: LstmWords, batch: Batch) -> list[Value]:
    graph, states = batch.graph, _lstm(body.embeddings, [body.level.lstm], batch)
    scores = graph.Squeeze(linear(body.level.scorer, states), [2])
    return [batch.weighted(states, graph.Softmax(scores + batch.penalty))]


def _two_way_lstm_on_words(body: TwoWayLstmWords, batch: Batch) -> list[Value]:
    return [_lstm(body.embeddings, [body.forwards, body.backwards], batch)]


def _lstm(table: nn.Embedding, directions: list[nn.LSTM], batch: Batch) -> Value:
    graph = batch.graph
    # torch keeps the gates as input, forget, cell, output, and ONNX as input, output, forget, cell.
    inputs, hidden, *biases = (
        torch.stack(each).unflatten(1, (4, -1))[:, [0, 3, 1, 2]].flatten(1, 2)
        for each in zip(*(lstm.parameters() for lstm in directions), strict=True)
    )
    words = graph.Transpose(graph.Gather(table.weight, batch.ids), perm=[1, 0, 2])
    lengths = graph.Cast(graph.ReduceSum(graph.mask, [1], keepdims=0), to=TensorProto.INT32)
    options = {"hidden_size": hidden.shape[2], "direction": "bidirectional" if directions[1:] else "forward"}
    steps = graph.LSTM(words, inputs, hidden, torch.cat(biases, dim=1), lengths, **options)
    return graph.Reshape(graph.Transpose(steps, perm=[2, 0, 1, 3]), [0, 0, -1])


def _convolved_words(body: ConvolvedWords, batch: Batch) -> list[Value]:
    graph = batch.graph
    channels = graph.Transpose(
        graph.Gather(body.embeddings.weight, batch.ids) * batch.real.unsqueeze(2), perm=[0, 2, 1]
    )
    filters = zip(body.filters, WINDOWS, strict=True)
    found = [graph.Conv(channels, each.weight, each.bias, pads=[0, size - 1]) for each, size in filters]
    return [graph.Relu(graph.Transpose(graph.Concat(*found, axis=1), perm=[0, 2, 1]))]


def _dense(layer: Any, vectors: Value) -> Value:
    """For one vector a text. A `Gemm` is left in fp32: it costs little, and no mean evens out its error."""
    return vectors.graph.Gemm(vectors, layer.weight, *[] if layer.bias is None else [layer.bias], transB=1)


def _pooled(pooling: str, states: Value, batch: Batch) -> Value:
    if pooling == "max":
        return batch.graph.ReduceMax(states + batch.penalty.unsqueeze(2), axes=[1], keepdims=0)
    return batch.mean(states) if pooling == "mean" else batch.graph.Gather(states, 0, axis=1)


def _stock_classifier(model: ClassificationModel, batch: Batch) -> Reading:
    vectors = _pooled(model.pooling, depths_of(model.encoder, batch)[-1], batch)
    if model.shape.modern:
        vectors = norm(model.word_norm, activated(model.shape.activation, _dense(model.word_transform, vectors)))
    else:
        vectors = batch.graph.Tanh(_dense(model.pooler, vectors))
    return Reading(_dense(model.classifier, vectors), vectors)


def _stock_tagger(model: TaggingModel, batch: Batch) -> Reading:
    states = depths_of(model.encoder, batch)[-1]
    if model.shape.modern:
        states = norm(model.word_norm, activated(model.shape.activation, linear(model.word_transform, states)))
    return Reading(linear(model.classifier, states), states)


def _pooled_classifier(model: PooledClassifier, batch: Batch) -> Reading:
    shape = model.shape
    if shape.pooling in ATTENTIVE or (shape.compatibility, shape.distribution) != ("dot", "softmax"):
        raise UserError(
            "model: of the poolings by attention, only `label` and that of a default att-lstm can be exported."
        )
    graph, depths = batch.graph, depths_of(model.encoder, batch)
    states = depths[-1]
    if model.shape.method in ("dan", "att-lstm"):
        return Reading(_dense(model.classifier, states), states)
    if model.shape.layer_mix:
        states = reduce(add, (each * share for each, share in zip(depths, model.mixture.softmax(0), strict=True)))
    if model.pooling == "none":
        return Reading(linear(model.classifier, states), states)
    if model.pooling != "label":
        vectors = _pooled(model.pooling, states, batch)
        return Reading(_dense(model.classifier, norm(model.norm, vectors)), vectors)
    weights = graph.Softmax(linear(model.label_queries, states) + batch.penalty.unsqueeze(2), axis=1)
    by_label = graph.Transpose(weights, perm=[0, 2, 1]) @ states
    logits = graph.ReduceSum(norm(model.norm, by_label) * model.classifier.weight, [2], keepdims=0)
    return Reading(logits + model.classifier.bias, graph.ReduceMean(by_label, axes=[1], keepdims=0))


def _foreign_classifier(model: ForeignClassifier | ForeignTagger, batch: Batch) -> Reading:
    inputs = []
    with output_layer(model).register_forward_pre_hook(lambda _, given: inputs.append(given[0])):
        return Reading(*traced(model.stock, lambda result: (result.logits, inputs[-1]), batch))


BODIES: dict[type, Callable[[Any, Batch], list[Value]]] = {
    Encoder: _encoder,
    ForeignEncoder: _foreign_encoder,
    TransformerWords: _transformer_on_words,
    TwoWayLstmWords: _two_way_lstm_on_words,
    ConvolvedWords: _convolved_words,
    # These two pool in their own way, and give one vector a text.
    AveragedWords: _averaged_words,
    LstmWords: _lstm_on_words,
}
HEADS: dict[type, Callable[[Any, Batch], Reading]] = {
    ClassificationModel: _stock_classifier,
    TaggingModel: _stock_tagger,
    PooledClassifier: _pooled_classifier,
    ForeignClassifier: _foreign_classifier,
    ForeignTagger: _foreign_classifier,
}
