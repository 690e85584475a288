"""Dynamic int8 quantization of a graph's matrix products and embedding tables.

ONNX Runtime's own has one scale for a whole batch, padding included, so a text's answer depends on the other texts.
Here each token has its own scale, as has each column of a matrix and each row of a table. A `Gemm`, which is a head's
matmul of one vector per text, stays in fp32: it costs little, and no later pooling would average out its error.
"""

from functools import cache, partial

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from ...inference.exported import INPUTS
from .graph import Graph

MAX_VALUE, ZERO_POINT = 127, 128  # activations and tables are unsigned bytes
# Without VNNI, x86 adds each two products of bytes in 16 bits, which saturate unless 2 * 255 * |weight| < 2**15.
MAX_WEIGHT = 64
MIN_SCALE = 1e-20  # so that a row of zeros has a scale


def quantize(graph: Graph) -> None:
    nodes, graph.nodes = graph.nodes, []
    to_float = partial(graph.Cast, to=TensorProto.FLOAT)
    # ONNX Runtime fuses the rescaling into a matmul only if it has two factors, so this is a 1 that it cannot fold.
    one = to_float(graph.Min(graph.Size(INPUTS[0]), 1))

    @cache
    def quantize_tokens(states: str) -> tuple[str, str]:
        scales = graph.Add(graph.Div(graph.ReduceMax(graph.Abs(states), axes=[-1]), float(MAX_VALUE)), MIN_SCALE)
        flat = graph.Reshape(scales, [-1])
        zero_points = graph.Expand(np.uint8(ZERO_POINT), graph.Shape(flat))
        rows = graph.QuantizeLinear(graph.Flatten(states, axis=-1), flat, zero_points, axis=0)
        return graph.Reshape(rows, graph.Shape(states)), scales

    def matmul(states: str, matrix: NDArray, output: str) -> None:
        (rows, row_scales), (columns, scales) = quantize_tokens(states), _quantize_array(matrix, MAX_WEIGHT, axis=0)
        sums = to_float(graph.MatMulInteger(rows, columns.astype(np.int8), np.uint8(ZERO_POINT)))
        graph.Mul(graph.Mul(sums, graph.Mul(one, scales[0])), row_scales, output=output)

    def lookup(table: NDArray, ids: str, output: str) -> None:
        rows, scales = _quantize_array(table, MAX_VALUE, axis=1)
        found = to_float(graph.Gather((rows + ZERO_POINT).astype(np.uint8), ids))
        graph.Mul(graph.Sub(found, float(ZERO_POINT)), graph.Gather(scales, ids), output=output)

    matrices = {name: each for name, each in graph.constants.items() if each.ndim == 2 and each.dtype == np.float32}
    for node in nodes:
        match node.op_type, list(node.input):
            case "MatMul", [states, matrix] if matrix in matrices:
                matmul(states, matrices[matrix], node.output[0])
            case "Gather", [table, ids] if table in matrices and not any(each.i for each in node.attribute):
                lookup(matrices[table], ids, node.output[0])
            case _:
                graph.nodes.append(node)


def _quantize_array(matrix: NDArray, limit: int, axis: int) -> tuple[NDArray, NDArray]:
    scales = np.abs(matrix).max(axis=axis, keepdims=True) / limit + MIN_SCALE
    return np.rint(matrix / scales), scales
