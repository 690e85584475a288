"""What the stage needs of a method, and the two methods that train no network."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....core.errors import UserError
from ....core.files import link_or_copy, write_json
from ....core.progress import warn
from ....core.ranks import Hardware
from ....core.stage import Context, Metrics
from ....inference.average import in_order, mixed
from ....inference.classifier import Floats
from ....inference.formats import AVERAGE, CONFIG, config_of
from ....inference.loading import load_classifier
from ....tasks import task_of
from ....tokenizer.conventions import carry_conventions
from ...predictions import HELD_OUT, PREDICTIONS, read_probabilities
from ...splits import has_learnt_dev, load_splits, manifest_of, pooled
from ..examples import Examples
from ..settings import ClassifySettings
from .linear import train_tfidf

Prepare = Callable[[Any], None]  # alters a `Network` before it is trained


@dataclass(frozen=True)
class Trained:
    dev_logits: Any  # as a classifier gives them
    save: Callable[[Floats, float], None]  # into the run's folder, with a bias added to the logits and then a scale
    facts: Metrics


@dataclass(frozen=True)
class Run:
    """One model to train."""

    settings: ClassifySettings
    train: Examples
    dev: Examples
    folder: Path
    snapshot: Path
    blind: bool  # dev must choose nothing, because train includes it or because it is to give an honest score
    context: Context
    hardware: Hardware
    prepare: Prepare | None = None


def tfidf(run: Run) -> Trained:
    classifier = train_tfidf(run.train, run.settings.cost, run.settings.class_weights)

    def save(bias: Floats, scale: float) -> None:
        classifier.tensors["bias"] = (classifier.tensors["bias"] + bias) * scale
        classifier.tensors["weight"] *= scale
        classifier.save(run.folder)

    return Trained(classifier.logits(run.dev.texts, run.dev.contexts), save, {})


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

    return Trained(mixed(run.dev.task, [_opinion(member, run) for member in members], weights), save, {})


def _opinion(member: Path, run: Run) -> Floats:
    """A member's opinions on dev: if it was cross-validated on this data, those from before it learnt it."""
    data, dev, manifest = run.settings.data or "", run.dev, manifest_of(member)
    task = task_of(config_of(member))
    if task.name != dev.task.name:
        raise UserError(f"members: {member} is a {task.name} model, and the dataset's task is {dev.task.name}.")
    learnt_from = [each["fingerprint"] for each in manifest.get("inputs", {}).get("data", [])]
    same_data = manifest_of(Path(data)).get("fingerprint") in learnt_from
    held_out = read_probabilities(HELD_OUT, member / PREDICTIONS) if same_data else None
    if held_out is not None:
        rows = Examples.of(dev.task, (pooled(load_splits(data, "label")), []))
        places = {pair: row for row, pair in enumerate(rows.pairs)}
        probabilities = held_out[[places[pair] for pair in dev.pairs]]
    elif same_data and run.settings.folds:
        raise UserError(f"members: {manifest['name']} has learnt these rows. To cross-validate it, give it folds too.")
    else:
        probabilities = task.opinions(load_classifier(member).logits(dev.texts, dev.contexts))
    if sorted(task.names) != dev.task.names:
        raise UserError(f"members: {member} has the labels {sorted(task.names)}, and the data has {dev.labels}.")
    if has_learnt_dev(member) and not run.settings.folds:
        warn(f"{member} was refitted on dev, so the average's dev scores, and what they choose, are inflated.")
    return in_order(probabilities, task.labels, dev.labels)


def _link_target(source: str, target: str) -> None:
    # A hub model's files are relative links into its cache.
    link_or_copy(Path(source).resolve(), target)
