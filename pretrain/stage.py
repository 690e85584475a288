"""The pretrain stage: the pilot runs of a learning rate sweep, if there is one, and then the run itself."""

import gc
import math

from ..core.distributed import Hardware, broadcast, init_distributed
from ..core.errors import Failure, UserError
from ..core.files import discard, read_json, write_json
from ..core.progress import say
from ..core.stage import Context, Metrics
from .data.examples import Examples
from .data.loader import DataLoader
from .data.mixture import shared_tokenizer
from .length import count_steps
from .settings import PretrainSettings
from .train import Diverged, Trainer
from .verdict import regressions


def run(settings: PretrainSettings, context: Context) -> Metrics:
    with init_distributed(context, settings.resources) as hardware:
        return train(settings, context, hardware)


def train(settings: PretrainSettings, context: Context, hardware: Hardware) -> Metrics:
    """Run the stage in a process group that already exists."""
    settings, sweep = _prepare(settings, context, hardware), {}
    if settings.sweep.lr:
        losses = {lr: _run_pilot(lr, settings, context, hardware) for lr in settings.sweep.lr}
        if not (finite := {lr: loss for lr, loss in losses.items() if loss is not None}):
            raise Failure("Every pilot of the sweep diverged. Lower sweep.lr.")
        settings = _with_lr(settings, min(finite, key=finite.__getitem__))
        sweep = {"sweep": {str(lr): loss for lr, loss in losses.items()}}
        if context.is_main_process:
            say(f"{context.name}: the sweep chose the rate {settings.optimizer.lr}")
    trainer = Trainer(settings, context, hardware, context.work)
    metrics = trainer.train()
    if (worse := regressions(metrics)) and not settings.resources.allow_worse:
        raise Failure(
            f"It ended clearly worse than it started: {'; '.join(worse)}. Its checkpoints are kept, such as "
            f"{context.name}@step{settings.last_step}. Lower optimizer.lr, or mix text like the model's own into data. "
            f"To take it as it is, add --set {context.name}.resources.allow_worse=true."
        )
    if context.is_main_process:
        trainer.export()
    return metrics | {"lr": settings.optimizer.peak_lr} | sweep


def run_part(settings: PretrainSettings, context: Context, part: int, parts: int) -> Metrics:
    """Run one pilot of the sweep, as a task of a job array."""
    with init_distributed(context, settings.resources) as hardware:
        settings = _prepare(settings, context, hardware, offset=part / parts)
        return {"heldout_masked_loss": _run_pilot(settings.sweep.lr[part], settings, context, hardware)}


def _prepare(settings: PretrainSettings, context: Context, hardware: Hardware, offset: float = 0.0) -> PretrainSettings:
    """Let the loss terms fill their caches, and return the settings with their length in steps."""
    for plugin in settings.plugins.values():
        _ = plugin.configured_class  # a mistake in it is reported before any long work
    if settings.steps is None:
        loader = DataLoader.for_training(settings, shared_tokenizer(settings), context)
        settings = settings.with_steps(count_steps(loader))
    for term in settings.loss_terms():
        term.prepare(settings, context, hardware, offset)
    return settings


def _with_lr(settings: PretrainSettings, lr: float, **changes: object) -> PretrainSettings:
    return settings.model_copy(update={"optimizer": settings.optimizer.model_copy(update={"lr": lr}), **changes})


def _run_pilot(lr: float, settings: PretrainSettings, context: Context, hardware: Hardware) -> float | None:
    """Return a pilot's held-out masked loss, or None if it diverged. It resumes like any run, and leaves only that."""
    folder = context.work / "sweep" / str(lr)
    result = folder.with_name(f"{lr}.json")
    if not len(Examples(settings.corpora[0] / "heldout")):
        raise UserError("A sweep compares its pilots on held-out tweets, and the encode stage kept none.")
    if done := broadcast(read_json(result) if context.is_main_process and result.exists() else None):
        return done["loss"]
    steps, schedule = settings.pilot_length, settings.schedule
    if context.is_main_process:
        say(f"{context.name}: a pilot of {steps} steps at the rate {lr}")
    folder.mkdir(parents=True, exist_ok=True)
    no_milestones = settings.resources.model_copy(update={"milestone_every": steps + 1})
    if schedule.warmup >= 1:  # a warm-up in steps is scaled down, or the pilot might end before it reached its rate
        schedule = schedule.model_copy(update={"warmup": max(1, schedule.warmup * steps / max(1, settings.last_step))})
    pilot = _with_lr(settings, lr, steps=steps, probes=[], resources=no_milestones, schedule=schedule)
    loss = _heldout_loss(Trainer(pilot, context, hardware, folder))
    gc.collect()  # the next run needs the pilot's memory
    if context.is_main_process:
        write_json(result, {"loss": loss})
        discard(folder)
    return loss


def _heldout_loss(pilot: Trainer) -> float | None:
    try:
        loss = pilot.train()["heldout_masked_loss"]
    except Diverged:
        loss = math.nan
    pilot.engine.deepspeed.destroy()  # its hooks on the parameters would keep it alive
    return loss if math.isfinite(loss) else None
