"""The memory traffic of a forward and backward pass on fake CUDA tensors, eager or compiled, for `counts.py`."""

import copy
import os
import sysconfig
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch._inductor import compile_fx, scheduler
from torch._inductor.fx_passes import joint_graph
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime.hints import DeviceProperties
from torch._inductor.virtualized import V
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves
from torch.utils.cpp_extension import load_inline

from tuitbert.core.distributed import Hardware
from tuitbert.core.stage import Context
from tuitbert.modeling import kernels, packing
from tuitbert.modeling.heads import PretrainingModel
from tuitbert.pretrain import objectives
from tuitbert.pretrain.data.loader import DataLoader
from tuitbert.pretrain.peaks import CARDS, useful_flops_per_token
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.pretrain.zero.compiling import compile_parts
from tuitbert.tokenizer.serialization import load_tokenizer

CUDA = torch.device("cuda", 0)
NO_DATA = {"joint_graph_constant_folding": False}  # folding would compute on the device
# What Inductor asks about the card when it decides how to split and fuse reductions.
H100 = SimpleNamespace(name="NVIDIA H100", gcnArchName="", type="cuda", major=9, minor=0, multi_processor_count=132)
H100.max_threads_per_multi_processor, H100.max_threads_per_block = 2048, 1024
H100.warp_size = H100.warp_size_or_default = 32
# The backward pass asks for a device's streams however fake its tensors, so something must answer.
ABSENT_DEVICE = """
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/FakeGuardImpl.h>
C10_REGISTER_GUARD_IMPL(CUDA, c10::impl::FakeGuardImpl<c10::kCUDA>);
namespace {
class Present final : public at::CUDAHooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex) const final { return true; }
  bool hasCUDA() const final { return true; }
  bool isBuilt() const final { return true; }
  void init() const final {}
};
// torch made its own hooks when it was imported, and these take their place in memory.
const bool replaced = new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Present();
}
"""


