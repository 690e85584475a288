"""Training one model after another in the work folder. A finished run is never repeated."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from ...core.errors import Stopped
from ...core.files import empty_folder, link_or_copy, read_json, seal, write_json
from ...core.progress import say
from ...core.ranks import Hardware, from_leader, joined, summed
from ...core.stage import Context, Metrics
from ...tasks.task import Adjustment
from ..splits import Splits
from .distillation import taught_examples
from .examples import Examples, train_and_dev
from .methods import METHODS
from .methods.training import Prepare, Run, Trained
from .selection import dev_score, fitted_adjustment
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
    ) -> Finished:
        """`finish` keeps what is wanted of the model, and returns the facts. Every rank must call this."""
        context, home, method = self.context, self.context.work / self.folder / name, METHODS[settings.method]
        folder, record = home / "model", home / "result.json"
        if not from_leader(record.exists()):
            if not method.takes_steps and summed([context.should_stop])[0]:
                raise Stopped("the finished runs are saved.")
            run = Run(
                settings, train, dev, folder, home / "snapshot.safetensors", blind, context, self.hardware, self.prepare
            )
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


class OnDev:
    """The runs that learn from train and are judged on dev. Their facts have `dev_score`."""

    def __init__(self, settings: ClassifySettings, splits: Splits, runs: Runs) -> None:
        self.settings, self.splits, self.runs = settings, splits, runs
        train, dev = train_and_dev(splits, settings, refit=False)
        dev_score(dev.task.blank(dev.texts), dev, settings.select_by)  # fails early on a bad name
        self.taught = (
            taught_examples(settings, train.task, splits, runs.context, runs.hardware) if settings.teacher else None
        )

    def trial(self, number: int, changes: dict[str, Any], seed: int) -> Finished:
        name = f"trial-{number + 1}-seed-{seed}" if self.settings.parts > 1 else ""
        return self.train(name, self.settings.changed(**changes, seed=seed))

    def refit(self, chosen: Finished) -> Finished:
        epochs = {"epochs": chosen.facts["best_epoch"]} if "best_epoch" in chosen.facts else {}
        adjustment = Adjustment(np.array(chosen.facts["bias"]), chosen.facts.get("scale", 1.0))
        return self.train("refit", chosen.settings.changed(**epochs), adjustment)

    def train(self, name: str, settings: ClassifySettings, inherited: Adjustment | None = None) -> Finished:
        def finish(run: Run, trained: Trained) -> Metrics:
            adjustment = inherited or fitted_adjustment(trained.dev_logits, run.dev, settings)
            score = dev_score(adjustment(trained.dev_logits), run.dev, settings.select_by)
            return keep(run, trained, adjustment) | {"dev_score": score}

        refits = inherited is not None
        train, dev = train_and_dev(self.splits, settings, refits)
        train = train.beside(self.taught, settings.teacher_weight) if self.taught else train
        return self.runs.train(name, settings, train, dev, finish, blind=refits)
