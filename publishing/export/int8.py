"""Dynamic int8 quantization of a graph's matrix products and embedding tables.

ONNX Runtime's own has one scale for a whole batch, padding included, so a text's answer depends on the other texts.
Here each token has its own scale, as has each column of a matrix and each row of a table. A `Gemm`, which is a head's
matmul of one vector per text, stays in fp32: it costs little, and no later pooling would average out its error.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from ...inference.exported import INPUTS
from .graph import Graph, Value

MAX_VALUE, ZERO_POINT = 127, 128  # activations and tables are unsigned bytes
# Without VNNI, x86 adds each two products of bytes in 16 bits, which saturate unless 2 * 255 * |weight| < 2**15.
MAX_WEIGHT = 64
MIN_SCALE = 1e-20  # so that a row of zeros has a scale


def quantize(graph: Graph) -> None:
    nodes, graph.nodes = graph.nodes, []
    # ONNX Runtime fuses the rescaling into a matmul only if it has two factors, so this is a 1 that it cannot fold.
    one = graph.Min(graph.Size(Value(graph, INPUTS[0])), 1).to_float()

    @cache
    def quantize_tokens(states: Value) -> tuple[Value, Value]:
        scales = graph.ReduceMax(graph.Abs(states), axes=[-1]) / float(MAX_VALUE) + MIN_SCALE
        flat = graph.Reshape(scales, [-1])
        rows = graph.QuantizeLinear(
            graph.Flatten(states, axis=-1), flat, graph.Expand(np.uint8(ZERO_POINT), graph.Shape(flat)), axis=0
        )
        return graph.Reshape(rows, graph.Shape(states)), scales

    def matmul(states: Value, matrix: NDArray) -> Value:
        (rows, row_scales), (columns, scales) = quantize_tokens(states), _quantize_array(matrix, MAX_WEIGHT, axis=0)
        sums = graph.MatMulInteger(rows, columns.astype(np.int8), np.uint8(ZERO_POINT))
        return sums.to_float() * (one * scales[0]) * row_scales

    def lookup(table: NDArray, ids: Value) -> Value:
        rows, scales = _quantize_array(table, MAX_VALUE, axis=1)
        return (graph.Gather((rows + ZERO_POINT).astype(np.uint8), ids).to_float() - float(ZERO_POINT)) * graph.Gather(
            scales, ids
        )

    matrices = {name: each for name, each in graph.constants.items() if each.ndim == 2 and each.dtype == np.float32}
    for node in nodes:
        match node.op_type, list(node.input):
            case "MatMul", [states, matrix] if matrix in matrices:
                graph.alias(matmul(Value(graph, states), matrices[matrix]), node.output[0])
            case "Gather", [table, ids] if table in matrices and not any(each.i for each in node.attribute):
                graph.alias(lookup(matrices[table], Value(graph, ids)), node.output[0])
            case _:
                graph.nodes.append(node)


def _quantize_array(matrix: NDArray, limit: int, axis: int) -> tuple[NDArray, NDArray]:
    scales = np.abs(matrix).max(axis=axis, keepdims=True) / limit + MIN_SCALE
    return np.rint(matrix / scales), scales
