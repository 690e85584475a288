"""The interface that every method implements, and the trainer that fits one model after another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

import numpy as np

from ...core.distributed import Hardware, all_reduce_sum, broadcast, init_distributed
from ...core.errors import Stopped
from ...core.files import empty_folder, read_json, sync_and_checksum, write_json
from ...core.progress import say
from ...core.stage import Context, Metrics
from ...tasks.task import Floats, LogitAdjustment
from .examples import Examples
from .selection import fit_adjustment, selection_score
from .settings import METHODS, ClassifySettings

SettingsT = TypeVar("SettingsT", bound=ClassifySettings)


@dataclass
class Estimator(ABC, Generic[SettingsT]):
    """A classification method, fitted once.

    What it saves is loaded by `inference.loading.load_classifier`, through the format's row in `inference.formats`,
    so that prediction imports no training code.
    """

    settings: SettingsT
    trainer: "ModelTrainer"
    folder: Path  # where the model is saved
    last_epoch: int | None = None  # a method that takes steps stops here, short of its schedule's end

    @abstractmethod
    def fit(self, train: Examples, dev: Examples | None) -> Metrics:
        """Train the model, and return metrics for the manifest. `dev` may select an epoch, and must not be learnt."""

    @abstractmethod
    def logits(self, examples: Examples) -> Any:
        """Return the logits that the saved classifier would give without an adjustment."""

    @abstractmethod
    def save(self, adjustment: LogitAdjustment) -> None:
        """Write the model to `folder`, with the adjustment applied to its logits."""

    @property
    def snapshot(self) -> Path:
        """The file in which a method that takes steps keeps its unfinished training."""
        return self.folder.with_name("snapshot.safetensors")


@dataclass(frozen=True)
class TrainedModel:
    folder: Path
    settings: ClassifySettings
    metrics: Metrics

    @property
    def adjustment(self) -> LogitAdjustment:
        return LogitAdjustment(np.array(self.metrics["bias"]), self.metrics.get("scale", 1.0))


@dataclass(frozen=True)
class ModelTrainer:
    """Trains each named model in its own part of the work folder, once. Every rank must make the same calls."""

    context: Context
    hardware: Hardware
    folder: str = ""  # relative to the work folder
    prepare: Callable[[Any], None] | None = None  # alters a `Network` before it is trained

    def train(
        self,
        name: str,
        settings: ClassifySettings,
        train: Examples,
        dev: Examples | None,
        finish: Callable[[Estimator], Metrics],
        last_epoch: int | None = None,
    ) -> TrainedModel:
        """Fit a model unless that was done before. `finish` keeps what is wanted of it, and returns more metrics."""
        context, method = self.context, METHODS[settings.method]
        folder = context.work / self.folder / name / "model"
        result = folder.with_name("result.json")
        if not broadcast(result.exists()):
            if not method.takes_steps and all_reduce_sum([context.should_stop])[0]:
                raise Stopped("the finished runs are saved.")
            package = f"{__package__}.methods" if method.estimator.startswith(".") else ""
            estimator: Estimator = resolve_name(package + method.estimator)(settings, self, folder, last_epoch)
            if context.is_main_process:
                empty_folder(folder)
                # The folds of the methods that take no steps are many and quick.
                if (title := f"{self.folder} {name}".strip()) and (method.takes_steps or dev):
                    say(f"{context.name}: {title}")
                write_json(result, estimator.fit(train, dev) | finish(estimator))
                estimator.snapshot.unlink(missing_ok=True)
            elif method.takes_steps:
                estimator.fit(train, dev)
        return TrainedModel(folder, settings, broadcast(read_json(result) if context.is_main_process else {}))

    def train_with_dev(self, name: str, settings: ClassifySettings, train: Examples, dev: Examples) -> TrainedModel:
        """Train and save a model whose epoch and adjustment are selected on `dev`."""

        def finish(estimator: Estimator) -> Metrics:
            adjustment = fit_adjustment(logits := estimator.logits(dev), dev, settings)
            score = selection_score(adjustment(logits), dev, settings.select_by)
            return _save(estimator, adjustment, train) | {"dev_score": score}

        return self.train(name, settings, train, dev, finish)

    def train_final(
        self,
        name: str,
        settings: ClassifySettings,
        train: Examples,
        adjustment: LogitAdjustment,
        last_epoch: int | None = None,
        check: Examples | None = None,
    ) -> TrainedModel:
        """Train and save a model for which everything has been selected already.

        Its selection score on `check` is kept as `check_score`. It may have learnt those rows, so that is never shown.
        """

        def finish(estimator: Estimator) -> Metrics:
            score = check and selection_score(adjustment(estimator.logits(check)), check, settings.select_by)
            return _save(estimator, adjustment, train) | ({"check_score": score} if check else {})

        return self.train(name, settings, train, None, finish, last_epoch)

    def held_out_logits(self, name: str, settings: ClassifySettings, train: Examples, held_out: Examples) -> Floats:
        """Train a model that is not saved, and return its logits for rows that had no part in its training."""
        model = self.train(name, settings, train, None, lambda fitted: {"logits": fitted.logits(held_out).tolist()})
        return np.array(model.metrics["logits"])


@contextmanager
def distributed_trainer(settings: ClassifySettings, context: Context) -> Iterator[ModelTrainer]:
    """Yield a trainer while the stage's ranks form a process group."""
    with init_distributed(context, settings.resources) as hardware:
        yield ModelTrainer(context, hardware)


def _save(estimator: Estimator, adjustment: LogitAdjustment, train: Examples) -> Metrics:
    estimator.save(adjustment)
    sync_and_checksum(estimator.folder)
    metrics: Metrics = {"bias": adjustment.bias.round(4).tolist()}
    if estimator.settings.calibrate:
        metrics["scale"] = adjustment.scale
    if train.task.has_thresholds:
        thresholds = train.task.probabilities(-adjustment.bias).round(4).tolist()
        metrics["thresholds"] = dict(zip(train.labels, thresholds, strict=True))
    return metrics
