"""What a pretraining step would do on GPUs, counted on a machine that has none.

    python benchmarks/counts.py

A forward and backward pass runs on fake CUDA tensors, which have shapes and no data. That takes every CUDA branch of
the model and gives its memory traffic. It needs a C++ compiler and torch's CPU build, and a bare `--presets` skips it.
A step runs through the real loop and DeepSpeed as one of 64 simulated ranks, which gives its collectives and the
number of times that the host waits. Nothing here is a timing.
"""

import argparse
import json
import os
import sys
import sysconfig
import tempfile
import traceback
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import torch
import torch.distributed as dist
from throughput import DATA_SHEETS, synthetic_tokens
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.cpp_extension import load_inline
from torch.utils.flop_counter import flop_registry

from tuitbert.core.distributed import Hardware
from tuitbert.core.stage import Context
from tuitbert.modeling import kernels, packing
from tuitbert.modeling.heads import PretrainingModel
from tuitbert.pretrain import objectives
from tuitbert.pretrain.data.loader import DataLoader
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.pretrain.train import Trainer
from tuitbert.pretrain.zero import engine
from tuitbert.tokenizer.serialization import load_tokenizer

CUDA, RANKS, H100_BYTES_A_SECOND = torch.device("cuda", 0), 64, 3.35e12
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
    """Each kernel reads its arguments and writes its results once; a lookup reads only what it returns."""

    LOOKUPS = ("embedding", "index", "index_select", "nll_loss_forward")
    WRITE_ONLY = ("new_zeros", "zeros_like", "ones_like", "nll_loss_backward")

    def __init__(self) -> None:
        super().__init__()
        self.bytes, self.calls, self.flops, self.waits = Counter[str](), Counter[str](), 0, 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        is_free = func.is_view or func.namespace == "prim" or "empty" in name or name == "_unsafe_view"
        if is_free or CUDA not in {tensor.fake_device for tensor in tensors_in((args, result))}:
            return result
        self.calls[name] += 1
        self.waits += any(tensor.fake_device != CUDA for tensor in tensors_in(result))
        if name in ("mm", "addmm", "bmm"):
            self.flops += flop_registry[func.overloadpacket](*args, **kwargs or {}, out_val=result)
        else:
            read = result if name in self.LOOKUPS else () if name in self.WRITE_ONLY else (args, kwargs)
            self.bytes[name] += bytes_in(read) + bytes_in(result)
        return result


def count_pass(settings: PretrainSettings, precision: Any) -> dict[str, Any]:
    """Count one forward and backward pass. An operator whose output shape depends on values raises an error here."""
    os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")  # ninja is there
    load_inline("absent_device", ABSENT_DEVICE, is_python_module=False, no_implicit_headers=True)
    loader = DataLoader.for_training(settings, load_tokenizer(settings.data), Context("counts", Path(), Path()))
    [batch], pieces = loader.micro_batches(0, 512, 0, 1, 1), len(loader.vocabulary.special)

    def without_data(array: Any, device: torch.device) -> torch.Tensor:
        return torch.empty(array.shape, dtype=getattr(torch, str(array.dtype)), device=device)

    answers = {"is_available": True, "is_bf16_supported": True, "get_device_capability": (9, 0)}
    with ExitStack() as patches:
        for name, answer in answers.items():
            patches.enter_context(patch.object(torch.cuda, name, return_value=answer))
        for module in (packing, objectives):
            patches.enter_context(patch.object(module, "to_device", without_data))
        patches.enter_context(patch.object(kernels, "_check_kernel", return_value=None))
        patches.enter_context(FakeTensorMode())
        with CUDA:
            model = PretrainingModel(settings.encoder_config(pieces, settings.max_length))
        losses = objectives.ModelWithLoss(
            model, settings, Context("counts", Path(), Path()), Hardware(CUDA, precision, 512)
        )
        inputs = losses.to_device(batch)
        with Traffic() as traffic, torch.autograd.set_multithreading_enabled(False):
            losses(inputs, inputs.counts)["loss"].backward()
        with Traffic() as control:
            inputs.counts.cpu()
    assert control.waits == 1 and all(parameter.grad is not None for parameter in model.parameters())
    products, others = traffic.flops / DATA_SHEETS["H100"], traffic.bytes.total() / H100_BYTES_A_SECOND
    return {
        "tokens": len(batch.ids),
        "flash_attention_calls": traffic.calls["_varlen_attn"],
        "waits": traffic.waits,
        "gigabytes_outside_products": round(traffic.bytes.total() / 1e9, 1),
        "largest": {name: round(size / 1e9, 1) for name, size in traffic.bytes.most_common(8)},
        "ceiling_on_an_h100": round(products / (products + others), 3),
    }


