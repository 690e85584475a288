"""The evaluator, through which every stored score passes. It leaves out the contaminated rows.

Models, baselines and seeds all write their predictions to a folder, and are scored from there on the same rows. The
folder has an `id<TAB>label` file for each split and variant, as shared tasks require.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.stage import Metrics
from ..corpus.settings import WHOLE_SPLIT
from ..scoring.resampling import design_effect, widen_interval
from ..tasks import TASKS
from ..tasks.formatting import dump_prediction, load_prediction
from ..tasks.task import Prediction, Task
from .contamination import LeftOut, Mask, evaluation_splits, fold_groups
from .scores import BASELINES, CROSS_VALIDATION, by_variant
from .splits import Columns, Splits, drawn_at_random, ids_of, rows_by_variant, scored_rows

# With fewer rows outside the majority class than this, even a good model may predict that class for all of them.
MIN_MINORITY_ROWS = 10
PREDICTIONS = "predictions"
LEFT_OUT = "left_out.json"  # the numbers of the contaminated rows, which give no score, by split


@dataclass(frozen=True)
class Evaluator:
    task: Task
    dataset: Splits
    settings: Mapping[str, Any]  # the stage's settings, as its manifest has them
    left_out: LeftOut

    @cached_property
    def splits(self) -> dict[str, Columns]:
        return evaluation_splits(self.dataset, self.settings)

    @property
    def metric(self) -> str:
        """The metric to show, which is the one that selects the model. A loss is no score, so it gives the main one."""
        selecting = self.settings.get("select_by")
        # Where `macro_f1` is a task's metric it is the main one, and it once stood for that of any task.
        return self.task.metric if selecting in (None, "loss", "macro_f1") else selecting

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """The group of each cross-validated row. A group is never split between folds."""
        return fold_groups(self.splits[CROSS_VALIDATION], self.settings["group_by"])

    def clean_mask(self, name: str) -> Mask:
        """Mark the rows of a split that have a label and are not contaminated."""
        mask = np.array([label is not None for label in self.splits[name]["label"]])
        mask[self.left_out[name]] = False
        return mask

    def evaluation_mask(self, name: str) -> Mask:
        """Mark the rows that give a split's overall score. In cross-validation they also select the model."""
        mask, rows = self.clean_mask(name), self.splits[name]
        if name != CROSS_VALIDATION:
            return mask
        variants = self.settings["select_on"] or set(self.settings["train_on"]) & set(self.dataset["dev"]["variant"])
        mask &= np.isin(rows["variant"], list(variants or rows["variant"]))
        # Rows from `suggest` are harder than the rest, so they are scored only if there are no others.
        return at_random if (at_random := mask & drawn_at_random(rows)).any() else mask

    def write_predictions(self, name: str, predictions: Sequence[Prediction], folder: Path) -> None:
        """Write the predictions for a split. Those of cross-validation include dev's, which are written too."""
        write_labels([dump_prediction(self.task, each) for each in predictions], name, self.splits[name], folder)
        if name == CROSS_VALIDATION:
            self.write_predictions("dev", predictions[len(self.dataset["train"]["text"]) :], folder)

    def write_logits(self, name: str, logits: Any, folder: Path) -> None:
        """Write the predictions that these logits give, and their probabilities."""
        self.write_predictions(name, self.task.predictions(logits), folder)
        if not TASKS[self.task.name].per_token:
            write_probabilities(probabilities := self.task.probabilities(logits), name, folder)
            if name == CROSS_VALIDATION:
                write_probabilities(probabilities[len(self.dataset["train"]["text"]) :], "dev", folder)

    def read_predictions(self, name: str, folder: Path) -> list[Prediction]:
        return [load_prediction(self.task, line) for line in read_labels(name, self.splits[name], folder)]

    def scores(self, name: str, predictions: Sequence[Prediction], among: Mask | None = None) -> Metrics:
        """Return the scores of each variant on its clean rows, or on those of them that `among` marks."""
        split, excluded = self.splits[name], [] if among is None else np.flatnonzero(~among).tolist()
        return {
            variant: self.task.scores(
                [predictions[row] for row in rows], [split["label"][row] for row in rows], [self.metric]
            )
            for variant, rows in scored_rows(split, "label", [*self.left_out[name], *excluded]).items()
        }

    def report(self, folder: Path, seeds: Sequence[int] = ()) -> Metrics:
        """Return the scores of the predictions in `folder`: the model's, its baselines' and each seed's."""
        metrics = self._scores_by_split(folder) | {"metric": self.metric}
        baselines = [system for system in BASELINES if (folder / system).is_dir()]
        metrics["baselines"] = {system: _summary(self._scores_by_split(folder / system)) for system in baselines}
        if by_seed := [self._scores_by_split(seed_folder(folder, seed)) for seed in seeds]:
            metrics["seeds"] = {name: self._seed_statistics([each[name] for each in by_seed]) for name in by_seed[0]}
        return metrics

    def has_constant_predictions(self, folder: Path) -> bool:
        """Return whether the predictions for some split are all the same, though it has many rows of other labels."""
        for name, split in self.splits.items():
            references = [each for each in split["label"] if each is not None]
            minority = len(references) - max(Counter(map(str, references)).values(), default=0)
            if minority >= MIN_MINORITY_ROWS and is_constant(self.read_predictions(name, folder), references):
                return True
        return False

    def _scores_by_split(self, folder: Path) -> Metrics:
        metrics = {}
        for name in (name for name in self.splits if self.evaluation_mask(name).any()):
            score = self._cross_validation_scores if name == CROSS_VALIDATION else self.scores
            metrics[name] = score(name, self.read_predictions(name, folder))
        return metrics

    def _cross_validation_scores(self, name: str, predictions: list[Prediction]) -> Metrics:
        rows, mask = self.splits[name], self.evaluation_mask(name)
        rounds = np.array(rows.get("round", [None] * len(predictions)), object)
        variants = self.scores(name, predictions, mask)
        if (mask != self.clean_mask(name)).any():  # a variant outside the mask is still reported
            variants = self.scores(name, predictions) | variants
        return self._with_clustered_intervals(variants.pop(WHOLE_SPLIT), predictions, mask) | {
            "variants": variants,
            "rounds": {
                each: self.scores(name, predictions, rounds == each)[WHOLE_SPLIT]
                for each in sorted(filter(None, set(rounds[self.clean_mask(name)])))
            },
            "only_suggested": not (mask & drawn_at_random(rows)).any(),
            "folds": self.settings["folds"],
        }

    def _with_clustered_intervals(self, scores: Metrics, predictions: list[Prediction], mask: Mask) -> Metrics:
        """Widen the intervals by the design effect, since the bootstrap takes the rows of a group for independent."""
        rows, split = np.flatnonzero(mask), self.splits[CROSS_VALIDATION]
        errors = [self.task.describe_error(split["text"][row], split["label"][row], predictions[row]) for row in rows]
        factor = design_effect(np.array([error.size for error in errors]), self.groups[rows]) ** 0.5
        intervals = scores["intervals"].items()
        return scores | {
            "intervals": {name: widen_interval(scores[name], each, factor, name) for name, each in intervals}
        }

    def _seed_statistics(self, by_seed: list[Metrics]) -> Metrics:
        """Return, for each variant, every seed's scores and the mean and standard deviation of the shown metric."""
        statistics, names = {}, [*TASKS[self.task.name].metrics, self.metric]
        for variant in by_seed[0]:
            values = {metric: [each[variant][metric] for each in by_seed] for metric in names}
            main = values[self.metric]
            statistics[variant] = {"mean": round(fmean(main), 4), "std": round(stdev(main), 4), **values}
        return statistics


