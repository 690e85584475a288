"""The fine-tuning loop, on accelerate. Its result does not depend on the processes or the micro-batch."""

import json
import math
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from ..core.errors import Failure, Stopped
from ..core.keyed import below, shuffled
from ..core.precision import LossScale
from ..core.progress import StepProgress, say
from ..core.ranks import Hardware, from_leader, summed, wait_for_all
from ..core.stage import Context, Metrics
from ..modeling.packing import Integers
from .settings import FinetuneSettings
from .snapshot import Snapshot, changing, trainable


class Objective(Protocol):
    lengths: Integers  # of each training example
    weights: np.ndarray  # of each in the loss

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        """The loss of each of these training examples."""
        ...

    def dev_score(self, network: nn.Module) -> float:
        """Higher is better."""
        ...


@dataclass(frozen=True)
class Tuning:
    peak_lr: float
    snapshot: Path
    output: Path  # gets log.jsonl
    rate_factors: dict[str, float] = field(default_factory=dict)  # by parameter; 1 if absent
    averaging: float = 0.0  # above 0, a moving average of the weights is what gets scored and kept
    keeps_last: bool = False  # the last epoch instead of the best


def fit(
    network: nn.Module,
    objective: Objective,
    tuning: Tuning,
    settings: FinetuneSettings,
    context: Context,
    hardware: Hardware,
) -> Metrics:
    """Train `network`, and leave it with the weights of its best epoch."""
    accelerator = Accelerator(cpu=hardware.device.type == "cpu")
    model = accelerator.prepare(network)
    optimizer = _adamw(network, settings.weight_decay, tuning.rate_factors)
    state = Snapshot.restore(tuning.snapshot, network, optimizer)
    state.scale = LossScale.under(hardware.precision, state.scale.value, state.scale.steady_steps)
    if state.step and context.leads:
        say(f"{context.name}: resuming from step {state.step}")
    size = len(objective.lengths)
    context.micro_batch = min(hardware.micro_batch, math.ceil(settings.batch_size / context.ranks))
    per_epoch = math.ceil(size / settings.batch_size)
    steps = settings.epochs * per_epoch
    warmup = max(1, round(settings.warmup * steps))

    with StepProgress(context, state.step, steps) as progress:
        while state.step < steps:
            epoch, start = state.step // per_epoch, state.step % per_epoch * settings.batch_size
            state.step += 1
            places = np.arange(start, min(start + settings.batch_size, size))
            batch = shuffled(places, size, below(2**63, settings.seed, epoch))
            lr = tuning.peak_lr * min(state.step / warmup, (steps + 1 - state.step) / (steps + 1 - warmup))
            for group in optimizer.param_groups:
                group["lr"] = lr * group["factor"]

            model.train()
            loss, passes = 0.0, _passes(batch, objective, context, hardware)
            for number, (rows, weights) in enumerate(passes, 1):
                torch.manual_seed(int(below(2**63, settings.seed, epoch, state.step)[0]))
                with accelerator.no_sync(model) if number < len(passes) else nullcontext():
                    with hardware.autocast():
                        losses = objective.losses(model, rows, epoch)
                    part = losses.float() @ torch.tensor(weights, dtype=torch.float32, device=hardware.device)
                    # The weights already add up to one over all ranks, so undo the averaging between them.
                    accelerator.backward(part * (context.ranks * state.scale.value))
                loss += part.item()
            if not _updated(network, optimizer, state):
                state.step -= 1  # a short run cannot spare steps, so this one is done again at the lower scale
                continue
            if tuning.averaging:
                state.average_in(network, tuning.averaging)

            loss, stop_requests = summed([loss, context.should_stop])
            state.epoch_loss += loss / per_epoch
            progress.update(state.step, f"epoch {epoch + 1}, loss {loss:.3f}", loss)
            if epoch_over := state.step % per_epoch == 0:
                _close_epoch(state, network, objective, tuning, context)
            stopping = stop_requests > 0 and state.step < steps
            if epoch_over or stopping:
                if context.leads:
                    state.save(tuning.snapshot, network, optimizer)
                wait_for_all()
            if stopping:
                raise Stopped(f"saved at step {state.step} of {steps}.")

    network.load_state_dict(state.best_weights, strict=False)
    if context.leads:
        (tuning.output / "log.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in state.history))
    kept = state.history[-1] if tuning.keeps_last else max(state.history, key=lambda entry: entry["dev_score"])
    return {"best_epoch": kept["epoch"], "lr": tuning.peak_lr, "device": hardware.name}


def _adamw(network: nn.Module, weight_decay: float, factors: dict[str, float]) -> torch.optim.AdamW:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in trainable(network).items():
        groups.setdefault((factors.get(name, 1.0), weight_decay * (parameter.ndim > 1)), []).append(parameter)
    described = [{"params": each, "factor": factor, "weight_decay": decay} for (factor, decay), each in groups.items()]
    return torch.optim.AdamW(described, eps=1e-6, fused=True)


def _updated(network: nn.Module, optimizer: torch.optim.Optimizer, state: Snapshot) -> bool:
    """False if the gradient overflowed fp16."""
    if scaled := state.scale.value > 1:
        torch._foreach_div_([each.grad for each in network.parameters() if each.grad is not None], state.scale.value)
    finite = bool(nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite())
    if not state.scale.adapt(finite) and not finite:
        remedy = "Lower lr" + ", or set resources.precision to fp32" * scaled
        raise Failure(f"The gradient is not finite at step {state.step}. {remedy}.")
    if finite:
        optimizer.step()
    optimizer.zero_grad()
    return finite


def _passes(
    batch: Integers, objective: Objective, context: Context, hardware: Hardware
) -> list[tuple[Integers, np.ndarray]]:
    """This rank's examples for each forward pass, with their part in the batch's weighted mean."""
    own = batch[np.argsort(-objective.lengths[batch], kind="stable")][context.rank :: context.ranks]
    if not len(own):
        # A rank left without examples must still join the exchange of gradients.
        return [(batch[:1], np.zeros(1))]
    total = objective.weights[batch].sum()
    return [
        (rows, objective.weights[rows] / total)
        for rows in np.array_split(own, math.ceil(len(own) / hardware.micro_batch))
    ]


def _close_epoch(state: Snapshot, network: nn.Module, objective: Objective, tuning: Tuning, context: Context) -> None:
    with state.averaged(network):
        score = from_leader(objective.dev_score(network) if context.leads else 0.0)
        if tuning.keeps_last or all(score > entry["dev_score"] for entry in state.history):
            state.best_weights = {name: each.detach().to("cpu", copy=True) for name, each in changing(network).items()}
    epoch = len(state.history) + 1
    state.history.append({"epoch": epoch, "step": state.step, "loss": state.epoch_loss, "dev_score": score})
    if context.leads:
        decimals = 1 if score >= 0 else 3  # a negated loss or error moves by little
        say(f"{context.name}: epoch {epoch}, loss {state.epoch_loss:.3f}, dev score {score:.{decimals}f}")
    state.epoch_loss = 0.0
