"""Measure the error and the intervals of `shares` by group, over many draws of 150 labels.

    TUITBERT_DATA=data python benchmarks/shares.py

The groups are the topics and the months of the TASS general corpus, and the countries of TASS 2020's train files. There
are two labellers. One is the calibrated logistic regression of `frozen`, fitted anew on each draw's labels. The other
gives only labels, from such a regression on the other corpus. Each text is embedded once, and kept in `--cache`.
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from tuitbert.corpus.readers import read_records
from tuitbert.finetune.classify.methods.frozen import CachedEmbedder
from tuitbert.labelling.quantifiers import Survey, estimate
from tuitbert.labelling.recipe import FOLDS
from tuitbert.pipeline.api.labelling import DEFAULT_ENCODER
from tuitbert.pipeline.hub import model_snapshot
from tuitbert.scoring.calibration import fit_calibration

CLASSES = {"N": 0, "NEU": 1, "NONE": 1, "P": 2}  # as TASS 2020 merges them
ONE_HOT = np.eye(3)


class Corpus(NamedTuple):
    vectors: NDArray
    classes: NDArray
    groupings: dict[str, NDArray]


def read_corpora(embed: CachedEmbedder) -> list[Corpus]:
    data = Path(os.environ["TUITBERT_DATA"])
    general = data / "tass_general/general-train-tagged-3l.xml"
    tweets = {tweet.findtext("tweetid"): tweet for tweet in ElementTree.parse(general).getroot()}
    corpora = []
    for paths, groupings in (
        (
            [general],
            {
                "topic": lambda row: tweets[row.id].findtext("topics/topic"),
                "month": lambda row: tweets[row.id].findtext("date")[:7],
            },
        ),
        (sorted(data.glob("tass2020/task1/train/*.tsv")), {"country": lambda row: row.file}),
    ):
        rows = [row for path in paths for row in read_records(path) if row.text]
        groups = {name: np.unique(list(map(of, rows)), return_inverse=True)[1] for name, of in groupings.items()}
        corpora.append(
            Corpus(embed([row.text for row in rows]), np.array([CLASSES[row.label] for row in rows]), groups)
        )
    return corpora


def own_model(corpus: Corpus, rows: NDArray) -> NDArray:
    """Return the probabilities of a model trained on these rows, which for those rows are out of fold."""
    model, x, y = LogisticRegression(class_weight="balanced"), corpus.vectors[rows], corpus.classes[rows]
    logits = model.fit(x, y).decision_function(corpus.vectors)
    logits[rows] = cross_val_predict(model, x, y, cv=StratifiedKFold(FOLDS), method="decision_function")
    bias, scale = fit_calibration(logits[rows], y)
    return softmax((logits + bias) * scale, axis=1)


def group_means(values: NDArray, groups: NDArray, count: int) -> NDArray:
    """Return each group's mean, or that of all the values for a group without any."""
    return np.array([(values[groups == each] if each in groups else values).mean(axis=0) for each in range(count)])


def measure(survey: Survey, truth: NDArray, groups: NDArray, generator: np.random.Generator) -> dict[str, float]:
    count, rows = groups.max() + 1, survey.rows
    actual, ((value, low, high), differences) = group_means(truth, groups, count), estimate(survey, groups)
    counted = group_means(ONE_HOT[survey.predictions.argmax(axis=1)], groups, count)
    estimates = {"shares": value, "counting": counted, "labels": group_means(truth[rows], groups[rows], count)}
    large = np.bincount(groups[rows], minlength=count) >= 20
    return {
        **{name: np.abs(each - actual).mean() for name, each in estimates.items()},
        **{f"{name}, 20+": np.abs(each - actual)[large].mean() for name, each in estimates.items() if large.any()},
        "intervals hold": ((low <= actual) & (actual <= high)).mean(),
        "half-width": (high - low).mean() / 2,
        "differ": (differences.low > 0).any(),
        "differ if shuffled": (estimate(survey, generator.permutation(groups))[1].low > 0).any(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--labels", type=int, default=150)
    parser.add_argument("--cache", type=Path, default=Path("artifacts/.cache"))
    options = parser.parse_args()
    encoder = str(model_snapshot(DEFAULT_ENCODER, weights=True))
    corpora, figures = read_corpora(CachedEmbedder(encoder, "auto", 128, "cpu", options.cache)), defaultdict(list)
    for corpus, other in zip(corpora, reversed(corpora), strict=True):
        outsider = LogisticRegression(class_weight="balanced").fit(other.vectors, other.classes)
        answers, truth = ONE_HOT[outsider.predict(corpus.vectors)], ONE_HOT[corpus.classes]
        groupings = corpus.groupings | {f"all {len(truth):,} texts": np.zeros(len(truth), np.int64)}
        for generator in map(np.random.default_rng, range(options.draws)):
            rows = generator.choice(len(truth), options.labels, replace=False)
            for labeller, predictions in {"own": own_model(corpus, rows), "outside": answers}.items():
                survey = Survey(predictions, predictions[rows], truth[rows], rows)
                for name, groups in groupings.items():
                    figures[labeller, name].append(measure(survey, truth, groups, generator))
    for (labeller, name), draws in sorted(figures.items()):
        means = (f"{key} {100 * np.mean([each[key] for each in draws if key in each]):.1f}" for key in draws[0])
        print(f"{labeller} labeller, {name}: {'; '.join(means)}")


if __name__ == "__main__":
    main()
