"""The ladder stage: short pretrainings of several sizes and lengths. `submit` runs each as a task of a job array."""

import gc

from ...core.distributed import Hardware, broadcast, init_distributed
from ...core.errors import UserError
from ...core.files import discard, read_json, write_json
from ...core.progress import say, warn
from ...core.stage import Context, Metrics
from ..data.examples import Examples
from ..settings import PretrainSettings
from ..stage import prepare
from ..train import Diverged, Trainer
from .settings import LadderSettings


def run(settings: LadderSettings, context: Context) -> Metrics:
    with init_distributed(context, settings.resources) as hardware:
        pilots = prepare(settings, context, hardware).pilots()
        return {"pilots": [_run_pilot(pilot, context, hardware) for pilot in pilots]}


def run_part(settings: LadderSettings, context: Context, part: int, parts: int) -> Metrics:
    with init_distributed(context, settings.resources) as hardware:
        return _run_pilot(prepare(settings, context, hardware, offset=part / parts).pilots()[part], context, hardware)


def _run_pilot(pilot: PretrainSettings, context: Context, hardware: Hardware) -> Metrics:
    """Return a pilot's size and metrics. It resumes like any run, and once it has ended only they are kept."""
    if not len(Examples(pilot.corpora[0] / "heldout")):
        raise UserError("A ladder compares its pilots on held-out tweets, and the encode stage kept none.")
    layers, hidden, steps = pilot.model.layers, pilot.model.hidden, pilot.last_step
    folder = context.work / "pilots" / f"{layers}x{hidden}-{steps}"
    result = folder.with_suffix(".json")
    if done := broadcast(read_json(result) if context.is_main_process and result.exists() else None):
        return done
    if context.is_main_process:
        say(f"{context.name}: a pilot of {layers} x {hidden}, for {steps:,} steps")
    folder.mkdir(parents=True, exist_ok=True)
    trainer = Trainer(pilot, context, hardware, folder)
    try:
        metrics = trainer.train()
    except Diverged:  # the other pilots are still of use
        metrics = {"diverged": True}
        if context.is_main_process:
            warn(f"{context.name}: the pilot of {layers} x {hidden} diverged, and is left out. Lower optimizer.lr.")
    trainer.engine.deepspeed.destroy()  # its hooks on the parameters would keep it alive
    del trainer
    gc.collect()
    metrics = {"layers": layers, "hidden": hidden, "processes": context.ranks} | metrics
    if context.is_main_process:
        write_json(result, metrics)
        discard(folder)
    return metrics
