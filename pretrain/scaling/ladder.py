"""The ladder stage: short pretrainings of several sizes and lengths. `submit` runs each as a task of a job array."""

from ...core.distributed import Hardware, init_distributed
from ...core.progress import warn
from ...core.stage import Context, Metrics
from ...core.tracking import export_tensorboard
from ..pilots import run_pilot
from ..settings import PretrainSettings
from ..stage import prepare
from .settings import LadderSettings


def run(settings: LadderSettings, context: Context) -> Metrics:
    with init_distributed(context, settings.resources) as hardware:
        pilots = prepare(settings, context, hardware).pilots()
        results = [_run_pilot(pilot, context, hardware) for pilot in pilots]
    if context.is_main_process:
        export_tensorboard(context)
    return {"pilots": results}


def run_part(settings: LadderSettings, context: Context, part: int, parts: int) -> Metrics:
    with init_distributed(context, settings.resources) as hardware:
        return _run_pilot(prepare(settings, context, hardware, offset=part / parts).pilots()[part], context, hardware)


def _run_pilot(pilot: PretrainSettings, context: Context, hardware: Hardware) -> Metrics:
    layers, hidden = pilot.model.layers, pilot.model.hidden
    folder = context.work / "pilots" / f"{layers}x{hidden}-{pilot.last_step}"
    metrics = run_pilot(pilot, f"with {layers} x {hidden}", folder, context, hardware)
    if metrics["loss"] is None and context.is_main_process:
        warn(f"{context.name}: a pilot of {layers} x {hidden} diverged, and is left out. Lower optimizer.lr.")
    return {"layers": layers, "hidden": hidden, "lr": pilot.optimizer.peak_lr, "processes": context.ranks} | metrics
