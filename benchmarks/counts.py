"""What a pretraining step would do on GPUs, counted on a machine that has none.

    python benchmarks/counts.py

A forward and backward pass runs on fake CUDA tensors, which have shapes and no data. That takes every CUDA branch of
the model and gives its memory traffic: of each operator, or compiled, of each kernel that Inductor schedules for an
H100. It needs a C++ compiler and torch's CPU build, and a bare `--presets` skips it. A step runs through the real loop
and DeepSpeed as one of 64 simulated ranks, which gives its collectives and the number of times that the host waits.
Nothing here is a timing.
"""

import argparse
import json
import os
import sys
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
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode

from tuitbert.core.distributed import Hardware
from tuitbert.core.stage import Context
from tuitbert.pretrain.data.synthetic import synthetic_tokens
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.pretrain.train import Trainer
from tuitbert.pretrain.zero import engine

CUDA, RANKS = torch.device("cuda", 0), 64
# A preset is counted with BERT's losses, and `recipe` with those of the bundled recipe `modern-base`.
RECIPE = {"model": {"preset": "modern-base"}, "masking": {"rate": 0.4}, "pair_objective": "none", "emoji_weight": 1}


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
    parser.add_argument("--presets", nargs="*", default=["bert-base", "modern-base", "recipe"])
    parser.add_argument("--modes", nargs="+", choices=["eager", "compiled"], default=["eager", "compiled"])
    parser.add_argument("--precision", choices=["bf16", "fp16"], default="bf16")
    options, found = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        common = {
            "data": str(synthetic_tokens(Path(folder), 30_000 if options.presets else 100, examples=2000)),
            "steps": 1000,
            "embeddings": "random",
            "emoji_weight": 0,
            "batch_size": 2 * RANKS,
        }
        dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=RANKS)
        for stage in (1, 2):
            settings = PretrainSettings(**common, model={"layers": 2, "hidden": 16}, resources={"zero_stage": stage})
            found[f"step, ZeRO {stage}"] = count_step(settings, Path(folder))
        for preset in options.presets:
            from traffic import count_pass  # it imports all of the compiler

            settings = PretrainSettings(**common | (RECIPE if preset == "recipe" else {"model": {"preset": preset}}))
            for mode in options.modes:
                found[f"pass, {preset}, {mode}"] = count_pass(
                    settings, Path(folder), options.precision, mode == "compiled"
                )
    json.dump(found, sys.stdout, indent=2)


if __name__ == "__main__":
    main()
