"""What `train` and `shares` make of 150 random labels, over many draws.

    TUITBERT_DATA=data python benchmarks/few_labels.py tass

Labels are drawn from the train files. Models are scored on TASS 2020's dev files, or on IroSvA's test files. Shares
are those of the train files, whole and by variant, and of the files scored.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from draws import LABELS, draw, pooled, task
from in_process import MINILM, examples, folds_of, logits_of
from scipy.special import softmax

from tuitbert.corpus.minhash import text_keys
from tuitbert.corpus.readers import Record
from tuitbert.finetune.classify.selection import dev_score
from tuitbert.finetune.exposure import Exposure
from tuitbert.inference.classifier import Classifier, Contexts, Floats
from tuitbert.labelling.prevalence import estimate_prevalence
from tuitbert.labelling.quantifiers import LabelledSample, adjusted_count, prediction_powered
from tuitbert.labelling.recipe import classifier_stage, sentiment_phrases
from tuitbert.labelling.validation import ValidationSet
from tuitbert.scoring.calibration import reliability
from tuitbert.scoring.classification import classification_scores
from tuitbert.tasks.single_label import SingleLabel


class Remembered(Classifier):
    def __init__(self, labels: list[str], logits: dict[str, Floats]) -> None:
        self.task, self.known = SingleLabel(labels), logits

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Floats:
        return np.array([self.known[text] for text in texts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["tass", "irosva"])
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--labels", type=int, default=LABELS)
    options = parser.parse_args()
    variants, scored = task(options.task)
    figures = defaultdict(list)
    for number in range(options.draws):
        result = one_draw(draw(pooled(variants), number, options.labels), variants, pooled(scored))
        scores = (f"{name[12:]} {value:.1f}" for name, value in result.items() if name.startswith("macro-F1 of "))
        print(f"draw {number}:", "; ".join(scores), flush=True)
        for name, value in result.items():
            figures[name].append(value)
    for name, values in figures.items():
        print(f"{name:64} {np.mean(values):7.3f} ± {np.std(values):.3f}")


def one_draw(rows: list[Record], variants: dict[str, list[Record]], scored: list[Record]) -> dict[str, float]:
    labels, pool = sorted({row.label for row in scored}), pooled(variants)
    test, everything, phrases = examples(scored, labels), examples(scored + pool, labels), sentiment_phrases(labels)
    with folds_of(rows, classifier_stage("data", len(rows), MINILM, phrases)) as folds:
        honest, choice = folds.nested_out_of_fold_logits(folds.trials), folds.select(folds.trials)
        winner, train = choice.settings, folds.train_examples
        logits = choice.adjustment(logits_of(folds, winner, train, everything))
        held_out = softmax(honest, axis=1)
        others = {trial.method: (trial, train) for trial in folds.trials}
        first = folds.trials[0]
        others |= {f"prototypes, {name}": (first.changed(distance=name), train) for name in ("euclidean", "hyperbolic")}
        if phrases:
            others |= {f"{each.method}, no phrases": (each.changed(phrases={}), train) for each in folds.trials[:2]}
            one_each, nothing = {label: texts[:1] for label, texts in phrases.items()}, train.sample(0)
            others |= {"phrases alone": (first, nothing), "one phrase each": (first.changed(phrases=one_each), nothing)}
        by_method = {name: dev_score(logits_of(folds, *each, test), test, "macro_f1") for name, each in others.items()}
    true = dev_score(logits[: len(scored)], test, "macro_f1")
    rest = np.flatnonzero(~np.isin(everything.texts, [*train.texts, *test.texts]))
    at_home = dev_score(logits[rest], everything.take(rest), "macro_f1")
    printed = classification_scores(honest.argmax(axis=1).tolist(), folds.examples.targets.tolist())
    low, high = printed["intervals"]["macro_f1"]
    figures = {
        "macro-F1 of what train picks": true,
        **{f"macro-F1 of {name}": score for name, score in by_method.items()},
        **{f"picks {trial.method}": trial == winner for trial in folds.trials},
        "printed score less the true one": printed["macro_f1"] - true,
        "printed score less that on the rest of the train files": printed["macro_f1"] - at_home,
        "printed interval holds the true score": low <= true <= high,
        "calibration error": reliability(softmax(logits[: len(scored)], axis=1), test.targets)["error"],
    }
    own = [Record(0, None, text, label) for text, label in zip(train.texts, folds.rows["label"], strict=True)]
    validation = ValidationSet(own, held_out, labels, Exposure())
    vars(validation)["training_keys"] = frozenset(text_keys(train.texts))  # there is no stored model to ask
    model, names = Remembered(labels, dict(zip(everything.texts, logits, strict=True))), []
    for variant, records in variants.items():
        names += [variant] * len(records)
    answers = validation.out_of_sample_proba(model, pool)
    whole, *groups = estimate_prevalence(pool, answers, validation, names)
    [elsewhere] = estimate_prevalence(scored, validation.out_of_sample_proba(model, scored), validation)
    sample = LabelledSample(held_out, train.targets, np.zeros(len(own), bool))
    borrowed = [
        (adjusted_count(sample, answers[np.array(names) == variant], answers.mean(axis=0)), records)
        for variant, records in variants.items()
    ]
    blank = np.full((len(pool), len(labels)), 1 / len(labels))
    alone = prediction_powered(LabelledSample(blank[: len(own)], train.targets, np.ones(len(own), bool)), blank)
    intervals = {
        "the train files": [(whole.prevalence, pool)],
        "the train files, from the labels alone": [(alone, pool)],
        "each variant": [(group.prevalence, variants[group.name]) for group in groups],
        "each variant, without labels of its own": borrowed,
        "the files scored": [(elsewhere.prevalence, scored)],
    }
    for name, pairs in intervals.items():
        truth = np.array([np.bincount(examples(records, labels).targets) / len(records) for _, records in pairs])
        _, low, high = np.array([shares for shares, _ in pairs]).swapaxes(0, 1)
        figures[f"shares of {name}: hold the truth"] = ((low <= truth) & (truth <= high)).mean()
        figures[f"shares of {name}: half-width"] = 50 * (high - low).mean()
    return figures


if __name__ == "__main__":
    main()
