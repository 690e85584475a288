"""The pretrain stage: the pilots of a sweep, if there is one, and then the run."""

import gc
import math
from pathlib import Path

from ..core.errors import Failure, UserError
from ..core.files import discard, read_json, write_json
from ..core.progress import say
from ..core.ranks import Hardware, from_leader, joined
from ..core.stage import Context, Metrics
from .data.examples import Examples
from .journal import Diverged
from .loop import Pretraining
from .settings import PretrainSettings
from .teacher import Teacher


def run(settings: PretrainSettings, context: Context) -> Metrics:
    with joined(context, settings.resources) as hardware:
        return train(settings, context, hardware)


def train(settings: PretrainSettings, context: Context, hardware: Hardware) -> Metrics:
    settings, swept = _in_steps(settings), {}
    teacher = _teacher(settings, context, hardware)
    if settings.sweep.lr:
        losses = {lr: _pilot(lr, settings, context, hardware, teacher) for lr in settings.sweep.lr}
        settings = _at_rate(settings, best := _best(losses))
        swept = {"sweep": {str(lr): loss for lr, loss in losses.items()}}
        if context.leads:
            say(f"{context.name}: the sweep chose the rate {best}")
    pretraining = Pretraining(settings, context, hardware, context.work, teacher)
    metrics = pretraining.train()
    if context.leads:
        pretraining.export()
    return metrics | {"lr": settings.optimizer.peak_lr} | swept


def run_part(settings: PretrainSettings, context: Context, part: int, parts: int) -> Metrics:
    settings = _in_steps(settings)
    with joined(context, settings.resources) as hardware:
        teacher = _teacher(settings, context, hardware, head_start=part / parts)
        return {"heldout_masked_loss": _pilot(settings.sweep.lr[part], settings, context, hardware, teacher)}


def _in_steps(settings: PretrainSettings) -> PretrainSettings:
    return settings.in_steps(len(Examples(Path(settings.data) / "train")))


def _teacher(settings: PretrainSettings, context: Context, hardware: Hardware, head_start: float = 0) -> Teacher | None:
    if not settings.teacher:
        return None
    teacher = Teacher(settings, context)
    teacher.prepare(hardware, head_start)
    return teacher


def _at_rate(settings: PretrainSettings, lr: float, **changes: object) -> PretrainSettings:
    return settings.model_copy(update={"optimizer": settings.optimizer.model_copy(update={"lr": lr}), **changes})


def _pilot(
    lr: float, settings: PretrainSettings, context: Context, hardware: Hardware, teacher: Teacher | None
) -> float | None:
    """Its held-out masked loss, or None if it diverged. It resumes like any run, and only its result is kept."""
    folder = context.work / "sweep" / str(lr)
    result = folder.with_name(f"{lr}.json")
    if not len(Examples(Path(settings.data) / "heldout")):
        raise UserError("A sweep compares its pilots on held-out tweets, and the encode stage kept none.")
    if done := from_leader(read_json(result) if context.leads and result.exists() else None):
        return done["loss"]
    steps = settings.pilot_length
    if context.leads:
        say(f"{context.name}: a pilot of {steps} steps at the rate {lr}")
    folder.mkdir(parents=True, exist_ok=True)
    rarely, schedule = settings.resources.model_copy(update={"milestone_every": steps + 1}), settings.schedule
    if schedule.warmup >= 1:  # or the pilot might end before it reached its rate
        schedule = schedule.model_copy(update={"warmup": max(1, schedule.warmup * steps / max(1, settings.last_step))})
    pilot = _at_rate(settings, lr, steps=steps, probes=[], resources=rarely, schedule=schedule)
    loss = _heldout_loss(Pretraining(pilot, context, hardware, folder, teacher))
    gc.collect()  # the next run needs its memory
    loss = loss if math.isfinite(loss) else None
    if context.leads:
        write_json(result, {"loss": loss})
        discard(folder)
    return loss


def _heldout_loss(pilot: Pretraining) -> float:
    try:
        loss = pilot.train()["heldout_masked_loss"]
    except Diverged:
        loss = math.nan
    pilot.engine.deepspeed.destroy()  # its hooks on the parameters would keep it alive
    return loss


def _best(losses: dict[float, float | None]) -> float:
    if not (finite := {lr: loss for lr, loss in losses.items() if loss is not None}):
        raise Failure("Every pilot of the sweep diverged. Lower sweep.lr.")
    return min(finite, key=finite.__getitem__)