def task_summary(task: Task) -> Metrics:
    """Return what a manifest's metrics say about the task."""
    return {"labels": task.names, "task": task.name, "metric": task.metric}


def is_constant(predictions: Sequence[Prediction], references: Sequence[Any]) -> bool:
    """Return whether the predictions are all the same, or for ratings nearly so, though the references are not."""
    if isinstance(predictions[0], float):
        return bool(np.std(predictions) < 0.01 * np.std(references))
    return all(each == predictions[0] for each in predictions) and any(each != references[0] for each in references)


def _summary(metrics: Metrics) -> Metrics:
    """Return a baseline's scores by split and variant, without the details."""
    details = ("classes", "confusion", "variants", "rounds", "only_suggested", "folds")
    return {
        name: {
            variant: {key: value for key, value in figures.items() if key not in details}
            for variant, figures in (by_variant(scores) if name == CROSS_VALIDATION else scores).items()
        }
        for name, scores in metrics.items()
    }


def seed_folder(predictions: Path, seed: int) -> Path:
    return predictions / f"seed-{seed}"


def write_probabilities(probabilities: NDArray, name: str, folder: Path) -> None:
    np.save(folder / f"{name}.probabilities.npy", probabilities.astype(np.float32))


def read_probabilities(name: str, folder: Path) -> NDArray[np.float64] | None:
    file = folder / f"{name}.probabilities.npy"
    return np.load(file).astype(np.float64) if file.exists() else None


def labels_file(name: str, variant: str, folder: Path) -> Path:
    return folder / f"{name}.{variant}.tsv"


def write_labels(labels: Sequence[str], name: str, split: Columns, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path, prefixes in _files(name, split, folder):
        path.write_text("".join(f"{prefix}{labels[row]}\n" for row, prefix in prefixes.items()), encoding="utf-8")


def read_labels(name: str, split: Columns, folder: Path) -> list[str]:
    """Return the stored labels in the order of the split's rows."""
    labels = [""] * len(split["text"])
    for path, prefixes in _files(name, split, folder):
        for (row, prefix), line in zip(prefixes.items(), path.read_bytes().decode().split("\n")[:-1], strict=True):
            labels[row] = line.removeprefix(prefix)
    return labels


def _files(name: str, split: Columns, folder: Path) -> Iterator[tuple[Path, dict[int, str]]]:
    """Yield each variant's file, with the prefix of the line of each of its rows."""
    ids = ids_of(split)
    for variant, rows in rows_by_variant(split).items():
        yield labels_file(name, variant, folder), {row: f"{ids[row]}\t" for row in rows}