class Collectives(TorchDispatchMode):
    def __init__(self, seen: Counter[str]) -> None:
        super().__init__()
        self.seen = seen

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace == "c10d":
            # Only core/distributed.py reduces tensors that stay on the host when the model is on a GPU.
            on_host = any(frame.filename.endswith("core/distributed.py") for frame in traceback.extract_stack())
            self.seen["host_collectives" if on_host else "device_collectives"] += 1
        self.seen["waits"] += func is torch.ops.aten._local_scalar_dense.default
        return func(*args, **kwargs or {})


def count_step(settings: PretrainSettings, work: Path) -> dict[str, int]:
    """Count the fourth step, which is not logged, from its start to the start of the next."""
    seen, on_cpu = Counter[str](), Hardware(torch.device("cpu"), "fp32", 1)

    def wait(*_: object) -> None:
        seen["waits"] += 1

    os.environ["DS_ACCELERATOR"] = "cpu"
    accelerator, stream = engine._import_deepspeed(on_cpu).get_accelerator(), MagicMock(synchronize=wait)
    on_gpu = {"is_synchronized_device": lambda _: False, "synchronize": wait, "Event": MagicMock}
    on_gpu |= dict.fromkeys(("current_stream", "default_stream", "Stream"), lambda *_, **__: stream)
    configured, to_list = engine._deepspeed_config, torch.Tensor.tolist

    def as_for_a_gpu(stage: int, offloads: bool, hardware: Hardware, *rest: int) -> dict[str, Any]:
        return configured(stage, offloads, replace(hardware, device=CUDA), *rest)

    with (
        patch.multiple(type(accelerator), **on_gpu),
        patch.multiple(engine, _deepspeed_config=as_for_a_gpu, verify_partitions=MagicMock()),
        patch.multiple(torch.Tensor, record_stream=MagicMock(), tolist=lambda tensor: wait() or to_list(tensor)),
        suppress(InterruptedError),
        ExitStack() as counting,
    ):
        trainer = Trainer(settings, Context("counts", work, work, ranks=RANKS), on_cpu, work)
        step = trainer.engine.train_step

        def counted_step(*arguments: Any, **options: Any) -> engine.StepMetrics:
            if trainer.state.step == 5:
                raise InterruptedError
            if trainer.state.step == 4:
                seen.clear()
                counting.enter_context(Collectives(seen))
            return step(*arguments, **options)

        trainer.engine.train_step = counted_step
        trainer.train()
    counts = {name: seen[name] for name in ("waits", "host_collectives", "device_collectives")}
    assert trainer.engine.optimizer.updates == 4
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--presets", nargs="*", default=["bert-base", "modern-base"])
    options, found = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        common = {
            "data": str(synthetic_tokens(Path(folder), 30_000 if options.presets else 100, examples=2000)),
            "steps": 1000,
            "embeddings": "random",
            "emoji_weight": 0,  # the random tokens hold none
            "batch_size": 2 * RANKS,
        }
        dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=RANKS)
        for stage in (1, 2):
            settings = PretrainSettings(**common, model={"layers": 2, "hidden": 16}, resources={"zero_stage": stage})
            found[f"step, ZeRO {stage}"] = count_step(settings, Path(folder))
        for preset in options.presets:
            for precision in ("bf16", "fp16"):
                found[f"pass, {preset}, {precision}"] = count_pass(
                    PretrainSettings(**common, model={"preset": preset}), precision
                )
    json.dump(found, sys.stdout, indent=2)


if __name__ == "__main__":
    main()
