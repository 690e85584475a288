"""The fine-tuning loop, on accelerate. Its result depends neither on the number of processes nor on the micro-batch."""

import json
import math
from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.optimizer import AcceleratedOptimizer
from accelerate.state import AcceleratorState
from torch import Tensor, nn

from ..core.devices import seed_generators
from ..core.distributed import Hardware, all_reduce_sum, barrier, broadcast
from ..core.errors import Failure, Stopped
from ..core.precision import MIN_SCALE
from ..core.progress import StepProgress, say
from ..core.stage import Context, Metrics
from ..core.stateless_random import permute, randint
from ..core.tracking import TrackedRun
from ..inference.networks import with_smaller_batches_if_needed
from ..modeling.packing import Integers
from .settings import FinetuneSettings
from .snapshot import Snapshot, trained_tensors, unfreeze_saved_parameters

MAX_GRAD_NORM = 1.0
TRACK_EVERY = 10  # steps


class FinetuneObjective(ABC):
    """The training examples of a fine-tuning, their loss, and the dev score that selects an epoch."""

    lengths: Integers  # the length of each example
    weights: np.ndarray  # the sample weight of each example
    min_steps: int  # the fewest steps to take, unless the settings give the epochs

    @abstractmethod
    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        """Return the loss of each of these training examples."""

    @abstractmethod
    def dev_score(self, network: nn.Module) -> float | None:
        """Return a score for which higher is better, or None to keep the last epoch."""


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `fit` that a method works out, and that a recipe does not give."""

    peak_lr: float
    snapshot: Path
    output: Path  # the folder that receives log.jsonl
    lr_factors: dict[str, float] = field(default_factory=dict)  # by parameter name; 1 for those that are absent
    weight_averaging: float = 0.0  # the decay of the weights' moving average, or 0 to keep none
    last_epoch: int | None = None  # training stops here, while the learning rate follows the whole schedule


class AveragedAdamW(torch.optim.AdamW):
    """AdamW with an exponential moving average (EMA) of the weights, which is evaluated and kept in their place.

    The averages are in the optimizer's state, so that a snapshot saves them with the moments.
    """

    def __init__(self, groups: list[dict[str, Any]], decay: float, **options: Any) -> None:
        super().__init__(groups, **options)
        self.decay, self.evaluating = decay, False

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        super().step()
        updated = {parameter: state for parameter, state in self.state.items() if "step" in state}
        # The bias correction is Adam's, so the initial weights have no part in the average.
        share = (1 - self.decay) / (1 - self.decay ** int(next(iter(updated.values()))["step"]))
        for parameter, state in updated.items():
            if "average" not in state:
                state["average"] = parameter.detach().clone()
            state["average"].lerp_(parameter, share)

    @torch.no_grad()
    def train(self, mode: bool = True) -> None:
        """Give the parameters their trained values, or with `mode` false their averages."""
        if self.evaluating == mode:
            self.evaluating = not mode
            for parameter, state in self.state.items():
                average, state["average"] = state["average"], parameter.detach().clone()
                parameter.copy_(average)

    def eval(self) -> None:
        self.train(False)


def fit(
    network: nn.Module,
    objective: FinetuneObjective,
    options: FitOptions,
    settings: FinetuneSettings,
    context: Context,
    hardware: Hardware,
) -> Metrics:
    """Train `network`, resuming from its snapshot if there is one, and leave it with the weights of its best epoch."""
    unfreeze_saved_parameters(options.snapshot, network)
    accelerator = _accelerator(hardware)
    model = accelerator.prepare(network)
    # accelerate wraps `forward` in autocast. That is undone, since dev must be scored in fp32 as the saved model is.
    accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    optimizer = accelerator.prepare(_optimizer(network, settings.weight_decay, options))
    state = Snapshot.restore(options.snapshot, network, optimizer, accelerator.scaler)
    if state.step and context.is_main_process:
        say(f"{context.name}: resuming from step {state.step}")

    schedule = settings.schedule(len(objective.lengths), objective.min_steps)
    context.micro_batch = min(hardware.micro_batch, math.ceil(schedule.batch_size / context.ranks))
    last_epoch, per_epoch = min(schedule.epochs, options.last_epoch or schedule.epochs), schedule.steps_per_epoch
    steps = last_epoch * per_epoch
    # Many short epochs are evaluated no more often than the default few, or evaluation would outlast the training.
    eval_epochs = 1 if settings.epochs and not options.last_epoch else math.ceil(last_epoch / settings.default_epochs)
    used = {"epochs": schedule.epochs, "batch_size": schedule.batch_size, "steps": steps, "lr": options.peak_lr}
    tracked = TrackedRun(settings.model_copy(update=used), context, options.snapshot.parent, state.history)

    with tracked, StepProgress(context, state.step, steps) as progress:
        while state.step < steps:
            epoch, start, step = state.step // per_epoch, state.step % per_epoch * schedule.batch_size, state.step + 1
            positions = np.arange(start, min(start + schedule.batch_size, schedule.examples))
            batch = permute(positions, schedule.examples, randint(2**63, settings.seed, epoch))
            lr = options.peak_lr * schedule.lr_factor(step, settings.warmup)
            for group in optimizer.param_groups:
                group["lr"] = lr * group["factor"]

            # Accumulate the gradient over this rank's micro-batches.
            model.train()
            loss, micro_batches = 0.0, _micro_batches(batch, objective, context, hardware)
            for number, (rows, weights) in enumerate(micro_batches, 1):
                seed_generators(int(randint(2**63, settings.seed, epoch, step)[0]), hardware.device)
                with accelerator.no_sync(model) if number < len(micro_batches) else nullcontext():
                    with accelerator.autocast():
                        losses = objective.losses(model, rows, epoch)
                    part = losses.float() @ torch.tensor(weights, dtype=torch.float32, device=hardware.device)
                    # The weights already add up to one over all ranks, so DDP's averaging is undone.
                    accelerator.backward(part * context.ranks)
                loss += part.item()
            if not _optimizer_step(accelerator, network, optimizer, step):
                continue  # a short run cannot spare a step, so it is repeated at the lower loss scale
            state.step = step

            loss, stop_requests = all_reduce_sum([loss, context.should_stop])
            state.epoch_loss += loss / per_epoch
            progress.update(step, f"epoch {epoch + 1}, loss {loss:.3f}", loss)
            if step % per_epoch == 0:
                state.history.append({"epoch": epoch + 1, "step": step, "loss": state.epoch_loss})
                state.epoch_loss = 0.0
            if evaluating := step % (eval_epochs * per_epoch) == 0 or step == steps:
                _evaluate(state, network, optimizer, objective, context)
            if step % per_epoch == 0 or step % TRACK_EVERY == 0:
                of_epoch = {} if step % per_epoch else state.history[-1]
                tracked.log({"step": step, "batch_loss": loss, "lr": lr} | of_epoch)
            stopping = stop_requests > 0 and step < steps
            if evaluating or stopping:
                if context.is_main_process:
                    state.save(options.snapshot, network, optimizer, accelerator.scaler)
                barrier()
            if stopping:
                raise Stopped(f"saved at step {step} of {steps}.")

    network.load_state_dict(state.best_weights, strict=False)
    if context.is_main_process:
        (options.output / "log.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in state.history))
    return {"best_epoch": state.best_entry["epoch"], **used, "device": hardware.name}


def _accelerator(hardware: Hardware) -> Accelerator:
    # accelerate keeps its first device and precision for the whole process. transformers resets it in the same way.
    AcceleratorState._reset_state(reset_partial_state=True)
    on_cpu, precision = hardware.device.type == "cpu", hardware.precision
    accelerator = Accelerator(cpu=on_cpu, mixed_precision="no" if precision == "fp32" else precision)
    if on_cpu and precision == "fp16":  # accelerate would silently train in fp32
        accelerator.native_amp, accelerator.scaler = True, torch.amp.GradScaler("cpu")
    return accelerator


def _optimizer(network: nn.Module, weight_decay: float, options: FitOptions) -> torch.optim.AdamW:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            decay = weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((options.lr_factors.get(name, 1.0), decay), []).append(parameter)
    described = [{"params": each, "factor": factor, "weight_decay": decay} for (factor, decay), each in groups.items()]
    if options.weight_averaging:
        return AveragedAdamW(described, options.weight_averaging, eps=1e-6, fused=True)
    return torch.optim.AdamW(described, eps=1e-6, fused=True)


def _micro_batches(
    batch: Integers, objective: FinetuneObjective, context: Context, hardware: Hardware
) -> list[tuple[Integers, np.ndarray]]:
    """Return this rank's rows for each forward pass, with their weights in the mean over the whole batch."""
    own = batch[np.argsort(-objective.lengths[batch], kind="stable")][context.rank :: context.ranks]
    if not len(own):
        # A rank that has no example must still take part in the all-reduce of the gradients.
        return [(batch[:1], np.zeros(1))]
    total = objective.weights[batch].sum()
    return [
        (rows, objective.weights[rows] / total)
        for rows in np.array_split(own, math.ceil(len(own) / hardware.micro_batch))
    ]


