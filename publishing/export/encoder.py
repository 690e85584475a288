"""What modeling/ computes on packed tokens, written out for a padded batch. Values are [batch, length, width].

Tracing would take a minute, and fix the packing of the one batch that it saw.
"""

from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn

from ...core.errors import UserError
from ...modeling.attention import FARTHEST, UNREACHABLE
from ...modeling.encoder import SINUSOID_SCALE, Embeddings, Layers, sinusoids
from ...modeling.layers import Layer, ModernLayer
from ...modeling.shape import Shape
from .graph import Graph, Value


class Batch:
    """What every part needs to know of the graph's two inputs. Padding comes after the text."""

    def __init__(self, graph: Graph, separator: int | None) -> None:
        """A second text starts after the piece `separator`, for a model that tells the two apart."""
        self.graph, self.ids, self.real = graph, graph.ids, graph.mask.floats()
        self.length = graph.Shape(graph.ids, start=1)
        self.places = graph.Range(0, graph.Squeeze(self.length), 1)
        self.apart = self.places.unsqueeze(0) - self.places.unsqueeze(1)  # [queries, keys]
        self.penalty = graph.Sub(1.0, self.real) * UNREACHABLE  # to add to the score of each token
        self.segments = graph.ids * 0
        if separator is not None:
            ends = graph.Cast(graph.Equal(graph.ids, separator), to=TensorProto.INT64)
            self.segments = graph.Min(graph.CumSum(ends, 1, exclusive=1), 1)

    def at_places(self, table: Tensor) -> Value:
        return self.graph.constant(table).sliced(0, 0, self.length)

    def weighted(self, states: Value, weights: Value) -> Value:
        """From [batch, length] weights, each text's sum."""
        return self.graph.Squeeze(weights.unsqueeze(1) @ states, [1])

    def mean(self, states: Value) -> Value:
        return self.weighted(states, self.real / self.graph.ReduceSum(self.real, [1]))


def linear(layer: nn.Linear, states: Value) -> Value:
    return _product(states, layer.weight, layer.bias)


def _product(states: Value, weight: Tensor, bias: Tensor | None = None) -> Value:
    return states @ weight.T if bias is None else states @ weight.T + bias


def norm(layer: nn.Module, states: Value) -> Value:
    if not isinstance(layer, nn.LayerNorm):
        return states
    bias = [] if layer.bias is None else [layer.bias]
    return states.graph.LayerNormalization(states, layer.weight, *bias, epsilon=layer.eps)


def activated(name: str, states: Value) -> Value:
    """In the very forms that ONNX Runtime knows, and fuses."""
    graph = states.graph
    if name == "relu":
        return graph.Relu(states)
    if name == "gelu":
        return states * 0.5 * (graph.Erf(states / 2**0.5) + 1.0)
    return states * 0.5 * (graph.Tanh((states + graph.Pow(states, 3.0) * 0.044715) * (2 / np.pi) ** 0.5) + 1.0)


def waves(shape: Shape, width: int, batch: Batch) -> Value:
    return batch.at_places(sinusoids(torch.arange(shape.positions), width))


def embedded(embeddings: Embeddings, shape: Shape, batch: Batch) -> Value:
    summed = batch.graph.Gather(embeddings.words.weight, batch.ids)
    if embeddings.segments:
        summed += batch.graph.Gather(embeddings.segments.weight, batch.segments)
    if shape.position_encoding == "learned":
        summed += batch.at_places(embeddings.positions.weight)
    elif shape.position_encoding == "sinusoidal":
        summed += waves(shape, shape.embedding, batch) * SINUSOID_SCALE
    states = norm(embeddings.norm, summed)
    return linear(embeddings.widen, states) if isinstance(embeddings.widen, nn.Linear) else states


def through(layers: Layers, shape: Shape, states: Value, batch: Batch) -> list[Value]:
    """The states before the first layer, and after each."""
    unwritten = {"a memory": shape.memory, shape.attention: shape.attention != "softmax"}
    unwritten["objective two-way"] = shape.reading != "whole"
    if option := next(filter(unwritten.get, unwritten), None):
        raise UserError(f"model: an encoder with {option} cannot be exported. Make it the teacher of one without.")
    depths = [states]
    for index in layers.at_depth:
        layer: Any = layers[index]
        depths.append((_modern_layer if shape.modern else _bert_layer)(layer, shape, depths[-1], batch))
    return depths


def _bert_layer(layer: Layer, shape: Shape, states: Value, batch: Batch) -> Value:
    query, key, value = (_by_head(linear(each, states), shape) for each in (layer.query, layer.key, layer.value))
    states = norm(
        layer.attention_norm, states + linear(layer.out_proj, _attended(layer, shape, query, key, value, batch))
    )
    update = linear(layer.down_proj, activated(shape.activation, linear(layer.up_proj, states)))
    return norm(layer.output_norm, states + update)


def _modern_layer(layer: ModernLayer, shape: Shape, states: Value, batch: Batch) -> Value:
    normed = norm(layer.attention_norm, states)
    query, key, value = (_by_head(_product(normed, each), shape) for each in layer.projections.weight.chunk(3))
    query, key = (_rotated(each, shape, layer.rotary_base, batch) for each in (query, key))
    states += linear(layer.out_proj, _attended(layer, shape, query, key, value, batch))
    normed = norm(layer.output_norm, states)
    signal, gate = (_product(normed, each) for each in layer.up_proj.weight.chunk(2))
    return states + linear(layer.down_proj, activated(shape.activation, signal) * gate)


def _by_head(states: Value, shape: Shape) -> Value:
    """[batch, heads, length, head size]."""
    split = states.graph.Reshape(states, [0, 0, shape.heads, shape.attention_width // shape.heads])
    return states.graph.Transpose(split, perm=[0, 2, 1, 3])


def _rotated(vectors: Value, shape: Shape, base: float, batch: Batch) -> Value:
    graph, half = batch.graph, shape.hidden // shape.heads // 2
    angles = batch.places.floats().unsqueeze(1) / np.tile(base ** (np.arange(half) / half), 2)
    partners = graph.Concat(vectors.sliced(3, half, 2 * half), vectors.sliced(3, 0, half), axis=3)
    return vectors * graph.Cos(angles) + partners * (graph.Sin(angles) * np.repeat([-1.0, 1.0], half))


def _attended(layer: Layer | ModernLayer, shape: Shape, query: Value, key: Value, value: Value, batch: Batch) -> Value:
    graph, penalty = batch.graph, batch.penalty.unsqueeze(1, 2)
    scores = query @ graph.Transpose(key, perm=[0, 1, 3, 2])
    if layer.attend.distances is not None:
        apart = graph.Expand(graph.Clip(batch.apart, -FARTHEST, FARTHEST) + FARTHEST, graph.Shape(scores))
        scores += graph.GatherElements(_product(query, layer.attend.distances), apart, axis=3)
    if layer.attend.reach is not None:
        penalty += graph.Greater(graph.Abs(batch.apart), layer.attend.reach).floats() * UNREACHABLE
    weights = graph.Softmax(scores * (shape.attention_width // shape.heads) ** -0.5 + penalty)
    return graph.Reshape(graph.Transpose(weights @ value, perm=[0, 2, 1, 3]), [0, 0, shape.attention_width])
