"""What is written beside a trained classifier: its answers, its baselines' and its domain."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ...core.files import write_json
from ...core.stage import Metrics
from ...inference.classifier import Classifier
from ...inference.formats import DOMAIN
from ...scoring.domain import Domain
from ...tasks import TASKS
from ...tasks.task import Adjustment, Task
from ..evaluation import Evaluator
from .examples import Examples
from .methods.linear import train_tfidf
from .runs import Finished
from .selection import at_thresholds

BASELINE_ROWS = 50_000  # beyond which the TF-IDF baseline learns from a sample, to bound its memory
FEWEST_VECTORS, MOST_VECTORS = 25, 500  # to tell where the texts of a domain lie


@dataclass(frozen=True)
class Outcome:
    """Of training with a dev split, or with folds."""

    shipped: Finished
    facts: Metrics
    learnt: Examples
    unlearnt: Examples | None  # rows that have not shaped the classifier's vectors, as new texts will not have
    # Given the shipped model and a folder, it writes the held-out answers and the baselines', and returns more facts.
    write: Callable[[Classifier, Path], Metrics]


def about(task: Task) -> Metrics:
    return {"labels": task.names, "task": task.name, "metric": task.metric}


def write_answers(evaluator: Evaluator, name: str, classifier: Classifier, folder: Path) -> None:
    split = evaluator.splits[name]
    evaluator.write_logits(name, classifier.logits(split["text"], split.get("context")), folder)


def write_baselines(
    evaluator: Evaluator, names: Iterable[str], train: Examples, thresholds: Examples | Adjustment, folder: Path
) -> Adjustment:
    """They learn `train`, as the model did. Returns TF-IDF's `thresholds`, which may be given as dev rows."""
    task, adjustment = train.task, Adjustment(np.zeros(len(train.labels)))
    linear = None if TASKS[task.name].per_token else train_tfidf(train.sample(BASELINE_ROWS))
    if isinstance(thresholds, Adjustment):
        adjustment = thresholds
    elif linear:
        adjustment = at_thresholds(linear.logits(thresholds.texts, thresholds.contexts), thresholds)
    for name in names:
        split = evaluator.splits[name]
        learnt, asked = zip(train.texts, train.truths, strict=True), zip(split["text"], split["label"], strict=True)
        systems = task.guesses(list(learnt), list(asked))
        if linear:
            systems["tfidf"] = task.predictions(adjustment(linear.logits(split["text"], split.get("context"))))
        for system, predictions in systems.items():
            evaluator.write(name, predictions, folder / system)
    return adjustment


def save_domain(classifier: Classifier, train: Examples, unlearnt: Examples | None, folder: Path) -> None:
    vectors, classes = None, train.targets
    if unlearnt and len(unlearnt.texts) >= FEWEST_VECTORS:
        unlearnt = unlearnt.sample(MOST_VECTORS)
        vectors, classes = classifier.read(unlearnt.texts, unlearnt.contexts)[1], unlearnt.targets
    write_json(folder / DOMAIN, asdict(Domain.of(train.sample(BASELINE_ROWS).texts, vectors, classes)))
