"""The method `average`, an ensemble that takes the weighted mean of trained classifiers' probabilities."""

import shutil
from pathlib import Path

from ....core.errors import UserError
from ....core.files import link_or_copy, write_json
from ....core.stage import Context, Metrics
from ....corpus.submission import SUBMISSION
from ....inference.average import MEMBERS, ensemble_logits, reorder_labels
from ....inference.formats import AVERAGE, CONFIG, config_of
from ....inference.loading import load_classifier
from ....tasks import task_from_config
from ....tasks.task import Floats, LogitAdjustment
from ....tokenizer.conventions import copy_conventions
from ...contamination import SeenData
from ...evaluation import PREDICTIONS, read_probabilities
from ...splits import Splits, train_and_dev_rows
from ..examples import Examples
from ..settings import EnsembleSettings
from ..training import Estimator


class EnsembleEstimator(Estimator[EnsembleSettings]):
    def fit(self, train: Examples, dev: Examples | None) -> Metrics:
        self.task = train.task
        return {}

    def logits(self, examples: Examples) -> Floats:
        return members_logits(self.settings, examples, self.trainer.context)

    def save(self, adjustment: LogitAdjustment) -> None:
        by_products = shutil.ignore_patterns(
            ".*", PREDICTIONS, f"{SUBMISSION}*", "manifest.json", "log.jsonl", "tensorboard"
        )
        for number, member in enumerate(map(Path, self.settings.members)):
            copy = self.folder / MEMBERS / str(number)
            shutil.copytree(member, copy, ignore=by_products, copy_function=_link_to_target)
            copy_conventions(member, copy)
        config = {"model_type": AVERAGE, "labels": self.task.labels, "weights": _member_weights(self.settings)}
        config |= {"bias": adjustment.bias.tolist(), "scale": adjustment.scale}
        write_json(self.folder / CONFIG, config | self.task.config())


def members_logits(settings: EnsembleSettings, examples: Examples, context: Context) -> Floats:
    """Return the ensemble's logits for rows of train or dev, from its members' held-out predictions."""
    data = settings.data or ""
    probabilities = [_probabilities(Path(member), data, examples, context) for member in settings.members]
    return ensemble_logits(examples.task, probabilities, _member_weights(settings))


def _member_weights(settings: EnsembleSettings) -> list[float]:
    return settings.member_weights or [1.0] * len(settings.members)


def _probabilities(member: Path, data: str, examples: Examples, context: Context) -> Floats:
    """Return a member's probabilities. If it went on to train on these rows, they are those that it stored before."""
    task = task_from_config(config_of(member))
    if task.name != examples.task.name:
        raise UserError(f"members: {member} is a {task.name} model, and the dataset's task is {examples.task.name}.")
    if sorted(task.names) != examples.task.names:
        raise UserError(f"members: {member} has the labels {sorted(task.names)}, and the data has {examples.labels}.")
    if stored := SeenData.of(member, context).held_out_for(data):
        splits, probabilities = Splits(stored.dataset), read_probabilities(stored.split, stored.predictions)
        assert probabilities is not None
        predicted = Examples.from_split(task, splits.get(stored.split) or train_and_dev_rows(splits))
        row_of = {pair: row for row, pair in enumerate(predicted.pairs)}
        probabilities = probabilities[[row_of[pair] for pair in examples.pairs]]
    else:
        probabilities = task.probabilities(load_classifier(member).logits(examples.texts, examples.contexts))
    return reorder_labels(probabilities, task.labels, examples.labels)


def _link_to_target(source: str, target: str) -> None:
    # A hub model's files are relative symbolic links into its cache.
    link_or_copy(Path(source).resolve(), target)