def _optimizer_step(accelerator: Accelerator, network: nn.Module, optimizer: AcceleratedOptimizer, step: int) -> bool:
    """Clip the gradient and update the weights. If it overflowed fp16, halve the loss scale and return False."""
    # The norm shows an overflow, which accelerate's `step_was_skipped` misses with a fused optimizer.
    norm, scaler = accelerator.clip_grad_norm_(network.parameters(), MAX_GRAD_NORM), accelerator.scaler
    if finite := norm is not None and bool(norm.isfinite()):
        optimizer.step()
    elif scaler and scaler.get_scale() > MIN_SCALE:
        scaler.update(scaler.get_scale() / 2)
    else:
        remedy = "Lower lr, or set resources.precision to fp32" if scaler else "Lower lr"
        raise Failure(f"The gradient is not finite at step {step}. {remedy}.")
    optimizer.zero_grad()
    return finite


def _evaluate(
    state: Snapshot, network: nn.Module, optimizer: AcceleratedOptimizer, objective: FinetuneObjective, context: Context
) -> None:
    """Score the latest epoch on dev, and copy its weights if it is the best so far."""
    entry = state.history[-1]
    optimizer.eval()  # an optimizer may have other weights to evaluate than those that it trains
    dev_score = with_smaller_batches_if_needed(objective.dev_score)
    if (score := broadcast(dev_score(network) if context.is_main_process else None)) is not None:
        entry["dev_score"] = score
    if state.best_entry is entry:
        state.best_weights = {name: each.to("cpu", copy=True) for name, each in trained_tensors(network).items()}
    optimizer.train()
    if context.is_main_process:
        # A negative score is a negated loss or error, which needs more digits.
        scored = "" if score is None else f", dev score {score:.{1 if score >= 0 else 3}f}"
        say(f"{context.name}: epoch {entry['epoch']}, loss {entry['loss']:.3f}{scored}")
