"""Pilots: the short runs of a sweep or a ladder, of which only the results are kept."""

import gc
import math
from pathlib import Path

from ..core.distributed import Hardware, broadcast
from ..core.errors import UserError
from ..core.files import discard, read_json, write_json
from ..core.progress import say
from ..core.stage import Context, Metrics
from .data.examples import Examples
from .settings import PretrainSettings
from .train import Diverged, Trainer
from .verdict import LOSS


def run_pilot(pilot: PretrainSettings, title: str, folder: Path, context: Context, hardware: Hardware) -> Metrics:
    """Return a pilot's metrics, whose `loss` is the held-out one, or None if it diverged. It resumes like any run."""
    if not len(Examples(pilot.corpora[0] / "heldout")):
        raise UserError("Pilots are compared on held-out tweets, and the encode stage kept none.")
    result = folder.with_name(f"{folder.name}.json")
    if done := broadcast(read_json(result) if context.is_main_process and result.exists() else None):
        return done
    if context.is_main_process:
        say(f"{context.name}: a pilot of {pilot.last_step:,} steps {title}")
    folder.mkdir(parents=True, exist_ok=True)
    metrics = _train(Trainer(pilot, context, hardware, folder))
    gc.collect()  # the next run needs the pilot's memory
    if context.is_main_process:
        write_json(result, metrics)
        discard(folder)
    return metrics


def _train(trainer: Trainer) -> Metrics:
    try:
        metrics = trainer.train()
    except Diverged:  # the other pilots are still of use
        metrics = {LOSS: math.nan}
    trainer.engine.deepspeed.destroy()  # its hooks on the parameters would keep it alive
    return metrics | {"loss": metrics[LOSS]} if math.isfinite(metrics[LOSS]) else {"loss": None}
