"""Training one model after another in the work folder. A finished run is never repeated."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from ...core.errors import Stopped
from ...core.files import empty_folder, link_or_copy, read_json, seal, write_json
from ...core.progress import say
from ...core.ranks import Hardware, from_leader, joined, summed
from ...core.stage import Context, Metrics
from ...tasks.task import Adjustment
from .examples import Examples
from .methods import METHODS
from .methods.training import Prepare, Run, Trained
from .settings import ClassifySettings


@dataclass(frozen=True)
class Finished:
    folder: Path
    settings: ClassifySettings
    facts: Metrics

    def ship(self, context: Context) -> None:
        shutil.copytree(self.folder, context.output, copy_function=link_or_copy, dirs_exist_ok=True)


@dataclass(frozen=True)
class Runs:
    context: Context
    hardware: Hardware
    folder: str = ""  # within the work folder
    prepare: Prepare | None = None

    def train(
        self,
        name: str,
        settings: ClassifySettings,
        train: Examples,
        dev: Examples,
        finish: Callable[[Run, Trained], Metrics],
        blind: bool = False,
        last_epoch: int | None = None,
    ) -> Finished:
        """`finish` keeps what is wanted of the model, and returns the facts. Every rank must call this."""
        context, home, method = self.context, self.context.work / self.folder / name, METHODS[settings.method]
        folder, record = home / "model", home / "result.json"
        if not from_leader(record.exists()):
            if not method.takes_steps and summed([context.should_stop])[0]:
                raise Stopped("the finished runs are saved.")
            snapshot = home / "snapshot.safetensors"
            run = Run(settings, train, dev, folder, snapshot, blind, context, self.hardware, self.prepare, last_epoch)
            trainer = resolve_name(f"{__package__}.methods.{method.trainer}")
            if context.leads:
                empty_folder(folder)
                if name and (method.takes_steps or not blind):  # the folds of other methods are many and quick
                    say(f"{context.name}: {name}")
                write_json(record, finish(run, trainer(run)))
                run.snapshot.unlink(missing_ok=True)
            elif method.takes_steps:
                trainer(run)
        return Finished(folder, settings, from_leader(read_json(record) if context.leads else {}))


@contextmanager
def runs_of(settings: ClassifySettings, context: Context) -> Iterator[Runs]:
    with joined(context, settings.resources) as hardware:
        yield Runs(context, hardware)


def keep(run: Run, trained: Trained, adjustment: Adjustment) -> Metrics:
    trained.save(*adjustment)
    seal(run.folder)
    scale = {"scale": adjustment.scale} if run.settings.calibrate else {}
    facts, task = trained.facts | {"bias": adjustment.bias.round(4).tolist()} | scale, run.train.task
    if task.has_thresholds:
        facts["thresholds"] = dict(zip(task.labels, task.opinions(-adjustment.bias).round(4).tolist(), strict=True))
    return facts
