"""The explain stage, which ablates heads, attributes predictions to words, and tests those attributions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from ..core.files import write_json
from ..core.progress import StepProgress, say, warn
from ..core.stage import Context, Metrics
from ..core.stateless_random import random_bits
from ..corpus.dataset import stored_task
from ..corpus.lexicon import Lexicon
from ..finetune.contamination import SeenData
from ..finetune.splits import load_splits, rows_of
from ..inference.formats import config_of
from ..inference.loading import load_classifier
from ..inference.neural import NeuralClassifier
from ..tasks import SINGLE_LABEL, task_name
from .ablation import (
    EXHAUSTIVE_HEADS,
    Ablation,
    AblationScores,
    Head,
    HeadSearch,
    affordable_rows,
    all_heads,
    exposes_attention,
    head_grid,
    max_head_sets,
    search_heads,
)
from .attribution import Explanation, TokenizedText, build_explanation, comprehensiveness, tokenize_texts, trace_texts
from .audits.base import AuditContext
from .settings import HEADS_FILE, TEXTS_FILE, WORDS_FILE, ExplainSettings
from .word_statistics import AttentionStatistics, cue_words


@dataclass(frozen=True)
class Sample:
    """Texts from the dev split, in an order such that every prefix is a stratified sample."""

    ids: list[str]
    texts: list[TokenizedText]
    truth: NDArray[np.int64]
    available: int


def run(settings: ExplainSettings, context: Context) -> Metrics:
    statistics = AttentionStatistics(Lexicon(settings.lexicons))
    classifier = _load_classifier(Path(settings.classifier))
    network, labels = classifier.network, classifier.labels
    sample = _sample_dev(settings, classifier, SeenData.of(settings.classifier, context))
    heads, audits = all_heads(network), AuditContext(classifier, sample.texts, settings, context).audits()
    ablation, by_layer, searches = _ablate(classifier, sample, settings, context)
    class_heads = [each.class_heads for each in searches]

    say(f"{context.name}: explaining {len(sample.texts):,} of {sample.available:,} dev texts")
    by_row: dict[int, Explanation] = {}
    for row, trace in trace_texts(network, sample.texts):
        statistics.add(sample.texts[row].words, trace.received)
        by_row[row] = build_explanation(sample.texts[row], trace, labels, class_heads)
    explanations = [by_row[row] for row in sorted(by_row)]
    faithful = comprehensiveness(network, sample.texts, explanations, settings.seed)
    if unfaithful := [method for method, metrics in faithful.items() if not metrics["faithful"]]:
        warn(f"{context.name}: these methods are not shown to rank words better than chance: {', '.join(unfaithful)}.")

    statistics.write(context.output / WORDS_FILE, heads)
    _write_texts(context.output / TEXTS_FILE, sample, explanations, labels)
    by_head = {
        "intact": _scores(ablation.intact, labels),
        "layers": [_scores(scores, labels) for scores in by_layer],
        "heads": _head_metrics(heads, ablation, statistics),
        "search": {label: _search_metrics(each) for label, each in zip(labels, searches, strict=True)},
    }
    write_json(context.output / HEADS_FILE, by_head)
    metrics: Metrics = {
        "dev_rows": sample.available,
        "rows": len(sample.texts),
        "ablation_rows": len(ablation.truth),
        "texts_cut": classifier.texts_cut,
        **dict(zip(("layers", "heads"), head_grid(network), strict=True)),
        "head_sets": len(ablation.scores) - 1,
        "exhaustive": len(heads) <= EXHAUSTIVE_HEADS,
        "class_heads": {label: list(map(str, own)) for label, own in zip(labels, class_heads, strict=True)},
        "cue_words": {label: cue_words(explanations, label) for label in labels},
        "faithfulness": faithful,
        "lexicons": statistics.coverage(),
        "polarity_ratio": _polarity_ratios(statistics, heads, dict(zip(labels, class_heads, strict=True))),
    }
    for name, audit in audits.items():
        say(f"{context.name}: running the {name} audit")
        metrics.setdefault("audits", {})[name] = audit()
    return metrics


def _load_classifier(folder: Path) -> NeuralClassifier:
    if (task := task_name(config_of(folder))) != SINGLE_LABEL:
        raise UserError(f"classifier: this stage takes a single-label classifier, and this is a {task} model.")
    if not exposes_attention(classifier := load_classifier(folder)):
        raise UserError(
            "classifier: this stage looks inside the attention of a BERT, an ALBERT or te, and this model is none of "
            "them. `tuitbert explain` can still rank the words of a text, by leaving each out."
        )
    classifier.network.requires_grad_(False)
    return classifier


def _sample_dev(settings: ExplainSettings, classifier: NeuralClassifier, seen: SeenData) -> Sample:
    """Sample the dev texts that the classifier was not trained on. The test split is never read."""
    if (task := stored_task(settings.data)) != classifier.task.name:
        raise UserError(f"data: its task is {task}, and the classifier's is {classifier.task.name}.")
    dev = load_splits(settings.data, "label")["dev"]
    if not (unseen := np.flatnonzero(~seen.was_trained_on(dev["text"])).tolist()):
        raise UserError(
            "classifier: it was trained on every dev text of data, so its scores on them would be inflated. "
            "Name one that was trained without refit or folds, or a dataset with other dev texts."
        )
    dev = rows_of(dev | {"id": [each or str(row) for row, each in enumerate(dev["id"], 1)]}, unseen)
    if unknown := sorted(set(dev["label"]) - set(classifier.labels)):
        raise UserError(f"data: the labels {unknown} are not among the classifier's {classifier.labels}.")
    truth = np.array(list(map(classifier.labels.index, dev["label"])))
    rows = _stratified_order(truth, settings.seed)[: settings.rows]
    contexts = [dev["context"][row] for row in rows] if "context" in dev else None
    texts = tokenize_texts(classifier, [dev["text"][row] or "" for row in rows], contexts)
    if not (kept := {row: text for row, text in zip(rows, texts, strict=True) if text.words}):
        raise UserError("data: the classifier reads no word in the sampled dev texts.")
    ids = [dev["id"][row] for row in kept]
    return Sample(ids, list(kept.values()), truth[list(kept)], len(truth))


def _stratified_order(truth: NDArray, seed: int) -> list[int]:
    shuffled, positions = np.argsort(random_bits(seed, np.arange(len(truth)))), np.zeros(len(truth))
    for label in np.unique(truth):
        members = shuffled[truth[shuffled] == label]
        positions[members] = np.arange(len(members)) / len(members)
    return np.argsort(positions, kind="stable").tolist()


def _ablate(
    classifier: NeuralClassifier, sample: Sample, settings: ExplainSettings, context: Context
) -> tuple[Ablation, list[AblationScores], list[HeadSearch]]:
    network, sequences = classifier.network, [text.tokens for text in sample.texts]
    heads, (layers, _) = all_heads(network), head_grid(network)
    passes = 1 + layers + max_head_sets(len(heads), settings.head_sets)
    rows = min(len(sequences), settings.ablation_rows or affordable_rows(network, sequences, passes))
    with StepProgress(context, 0, passes) as progress:
        steps = count(1)

        def advance() -> None:
            progress.update(next(steps), f"ablating heads on {rows:,} texts")

        ablation = Ablation(network, sequences[:rows], sample.truth[:rows], classifier.labels, advance)
        for head in heads:
            ablation.without_heads([head])
        by_layer = [ablation.without_layer(layer) for layer in range(layers)]
        return ablation, by_layer, search_heads(ablation, heads, settings.head_sets)


def _scores(scores: AblationScores, labels: Sequence[str]) -> dict[str, Any]:
    f1 = dict(zip(labels, scores.f1.round(4).tolist(), strict=True))
    return {"macro_f1": round(scores.macro_f1, 4), "loss": round(scores.loss, 6), "f1": f1}


def _head_metrics(heads: Sequence[Head], ablation: Ablation, statistics: AttentionStatistics) -> dict[str, Any]:
    groups, ratio = statistics.by_group(), statistics.polarity_ratio() if statistics.polar().any() else None
    return {
        str(head): {
            "off": _scores(ablation.without_heads([head]), ablation.labels),
            "received": {group: round(float(means[head]), 6) for group, means in groups.items()},
            "polarity_ratio": None if ratio is None else round(float(ratio[head]), 2),
            "words": statistics.per_piece.highest(head),
        }
        for head in heads
    }


def _search_metrics(found: HeadSearch) -> dict[str, Any]:
    return {
        "harmful_sets": len(found.harmful),
        "counts": {str(head): times for head, times in found.counts.items()},
        "f1_drops": {"+".join(map(str, heads)): round(drop, 4) for heads, drop in found.drops.items()},
    }


def _polarity_ratios(
    statistics: AttentionStatistics, heads: Sequence[Head], class_heads: dict[str, list[Head]]
) -> Metrics:
    if not (polar := statistics.polar()).any():
        return {}
    ratio = statistics.polarity_ratio()

    def mean(chosen: Sequence[Head]) -> float | None:
        return round(float(np.mean([ratio[head] for head in chosen])), 2) if chosen else None

    classes = {
        label: {"class_heads": mean(own), "other_heads": mean([head for head in heads if head not in own])}
        for label, own in class_heads.items()
    }
    return {"all_words": round(100 * float(polar.mean()), 2), "classes": classes}


def _write_texts(path: Path, sample: Sample, explanations: Sequence[Explanation], labels: Sequence[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for name, truth, each in zip(sample.ids, sample.truth, explanations, strict=True):
            print(json.dumps({"id": name, "truth": labels[truth]} | each.to_json(), ensure_ascii=False), file=file)
