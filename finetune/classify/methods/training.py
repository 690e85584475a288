"""What the stage needs of a method, and the two methods that train no network."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ....core.errors import UserError
from ....core.files import link_or_copy, write_json
from ....core.ranks import Hardware
from ....core.stage import Context, Metrics
from ....inference.average import in_order, mixed
from ....inference.classifier import Floats
from ....inference.formats import AVERAGE, CONFIG, config_of
from ....inference.loading import load_classifier
from ....tasks import task_of
from ....tokenizer.conventions import carry_conventions
from ...exposure import Exposure
from ...predictions import read_probabilities
from ...splits import Splits, pooled
from ..examples import Examples
from ..settings import ClassifySettings
from .linear import train_tfidf

Prepare = Callable[[Any], None]  # alters a `Network` before it is trained


@dataclass(frozen=True)
class Trained:
    dev_logits: Callable[[], Any]  # as a classifier gives them; a run that learns dev is never asked
    save: Callable[[Floats, float], None]  # into the run's folder, with a bias added to the logits and then a scale
    facts: Metrics


@dataclass(frozen=True)
class Run:
    """One model to train."""

    settings: ClassifySettings
    train: Examples
    dev: Examples  # empty if train includes it
    folder: Path
    snapshot: Path
    blind: bool  # dev must choose nothing, because it is to give an out-of-fold score
    context: Context
    hardware: Hardware
    prepare: Prepare | None = None
    last_epoch: int | None = None  # where to stop short of the schedule's end


def tfidf(run: Run) -> Trained:
    classifier = train_tfidf(run.train, run.settings.cost, run.settings.class_weights)

    def save(bias: Floats, scale: float) -> None:
        classifier.tensors["bias"] = (classifier.tensors["bias"] + bias) * scale
        classifier.tensors["weight"] *= scale
        classifier.save(run.folder)

    return Trained(partial(classifier.logits, run.dev.texts, run.dev.contexts), save, {})


def average(run: Run) -> Trained:
    members, labels = list(map(Path, run.settings.members)), run.dev.labels
    weights = run.settings.member_weights or [1.0] * len(members)

    def save(bias: Floats, scale: float) -> None:
        by_products = shutil.ignore_patterns(".*", "predictions", "manifest.json", "log.jsonl")
        for number, member in enumerate(members):
            copy = run.folder / "members" / str(number)
            shutil.copytree(member, copy, ignore=by_products, copy_function=_link_target)
            carry_conventions(member, copy)
        config = {"model_type": AVERAGE, "labels": labels, "weights": weights, "bias": bias.tolist()}
        config |= run.dev.task.config()
        write_json(run.folder / CONFIG, config | ({"scale": scale} if run.settings.calibrate else {}))

    return Trained(partial(ensemble_logits, run.settings, run.dev, run.context), save, {})


def ensemble_logits(settings: ClassifySettings, rows: Examples, context: Context) -> Floats:
    """For rows of train or dev. A member that went on to learn them answers as it did before."""
    opinions = [_opinion(Path(member), settings, rows, context) for member in settings.members]
    return mixed(rows.task, opinions, settings.member_weights or [1.0] * len(opinions))


def _opinion(member: Path, settings: ClassifySettings, rows: Examples, context: Context) -> Floats:
    task = task_of(config_of(member))
    if task.name != rows.task.name:
        raise UserError(f"members: {member} is a {task.name} model, and the dataset's task is {rows.task.name}.")
    if sorted(task.names) != rows.task.names:
        raise UserError(f"members: {member} has the labels {sorted(task.names)}, and the data has {rows.labels}.")
    if stored := Exposure.of(member, context).answers_before_dev(settings.data or ""):
        splits, probabilities = Splits(stored.dataset), read_probabilities(stored.split, stored.predictions)
        answered = Examples.of(rows.task, (splits.get(stored.split) or pooled(splits), []))
        places = {pair: row for row, pair in enumerate(answered.pairs)}
        assert probabilities is not None
        return in_order(probabilities[[places[pair] for pair in rows.pairs]], task.labels, rows.labels)
    return in_order(task.opinions(load_classifier(member).logits(rows.texts, rows.contexts)), task.labels, rows.labels)


def _link_target(source: str, target: str) -> None:
    # A hub model's files are relative links into its cache.
    link_or_copy(Path(source).resolve(), target)
