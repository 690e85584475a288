"""Measure what `train` achieves with 150 random labels, over many draws.

    TUITBERT_DATA=data python benchmarks/few_labels.py tass

Labels are drawn from the train files, and models are scored on TASS 2020's dev files or on IroSvA's test files. This
runs the code behind the command in one process, without saving models, so that each text is embedded only once.
"""

import argparse
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from tuitbert.core.stage import Context
from tuitbert.corpus import dataset
from tuitbert.corpus.gold import GoldReader
from tuitbert.corpus.readers import Record
from tuitbert.corpus.settings import DatasetSettings
from tuitbert.finetune.classify.cross_validation import CrossValidation
from tuitbert.finetune.classify.examples import Examples
from tuitbert.finetune.classify.selection import selection_score
from tuitbert.finetune.classify.settings import ClassifySettings
from tuitbert.finetune.classify.training import distributed_trainer
from tuitbert.finetune.splits import load_splits
from tuitbert.inference.classifier import Floats
from tuitbert.labelling.recipe import classifier_stage, sentiment_phrases
from tuitbert.pipeline.api.labelling import DEFAULT_ENCODER
from tuitbert.pipeline.hub import model_snapshot
from tuitbert.scoring.calibration import reliability_diagram
from tuitbert.scoring.scorers import classification_scores
from tuitbert.tasks.single_label import SingleLabel

Variants = dict[str, list[Record]]


def read_task(name: str) -> tuple[Variants, Variants]:
    """Return the train and test rows of each variant. IroSvA's Mexican test file has no labels, so it is left out."""
    data = Path(os.environ["TUITBERT_DATA"])
    if name == "tass":
        paths = sorted(data.glob("tass2020/task1/train/*.tsv"))
        test = {path.stem: read(path.parents[1] / "dev" / path.name) for path in paths}
        return {path.stem: read(path) for path in paths}, test
    stems = {variant: data / f"irosva2019/irosva.{variant}" for variant in ("cu", "es")}
    test = {variant: read(f"{stem}.test.csv", f"{stem}.test.truth.csv") for variant, stem in stems.items()}
    return {variant: read(f"{stem}.training.csv") for variant, stem in stems.items()}, test


def read(path: Path | str, *gold: str) -> list[Record]:
    return list(GoldReader(map(Path, gold)).texts(Path(path)))


def concatenate(variants: Variants) -> list[Record]:
    return [record for records in variants.values() for record in records]


def to_examples(rows: list[Record], labels: list[str]) -> Examples:
    return Examples(SingleLabel(labels), [row.text for row in rows], None, [row.label for row in rows])


@contextmanager
def cross_validation(rows: list[Record], stage: dict[str, Any]) -> Iterator[CrossValidation]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "rows.jsonl").write_text("".join(json.dumps({"text": r.text, "label": r.label}) + "\n" for r in rows))
        context = Context("benchmark", folder, folder)
        dataset.run(DatasetSettings(train=str(folder / "rows.jsonl")), context)
        settings = ClassifySettings(**{key: value for key, value in stage.items() if key != "kind"})
        with distributed_trainer(settings, context) as trainer:
            yield CrossValidation(settings, load_splits(temporary, "label"), trainer)


def fit_predict(folds: CrossValidation, settings: ClassifySettings, train: Examples, test: Examples) -> Floats:
    name = Path(tempfile.mkdtemp(dir=folds.trainer.context.work)).name
    return folds.trainer.held_out_logits(name, settings, train, test)


def score_each_method(folds: CrossValidation, test: Examples, has_phrases: bool) -> dict[str, float]:
    """Return the macro-F1 of each method that `train` tries, without calibration."""
    train = folds.train_examples
    runs = {trial.method: (trial, train) for trial in folds.trials}
    if has_phrases:
        runs |= {f"{trial.method} without phrases": (trial.changed(phrases={}), train) for trial in folds.trials[:2]}
        runs["phrases alone"] = folds.trials[0], train.sample(0)
    return {f"macro-F1 of {name}": selection_score(fit_predict(folds, *run, test), test) for name, run in runs.items()}


def measure_draw(rows: list[Record], variants: Variants, test_rows: list[Record], encoder: str) -> dict[str, float]:
    labels = sorted({row.label for row in test_rows})
    test, everything = to_examples(test_rows, labels), to_examples(test_rows + concatenate(variants), labels)
    phrases = sentiment_phrases(labels)
    with cross_validation(rows, classifier_stage("data", len(rows), encoder, phrases)) as folds:
        out_of_fold, choice = folds.nested_out_of_fold_logits(folds.trials), folds.select(folds.trials)
        train = folds.train_examples
        logits = choice.adjustment(fit_predict(folds, choice.settings, train, everything))
        by_method = score_each_method(folds, test, bool(phrases))
    test_logits = logits[: len(test_rows)]
    true_score = selection_score(test_logits, test)
    unseen = np.flatnonzero(~np.isin(everything.texts, [*train.texts, *test.texts]))
    in_distribution = selection_score(logits[unseen], everything.take(unseen))
    printed = classification_scores(out_of_fold.argmax(axis=1).tolist(), folds.examples.targets.tolist())
    low, high = printed["intervals"]["macro_f1"]
    return {
        "macro-F1 of what train picks": true_score,
        **by_method,
        "printed score minus the true score": printed["macro_f1"] - true_score,
        "printed score minus that on the rest of the train files": printed["macro_f1"] - in_distribution,
        "printed interval contains the true score": low <= true_score <= high,
        "calibration error": reliability_diagram(softmax(test_logits, axis=1), test.targets)["error"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["tass", "irosva"])
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--labels", type=int, default=150)
    parser.add_argument("--encoder", help="a model's folder, in place of the default encoder of train")
    options = parser.parse_args()
    encoder = options.encoder or str(model_snapshot(DEFAULT_ENCODER, weights=True))
    variants, test = read_task(options.task)
    pool, figures = concatenate(variants), defaultdict(list)
    for seed in range(options.draws):
        rows = [pool[row] for row in np.random.default_rng(seed).choice(len(pool), options.labels, replace=False)]
        result = measure_draw(rows, variants, concatenate(test), encoder)
        print(f"draw {seed}: macro-F1 {result['macro-F1 of what train picks']:.1f}", flush=True)
        for name, value in result.items():
            figures[name].append(value)
    for name, values in figures.items():
        print(f"{name:64} {np.mean(values):7.3f} ± {np.std(values):.3f}")


if __name__ == "__main__":
    main()