def tensors_in(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def bytes_in(tree: Any) -> int:
    return sum(min(tensor.nbytes, tensor.untyped_storage().nbytes()) for tensor in tensors_in(tree))


class Traffic(TorchDispatchMode):
    """Each kernel reads its arguments and writes its results once; a lookup reads only what it returns.

    A matrix product is taken to hide its own traffic, but not that of a matrix that it adds to.
    """

    PRODUCTS = ("mm", "addmm", "addmm_", "bmm", "mm_dtype")
    LOOKUPS = ("embedding", "index", "index_select", "nll_loss_forward")
    WRITE_ONLY = ("new_zeros", "zeros_like", "ones_like", "nll_loss_backward")

    def __init__(self) -> None:
        super().__init__()
        self.bytes, self.calls, self.flops, self.waits = Counter[str](), Counter[str](), 0, 0
        self.in_compiled_graph = False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or torch.compile would run everything eagerly under this mode

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        is_free = func.is_view or func.namespace == "prim" or "empty" in name or name == "_unsafe_view"
        if is_free or CUDA not in {tensor.fake_device for tensor in tensors_in((args, result))}:
            return result
        self.calls[name] += 1
        self.waits += any(tensor.fake_device != CUDA for tensor in tensors_in(result))
        if name in self.PRODUCTS:
            *added, left, right = tensors_in(args)
            self.flops += 2 * left.numel() * right.shape[-1]
            # Unless it is added to in place, a matrix is first copied to the result.
            self.bytes[name] += sum(bytes_in(each) * (3 if name == "addmm" and each.ndim > 1 else 1) for each in added)
        elif not self.in_compiled_graph:
            # Here a tensor that is passed by keyword is always a destination, as is the first argument of a copy.
            read = result if name in self.LOOKUPS else () if name in self.WRITE_ONLY else args[name == "copy_" :]
            self.bytes[name] += bytes_in(read) + bytes_in(result)
        return result


def scheduled_bytes(graph: GraphModule, inputs: list[Any], is_backward: bool) -> int:
    """Return what the kernels into which Inductor fuses a graph for an H100 read and write, products aside."""
    compile_fx.view_to_reshape(graph)
    mode = compile_fx.fake_tensor_prop(graph, inputs)
    compile_fx._recursive_record_original_output_strides(graph)
    with V.set_fake_mode(mode), V.set_extern_kernel_nodes([]), compile_fx.DebugContext():
        compile_fx._recursive_post_grad_passes(graph)
        lowering = GraphLowering(graph, inputs, compile_fx.shape_env_from_inputs(inputs), is_backward=is_backward)
        with V.set_graph_handler(lowering):
            lowering.run(*inputs)
            lowering.init_wrapper_code()
            lowering._update_scheduler()
            fused = [node for node in lowering.scheduler.nodes if not is_product(node)]
            return sum(node.get_read_write_buffers_sizes() for node in fused)


def is_product(node: Any) -> bool:
    return node.is_extern() and str(node.node.python_kernel_name).rpartition(".")[2] in Traffic.PRODUCTS


def counting_compiler(traffic: Traffic) -> Any:
    """Return a `torch.compile` that goes as far as Inductor's schedule of kernels, and counts those at each call."""

    def schedule(graph: GraphModule, inputs: list[Any], is_backward: bool = False, **_: Any) -> Any:
        unfused = GraphModule(graph, copy.deepcopy(graph.graph))
        with _disable_current_modes():  # the compiler has fake tensors of its own
            moved = scheduled_bytes(graph, inputs, is_backward)

        def run(arguments: list[Any]) -> Any:
            traffic.bytes["compiled"] += moved
            with patch.object(traffic, "in_compiled_graph", True):
                return unfused(*arguments)

        run._boxed_call = True
        return run

    def counting_compile(function: Any, dynamic: bool, options: dict[str, Any], real: Any = torch.compile) -> Any:
        # A graph's bytes are those of the sizes that it first met, and in one pass it meets no others.
        def backend(graph: GraphModule, examples: list[Any]) -> Any:
            return compile_fx.compile_fx(graph, examples, schedule, options | NO_DATA)

        return real(function, dynamic=dynamic, fullgraph=True, backend=backend)

    return counting_compile


@contextmanager
def fake_h100() -> Iterator[None]:
    os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")  # ninja is there
    load_inline("absent_device", ABSENT_DEVICE, is_python_module=False, no_implicit_headers=True)

    def without_data(array: Any, device: torch.device) -> torch.Tensor:
        return torch.empty(array.shape, dtype=getattr(torch, str(array.dtype)), device=device)

    answers = {"is_available": True, "is_bf16_supported": True, "get_device_capability": (9, 0)}
    answers |= {
        "get_device_properties": H100,
        "current_device": 0,
        "get_rng_state": torch.zeros(1),
        "set_rng_state": None,
    }
    answers |= dict.fromkeys(("_exchange_device", "_maybe_exchange_device"), 0)
    with ExitStack() as patches:
        for name, answer in answers.items():
            patches.enter_context(patch.object(torch.cuda, name, return_value=answer))
        for module in (packing, objectives):
            patches.enter_context(patch.object(module, "to_device", without_data))
        patches.enter_context(patch.object(kernels, "_check_kernel", return_value=None))
        patches.enter_context(patch.object(torch.accelerator, "is_available", return_value=False))
        patches.enter_context(patch.object(scheduler, "has_triton", return_value=True))
        # Its patterns are for attention, which stays outside the graphs, and for padding products that it has timed.
        patches.enter_context(patch.object(joint_graph, "lazy_init"))
        patches.enter_context(patch.object(DeviceProperties, "create", return_value=H100))
        patches.enter_context(torch.autograd.set_multithreading_enabled(False))
        patches.enter_context(FakeTensorMode())
        yield


def count_pass(settings: PretrainSettings, work: Path, precision: Any, compiled: bool) -> dict[str, Any]:
    """Count one forward and backward pass. An operator whose output shape depends on values raises an error here."""
    context, traffic = Context("counts", work, work), Traffic()
    loader = DataLoader.for_training(settings, load_tokenizer(settings.data), context)
    [batch], pieces = loader.micro_batches(0, 512, 0, 1, 1), len(loader.vocabulary.special)
    with fake_h100():
        with CUDA:
            model = PretrainingModel(settings.encoder_config(pieces, settings.max_length))
            losses = objectives.ModelWithLoss(model, settings, context, Hardware(CUDA, precision, 512))
        inputs = losses.to_device(batch)
        if compiled:
            torch._dynamo.reset()
            with patch.object(torch, "compile", counting_compiler(traffic)):
                compile_parts(losses)
            losses(inputs, inputs.counts)["loss"].backward()
            losses.zero_grad()
            traffic.bytes.clear()
        with traffic:
            losses(inputs, inputs.counts)["loss"].backward()
        with Traffic() as control:
            inputs.counts.cpu()
    assert control.waits == 1 and all(parameter.grad is not None for parameter in model.parameters())
    return {
        "tokens": len(batch.ids),
        "flash_attention_calls": traffic.calls["_varlen_attn"],
        "waits": traffic.waits,
        "teraflops": round(traffic.flops / 1e12, 2),
        "teraflops_that_the_log_assumes": round(
            useful_flops_per_token(settings, model.config) * batch.tokens / 1e12, 2
        ),
        "bytes_per_flop": round(traffic.bytes.total() / traffic.flops, 5),
        "gigabytes_outside_products": round(traffic.bytes.total() / 1e9, 1),
        "largest": {name: round(size / 1e9, 1) for name, size in traffic.bytes.most_common(8)},
        "ceiling_on_an_h100": round(CARDS["H100"].ceiling(traffic.bytes.total() / traffic.flops), 3),
    }
