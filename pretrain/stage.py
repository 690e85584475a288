"""The pretrain stage: the pilot runs of a learning rate sweep, if there is one, and then the run itself."""

from typing import TypeVar

from ..core.distributed import Hardware, init_distributed
from ..core.errors import Failure
from ..core.progress import say
from ..core.stage import Context, Metrics
from .data.loader import DataLoader
from .data.mixture import shared_tokenizer
from .length import count_steps
from .pilots import run_pilot
from .settings import PretrainSettings
from .train import Trainer
from .verdict import regressions

SettingsT = TypeVar("SettingsT", bound=PretrainSettings)


def run(settings: PretrainSettings, context: Context) -> Metrics:
    with init_distributed(context, settings.resources) as hardware:
        return train(settings, context, hardware)


def train(settings: PretrainSettings, context: Context, hardware: Hardware) -> Metrics:
    """Run the stage in a process group that already exists."""
    settings, sweep = prepare(settings, context, hardware), {}
    if settings.sweep.lr:
        losses = {lr: _pilot_loss(lr, settings, context, hardware) for lr in settings.sweep.lr}
        if not (finite := {lr: loss for lr, loss in losses.items() if loss is not None}):
            raise Failure("Every pilot of the sweep diverged. Lower sweep.lr.")
        settings = settings.with_lr(min(finite, key=finite.__getitem__))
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
        settings = prepare(settings, context, hardware, offset=part / parts)
        return {"heldout_masked_loss": _pilot_loss(settings.sweep.lr[part], settings, context, hardware)}


def prepare(settings: SettingsT, context: Context, hardware: Hardware, offset: float = 0.0) -> SettingsT:
    """Let the loss terms fill their caches, and return the settings with their length in steps."""
    for plugin in settings.plugins.values():
        _ = plugin.configured_class  # a mistake in it is reported before any long work
    if settings.steps is None:
        loader = DataLoader.for_training(settings, shared_tokenizer(settings), context)
        settings = settings.with_steps(count_steps(loader))
    for term in settings.loss_terms():
        term.prepare(settings, context, hardware, offset)
    return settings


def _pilot_loss(lr: float, settings: PretrainSettings, context: Context, hardware: Hardware) -> float | None:
    pilot = settings.as_pilot(settings.pilot_length).with_lr(lr).model_copy(update={"probes": []})
    return run_pilot(pilot, f"at the rate {lr}", context.work / "sweep" / str(lr), context, hardware)["loss"]
