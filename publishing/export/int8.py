"""Rewriting a graph to hold its weights, and take their products, in 8 bits.

ONNX Runtime's own dynamic quantization has one scale for a whole batch, padding included, so a text's answer depends
on its neighbours. Here each token has its own scale, as has each column of a matrix and each row of a table.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from .graph import Graph, Value

LARGEST, ZERO = 127, 128  # activations and tables are unsigned bytes
# Without VNNI, x86 adds each two products of bytes in 16 bits, which saturate unless 2 * 255 * |weight| < 2**15.
LARGEST_WEIGHT = 64
TINY = 1e-20  # so that a row of zeros has a scale


def quantize(graph: Graph) -> None:
    nodes, graph.nodes = graph.nodes, []
    # ONNX Runtime folds a product's scaling into it if that has two factors, so one is a 1 that it cannot foresee.
    one = graph.Min(graph.Size(graph.ids), 1).floats()

    @cache
    def in_bytes(states: Value) -> tuple[Value, Value]:
        scales = graph.ReduceMax(graph.Abs(states), axes=[-1]) / float(LARGEST) + TINY
        flat = graph.Reshape(scales, [-1])
        rows = graph.QuantizeLinear(
            graph.Flatten(states, axis=-1), flat, graph.Expand(np.uint8(ZERO), graph.Shape(flat)), axis=0
        )
        return graph.Reshape(rows, graph.Shape(states)), scales

    def product(states: Value, matrix: NDArray) -> Value:
        (rows, row_scales), (columns, scales) = in_bytes(states), _rounded(matrix, LARGEST_WEIGHT, axis=0)
        sums = graph.MatMulInteger(rows, columns.astype(np.int8), np.uint8(ZERO))
        return sums.floats() * (one * scales[0]) * row_scales

    def lookup(table: NDArray, ids: Value) -> Value:
        rows, scales = _rounded(table, LARGEST, axis=1)
        return (graph.Gather((rows + ZERO).astype(np.uint8), ids).floats() - float(ZERO)) * graph.Gather(scales, ids)

    matrices = {name: each for name, each in graph.constants.items() if each.ndim == 2 and each.dtype == np.float32}
    for node in nodes:
        match node.op_type, list(node.input):
            case "MatMul", [states, matrix] if matrix in matrices:
                graph.rename(product(Value(graph, states), matrices[matrix]), node.output[0])
            case "Gather", [table, ids] if table in matrices and not any(each.i for each in node.attribute):
                graph.rename(lookup(matrices[table], Value(graph, ids)), node.output[0])
            case _:
                graph.nodes.append(node)


def _rounded(matrix: NDArray, largest: int, axis: int) -> tuple[NDArray, NDArray]:
    scales = np.abs(matrix).max(axis=axis, keepdims=True) / largest + TINY
    return np.rint(matrix / scales), scales
