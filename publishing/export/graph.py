"""An ONNX graph that is written as arithmetic."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor
from xxhash import xxh3_64_hexdigest

from ... import __version__
from ...inference.exported import INPUTS

# Only standard operators, of the first set that has a layer norm, so that old runtimes and browsers can run them.
OPSET, IR_VERSION = 17, 8
Dimensions = Sequence[str | int]


@dataclass(frozen=True)
class Value:
    graph: "Graph"
    name: str

    def __add__(self, other: Any) -> "Value":
        return self.graph.Add(self, other)

    def __sub__(self, other: Any) -> "Value":
        return self.graph.Sub(self, other)

    def __mul__(self, other: Any) -> "Value":
        return self.graph.Mul(self, other)

    def __truediv__(self, other: Any) -> "Value":
        return self.graph.Div(self, other)

    def __matmul__(self, other: Any) -> "Value":
        return self.graph.MatMul(self, other)

    def floats(self) -> "Value":
        return self.graph.Cast(self, to=TensorProto.FLOAT)

    def unsqueeze(self, *axes: int) -> "Value":
        return self.graph.Unsqueeze(self, axes)

    def sliced(self, axis: int, start: int, end: "int | Value") -> "Value":
        return self.graph.Slice(self, [start], end if isinstance(end, Value) else [end], [axis])


class Graph:
    """`graph.Relu(x)` adds that operator. An input that is no `Value` becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, NDArray] = {}
        self.outputs: dict[str, Dimensions] = {}
        self.ids, self.mask = (Value(self, name) for name in INPUTS)
        self._numbers = count()

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        return partial(self._node, operator)

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        names = [(each if isinstance(each, Value) else self.constant(each)).name for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"{operator}_{next(self._numbers)}"], **attributes))
        return Value(self, self.nodes[-1].output[0])

    def constant(self, value: Any) -> Value:
        """Named by its content, so that a layer which serves several depths is stored once."""
        array = np.asarray(value.detach() if isinstance(value, Tensor) else value)
        array = np.asarray(array, np.float32 if array.dtype == np.float64 else None, order="C")
        name = f"{array.dtype}_{'x'.join(map(str, array.shape))}_{xxh3_64_hexdigest(array.reshape(-1).data)}"
        self.constants[name] = array
        return Value(self, name)

    def rename(self, value: Value, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))

    def output(self, name: str, value: Value, *dimensions: str | int) -> None:
        self.rename(value, name)
        self.outputs[name] = dimensions

    def absorb(self, other: onnx.ModelProto, inputs: Mapping[str, Value]) -> list[Value]:
        """Another model's graph as a part of this one. Returns its outputs."""
        graph = onnx.compose.add_prefix_graph(other.graph, "stock/", inplace=True)
        names = {f"stock/{name}": value.name for name, value in inputs.items()}
        names |= {each.name: self.constant(numpy_helper.to_array(each)).name for each in graph.initializer}
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            # A tracer may note there the source files that it ran.
            node.ClearField("doc_string")
            node.ClearField("metadata_props")
            self.nodes.append(node)
        return [Value(self, each.name) for each in graph.output]

    def model(self) -> onnx.ModelProto:
        """Without what no output needs."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "model",
            [helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"]) for name in INPUTS],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in self.outputs.items()],
            [numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in needed],
        )
        producer = {"producer_name": "tuitbert", "producer_version": __version__}
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION, **producer
        )
