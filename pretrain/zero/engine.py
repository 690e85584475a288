"""The model and its optimizer under DeepSpeed ZeRO, with gradient accumulation and loss scaling."""

import logging
import math
import os
import warnings
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ...core.devices import seed_generators
from ...core.distributed import Hardware
from ...core.precision import DTYPES, LossScaler
from ...core.progress import warn
from ...modeling.packing import PackedBatch
from ...modeling.stock import stock_name
from ..objectives import MicroBatch, ModelWithLoss
from ..planning import largest_micro_batch
from ..settings import PretrainSettings
from .compiling import compile_checked
from .optimizer import ShardedOptimizer
from .partitions import find_partitions, verify_partitions

MAX_BUCKET_ELEMENTS = 50_000_000


@dataclass(frozen=True)
class StepMetrics:
    """The results of one training step, which are the same on every rank."""

    logged: dict[str, float]
    tokens: int
    overflowed: bool  # whether the loss scale was too high, so that the step was skipped and the scale lowered
    stop_requested: bool  # by any rank

    @property
    def loss(self) -> float:
        return self.logged["loss"]

    @property
    def grad_norm(self) -> float:
        return self.logged["grad_norm"]


class Engine:
    """Wraps DeepSpeed's engine. Every rank must make the same calls."""

    def __init__(self, module: ModelWithLoss, settings: PretrainSettings) -> None:
        self.module, self.config, self.ranks = module, module.model.config, dist.get_world_size()
        self.hardware = hardware = module.hardware
        resources, stage = settings.resources, settings.resources.zero_stage
        if stage == 1 and self.ranks == 1:
            stage = 0  # one rank has nothing to partition, and flattening the gradients would only cost time
        self.micro_batch = hardware.micro_batch
        if hardware.memory and not resources.micro_batch:
            fitting = largest_micro_batch(settings, self.config, self.ranks, hardware.precision, hardware.memory)
            self.micro_batch = min(self.micro_batch, fitting)
        self.accumulation_steps = self.count_micro_batches(settings.batch_size)
        self.loss_scale = LossScaler.under(hardware.precision, 1, 0)
        self.parameter_count = sum(tensor.numel() for tensor in module.model.parameters())

        originals = {name: tensor.detach().clone() for name, tensor in module.stored_parameters().items()}
        module.to(hardware.device)
        trained = {name: tensor for name, tensor in module.stored_parameters().items() if tensor.requires_grad}
        self.frozen = {name: tensor for name, tensor in originals.items() if name not in trained}
        linear = {layer.weight for layer in module.modules() if isinstance(layer, nn.Linear)}
        module.model.encoder.layers.gradient_checkpointing = resources.activation_checkpointing
        self.why_eager = self._compile(settings) if settings.compiles_on(hardware.device.type) else "it is turned off"

        self.optimizer = ShardedOptimizer(trained.values(), settings.optimizer.build())
        offload = resources.offload_optimizer
        if stage == 3:
            _declare_fused_weights(module, _import_deepspeed(hardware))
        self.deepspeed, zero, *_ = _import_deepspeed(hardware).initialize(
            model=module,
            optimizer=self.optimizer,
            config=_deepspeed_config(stage, offload, hardware, self.accumulation_steps, self.parameter_count),
        )
        partitions = find_partitions(zero, stage, trained, linear)
        verify_partitions(partitions, originals, sharded=stage > 0)
        lr_factors = {stock_name("encoder.embeddings.words.weight", self.config): settings.embedding_lr_factor}
        self.optimizer.bind(partitions, stage > 0, DTYPES["fp32" if offload else hardware.precision], lr_factors)
        self.optimizer.connect_ranks()

    def _compile(self, settings: PretrainSettings) -> str | None:
        problem = compile_checked(self.module, settings, min(self.micro_batch, settings.batch_size // self.ranks))
        torch.cuda.empty_cache()  # NCCL is yet to allocate, and cannot take from torch's cache
        if problem and dist.get_rank() == 0:
            warn(f"torch.compile is not used: {problem}")
        return problem

    def count_micro_batches(self, sequences: int) -> int:
        """Return how many forward passes each rank needs for its share of this many sequences."""
        return math.ceil(math.ceil(sequences / self.ranks) / self.micro_batch)

    def train_step(self, batches: list[MicroBatch], lr: float, dropout_seed: int, stop: bool = False) -> StepMetrics:
        """Accumulate the gradients of this rank's micro-batches, and update. The host waits once, at the end.

        A signal may reach only one rank, and all must stop at the same step, so `stop` is reduced with the losses.
        """
        counts, outputs, scale = _all_reduce([batch.counts for batch in batches]), [], self.loss_scale.value
        self.optimizer.begin_step(lr, scale)
        for batch in batches:
            seed_generators(dropout_seed, self.hardware.device)
            output = self.deepspeed(batch, counts)
            # The loss is already divided by the whole step's counts, so undo DeepSpeed's averaging.
            self.deepspeed.backward(output["loss"] * (self.ranks * scale), scale_wrt_gas=False)
            self.deepspeed.step()  # it calls the optimizer only after the last micro-batch
            outputs.append(output | {"stop": torch.full_like(output["loss"], stop)})
        metrics = self._to_host(outputs, counts, grad_norm=self.optimizer.grad_norm)
        logged = {name: value for name, value in metrics.items() if name.endswith(("loss", "norm"))}
        overflowed = math.isfinite(logged["loss"]) and self.loss_scale.adapt(math.isfinite(logged["grad_norm"]))
        if scale > 1:
            logged["loss_scale"] = scale
        return StepMetrics(logged, round(metrics["tokens"]), overflowed, metrics["stop"] > 0)

    def evaluate(self, batches: list[MicroBatch]) -> dict[str, float]:
        """Return each loss term's metrics and its number of targets, over the batches of all ranks."""
        counts = _all_reduce([batch.counts for batch in batches])
        with self._eval_mode():
            return self._to_host([self.deepspeed(batch, counts) for batch in batches], counts)

    def token_states(self, batch: PackedBatch) -> Tensor:
        with self._eval_mode():
            return self.deepspeed(batch)["states"]

    @contextmanager
    def _eval_mode(self) -> Iterator[None]:
        self.deepspeed.eval()
        with torch.no_grad():
            yield
        self.deepspeed.train()

    @torch.no_grad()
    def _to_host(self, outputs: list[dict[str, Tensor]], counts: Tensor, **scalars: Tensor) -> dict[str, float]:
        """Sum the outputs over micro-batches and ranks, and copy them to the host with the rest, in one transfer."""
        totals = _all_reduce([torch.stack(list(output.values())).double() for output in outputs])
        others = [each.to(totals, non_blocking=True).view(-1) for each in (counts, *scalars.values())]
        names = [*outputs[0], "tokens", *(f"{term.name}_count" for term in self.module.terms), *scalars]
        return dict(zip(names, torch.cat([totals, *others]).tolist(), strict=True))

    def gather(self, names: Container[str], state_name: str | None = None) -> Iterator[Tensor]:
        """Yield these parameters, or one tensor of their optimizer state, one at a time and the frozen ones last.

        Every rank must iterate, and only rank 0 gets complete tensors.
        """
        for partition in self.optimizer.partitions:
            if partition.name in names:
                shard = self.optimizer.states[partition.name][state_name] if state_name else partition.weights()
                yield partition.gather(shard) if self.optimizer.sharded else shard.view(partition.shape)
        yield from (tensor for name, tensor in self.frozen.items() if name in names)

    def load_state(self, state_name: str, tensors: Mapping[str, Tensor]) -> None:
        """Load this rank's shards of one kind of optimizer state, from the whole tensor of each parameter."""
        for partition in self.optimizer.partitions:
            if (whole := tensors.get(partition.name)) is not None and whole.shape == partition.shape:
                self.optimizer.states[partition.name][state_name].copy_(partition.shard_of(whole))


def _all_reduce(tensors: list[Tensor]) -> Tensor:
    """Sum the tensors of all ranks on the device, where the host need not wait for the result."""
    dist.all_reduce(total := torch.stack(tensors).sum(dim=0))
    return total


def _declare_fused_weights(model: nn.Module, deepspeed: Any) -> None:
    """Tell ZeRO of the weights that training reads without calling their layers, or it would not wait for them."""
    for module in model.modules():
        for layer in filter(None, (getattr(module, name, None) for name in getattr(module, "fused_layers", ()))):
            for parameter in layer.parameters():
                deepspeed.zero.register_external_parameter(module, parameter)


def _deepspeed_config(
    stage: int, offload: bool, hardware: Hardware, accumulation_steps: int, parameters: int
) -> dict[str, Any]:
    on_gpu = hardware.device.type == "cuda"
    # The default buckets take gigabytes, whatever the size of the model.
    bucket = min(MAX_BUCKET_ELEMENTS, 8 * math.ceil(parameters / 8))
    zero: dict[str, Any] = {"stage": stage, "reduce_bucket_size": bucket, "allgather_bucket_size": bucket}
    # Gradients are reduced on a stream of their own while the backward pass goes on.
    zero["overlap_comm"] = on_gpu and dist.get_world_size() > 1
    if offload:
        zero["offload_optimizer"] = {"device": "cpu", "pin_memory": on_gpu}
    elif stage in (1, 2):
        zero["compute_grad_norm"] = False
    if stage in (1, 2):
        # Kernels that were compiled for aligned weights fault once ZeRO has packed those end to end.
        zero["parameter_alignment"] = True
    if stage == 3:
        zero |= {"sub_group_size": 2**62, "stage3_param_persistence_threshold": min(100_000, parameters // 100)}
    return {
        "train_micro_batch_size_per_gpu": 1,  # only DeepSpeed's own statistics use it
        "gradient_accumulation_steps": accumulation_steps,
        # Our optimizer clips, and skips bad steps, in the same way at every stage. DeepSpeed's default is to clip at 1.
        "gradient_clipping": 0.0,
        "timers": {"throughput": {"enabled": False}},  # the timer would wait for the GPU twice a step
        "zero_optimization": zero,
        "zero_allow_untested_optimizer": True,
        "zero_force_ds_cpu_optimizer": False,
    }


def _import_deepspeed(hardware: Hardware) -> Any:
    os.environ["LOCAL_RANK"] = str(hardware.device.index or 0)
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch.distributed|deepspeed")
    import deepspeed

    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    # We use none of its native ops. Without this it would probe the compiler, and on a CPU build one or fail.
    deepspeed.ops.__dict__["__compatible_ops__"] = defaultdict(bool)
    return deepspeed
