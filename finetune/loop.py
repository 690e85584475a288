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
from .schedule import schedule_for
from .settings import FinetuneSettings
from .snapshot import Snapshot, changing, trainable


class Objective(Protocol):
    lengths: Integers  # of each training example
    weights: np.ndarray  # of each in the loss
    enough_steps: int  # the fewest to take, unless the settings give the epochs

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        """The loss of each of these training examples."""
        ...

    def dev_score(self, network: nn.Module) -> float | None:
        """Higher is better. None if training takes in every row."""
        ...


@dataclass(frozen=True)
class Tuning:
    peak_lr: float
    snapshot: Path
    output: Path  # gets log.jsonl
    rate_factors: dict[str, float] = field(default_factory=dict)  # by parameter; 1 if absent
    averaging: float = 0.0  # above 0, a moving average of the weights is what gets scored and kept
    keeps_last: bool = False  # the last epoch instead of the best
    last_epoch: int | None = None  # stop there and keep it, while the rate follows the whole schedule


def fit(
    network: nn.Module,
    objective: Objective,
    tuning: Tuning,
    settings: FinetuneSettings,
    context: Context,
    hardware: Hardware,
) -> Metrics:
    """Train `network`, and leave it with the weights of its best epoch."""
    Snapshot.thaw(tuning.snapshot, network)
    accelerator = Accelerator(cpu=hardware.device.type == "cpu")
    model = accelerator.prepare(network)
    optimizer = _adamw(network, settings.weight_decay, tuning.rate_factors)
    state = Snapshot.restore(tuning.snapshot, network, optimizer)
    state.scale = LossScale.under(hardware.precision, state.scale.value, state.scale.steady_steps)
    if state.step and context.leads:
        say(f"{context.name}: resuming from step {state.step}")
    schedule = schedule_for(settings, len(objective.lengths), objective.enough_steps)
    context.micro_batch = min(hardware.micro_batch, math.ceil(schedule.batch_size / context.ranks))
    last_epoch, per_epoch = min(schedule.epochs, tuning.last_epoch or schedule.epochs), schedule.steps_per_epoch
    steps = last_epoch * per_epoch
    # Many short epochs are scored and saved no more often than the usual few, or that would outlast the training.
    scored_every = 1 if settings.epochs and not tuning.last_epoch else math.ceil(last_epoch / settings.usual_epochs)

    with StepProgress(context, state.step, steps) as progress:
        while state.step < steps:
            epoch, start = state.step // per_epoch, state.step % per_epoch * schedule.batch_size
            state.step += 1
            places = np.arange(start, min(start + schedule.batch_size, schedule.examples))
            batch = shuffled(places, schedule.examples, below(2**63, settings.seed, epoch))
            lr = tuning.peak_lr * schedule.share_of_peak(state.step, settings.warmup)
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
            if state.step % per_epoch == 0:
                state.history.append({"epoch": epoch + 1, "step": state.step, "loss": state.epoch_loss})
                state.epoch_loss = 0.0
            if scoring := state.step % (scored_every * per_epoch) == 0 or state.step == steps:
                _score_epoch(state, network, objective, tuning, context)
            stopping = stop_requests > 0 and state.step < steps
            if scoring or stopping:
                if context.leads:
                    state.save(tuning.snapshot, network, optimizer)
                wait_for_all()
            if stopping:
                raise Stopped(f"saved at step {state.step} of {steps}.")

    network.load_state_dict(state.best_weights, strict=False)
    if context.leads:
        (tuning.output / "log.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in state.history))
    used = {"epochs": schedule.epochs, "batch_size": schedule.batch_size, "steps": steps, "lr": tuning.peak_lr}
    return {"best_epoch": _kept(state.history, tuning)["epoch"], **used, "device": hardware.name}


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


def _score_epoch(state: Snapshot, network: nn.Module, objective: Objective, tuning: Tuning, context: Context) -> None:
    entry = state.history[-1]
    with state.averaged(network):
        if (score := from_leader(objective.dev_score(network) if context.leads else 0.0)) is not None:
            entry["dev_score"] = score
        if _kept(state.history, tuning) is entry:
            state.best_weights = {name: each.detach().to("cpu", copy=True) for name, each in changing(network).items()}
    if context.leads:
        # A negated loss or error moves by little.
        scored = "" if score is None else f", dev score {score:.{1 if score >= 0 else 3}f}"
        say(f"{context.name}: epoch {entry['epoch']}, loss {entry['loss']:.3f}{scored}")


def _kept(history: list[Metrics], tuning: Tuning) -> Metrics:
    """The entry of the epoch whose weights are kept."""
    if tuning.keeps_last or tuning.last_epoch:
        return history[-1]
    return max((entry for entry in history if "dev_score" in entry), key=lambda entry: entry["dev_score"])
