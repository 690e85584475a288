"""Training one model after another in the work folder. A finished run is never repeated."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import Stopped
from ...core.files import empty_folder, read_json, seal, write_json
from ...core.progress import say
from ...core.ranks import from_leader, joined, summed
from ...core.stage import Context, Metrics
from ..splits import load_splits
from . import methods
from .examples import train_and_dev
from .neural import train_network
from .selection import dev_score, tuned_bias
from .settings import NEURAL_METHODS, ClassifySettings


@dataclass(frozen=True)
class Finished:
    folder: Path
    settings: ClassifySettings
    facts: Metrics  # with `dev_score` and `bias`


class Runs:
    def __init__(
        self, settings: ClassifySettings, context: Context, method: Callable[[methods.Run], methods.Trained]
    ) -> None:
        self.settings, self.context, self.method = settings, context, method
        self.on_every_rank = settings.method in NEURAL_METHODS
        self.splits = load_splits(settings.data, "label")
        train, dev = train_and_dev(self.splits, settings, refit=False)
        dev_score(np.zeros((len(dev.texts), len(train.labels))), dev, settings.select_by)  # fails early on a bad name

    def trial(self, number: int, changes: dict[str, Any], seed: int) -> Finished:
        name = f"trial-{number + 1}-seed-{seed}" if self.settings.parts > 1 else ""
        return self.train(name, self.settings.changed(**changes, seed=seed))

    def refit(self, chosen: Finished) -> Finished:
        epochs = {"epochs": chosen.facts["best_epoch"]} if "best_epoch" in chosen.facts else {}
        return self.train("refit", chosen.settings.changed(**epochs), inherited_bias=chosen.facts["bias"])

    def train(self, name: str, settings: ClassifySettings, inherited_bias: list[float] | None = None) -> Finished:
        """Every rank must call this."""
        context, home = self.context, self.context.work / name
        folder, record = home / "model", home / "result.json"
        if not from_leader(record.exists()):
            # A network stops between its steps; the other methods can only stop between runs.
            if not self.on_every_rank and summed([context.should_stop])[0]:
                raise Stopped("the finished runs are saved.")
            refits = inherited_bias is not None
            train, dev = train_and_dev(self.splits, settings, refits)
            run = methods.Run(settings, train, dev, folder, home / "snapshot.safetensors", refits)
            if context.leads:
                empty_folder(folder)
                if name:
                    say(f"{context.name}: {name}")
                write_json(record, _finish(run, self.method(run), inherited_bias))
                run.snapshot.unlink(missing_ok=True)
            elif self.on_every_rank:
                self.method(run)
        return Finished(folder, settings, from_leader(read_json(record) if context.leads else {}))


def _finish(run: methods.Run, trained: methods.Trained, inherited_bias: list[float] | None) -> Metrics:
    bias = np.array(inherited_bias or [0.0] * len(run.dev.labels))
    if run.settings.tune_bias and not run.refits:
        bias = tuned_bias(trained.dev_logits, run.dev, run.settings.select_by)
    trained.save(bias)
    seal(run.folder)
    score = dev_score(trained.dev_logits + bias, run.dev, run.settings.select_by)
    return trained.facts | {"dev_score": score, "bias": bias.round(4).tolist()}


@contextmanager
def runs_of(settings: ClassifySettings, context: Context) -> Iterator[Runs]:
    with joined(context, settings.resources) as hardware:
        network = partial(train_network, context=context, hardware=hardware)
        yield Runs(
            settings, context, {"tfidf": methods.tfidf, "average": methods.average}.get(settings.method, network)
        )
