"""Tracing a torch module into an ONNX graph, and a small notation with which int8.py rewrites that graph."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn
from xxhash import xxh3_64_hexdigest

from ... import __version__
from ...core.errors import UserError
from ...inference.exported import INPUTS

# The first operator set that has a layer norm, so that old runtimes and browsers can run the graph.
OPSET, IR_VERSION = 17, 8


class Graph:
    """An editable ONNX graph. `graph.Relu(x)` appends that operator, and returns the name of its output.

    An argument is either such a name, or numbers that become a constant.
    """

    def __init__(self, output_shapes: Mapping[str, list[str | int]]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, NDArray] = {}
        self.output_shapes = output_shapes
        self._numbers = count()

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return partial(self._node, operator)

    def _node(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = output or f"{operator}_{next(self._numbers)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        """Add a constant. It is named by its content, so that the weights of shared layers are stored once."""
        array = np.asarray(value)
        array = np.asarray(array, np.float32 if array.dtype == np.float64 else None, order="C")
        name = f"{array.dtype}_{'x'.join(map(str, array.shape))}_{xxh3_64_hexdigest(array.reshape(-1).data)}"
        self.constants[name] = array
        return name

    def to_onnx(self) -> onnx.ModelProto:
        """Return the model, without the constants that no node reads."""
        used, shapes = {name for node in _with_subgraphs(self.nodes) for name in node.input}, self.output_shapes
        graph = helper.make_graph(
            self.nodes,
            "model",
            [helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"]) for name in INPUTS],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()],
            [numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in used],
        )
        producer = {"producer_name": "tuitbert", "producer_version": __version__}
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION, **producer
        )


@torch.no_grad()
def trace(module: nn.Module) -> Graph:
    """Trace a module that maps `input_ids` and `attention_mask` to a dictionary of float tensors."""
    # The example has padding, or the trace could record a shortcut for batches that have none.
    mask = torch.ones(2, 7, dtype=torch.long).tril(5)
    example = (mask * 3, mask)
    outputs: dict[str, Tensor] = module.eval()(*example)
    try:
        # The weights stay out of torch's file, which could not hold more than 2 GB of them before they are quantized.
        # This is the TorchScript exporter, because the newer one needs the onnxscript package.
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module,
                example,
                file := io.BytesIO(),  # pyright: ignore[reportArgumentType]
                input_names=list(INPUTS),
                output_names=list(outputs),
                dynamic_axes={name: {0: "batch", 1: "length"} for name in INPUTS},
                opset_version=OPSET,
                export_params=False,
                do_constant_folding=False,
                dynamo=False,
            )
    except (IndexError, RuntimeError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(f"model: torch cannot export this architecture ({reason}).") from error
    graph = Graph({name: [*["batch", "length"][: each.ndim - 1], each.shape[-1]] for name, each in outputs.items()})
    weights = {name: each.numpy() for name, each in module.state_dict().items()}
    for node in onnx.load_from_string(file.getvalue()).graph.node:
        if node.op_type == "Constant":
            weights[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
        elif node.op_type == "Transpose" and node.input[0] in weights:  # as in every linear layer
            weights[node.output[0]] = weights[node.input[0]].transpose(node.attribute[0].ints)
        else:
            graph.nodes.append(node)
    for node in _with_subgraphs(graph.nodes):
        node.input[:] = [graph.constant(weights[name]) if name in weights else name for name in node.input]
        # The tracer may note there the paths of the source files that it ran.
        for field in ("name", "doc_string", "metadata_props"):
            node.ClearField(field)
    return graph


def _with_subgraphs(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield the nodes, and those in the branches of an `If`, which may read the outer graph's constants."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from _with_subgraphs(attribute.g.node)
