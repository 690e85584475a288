"""The explain stage: find the heads that carry each class, read every text, and test the explanations."""

import json
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import UserError
from ..core.files import write_json
from ..core.progress import StepProgress, say, warn
from ..core.stage import Context, Metrics
from ..corpus.lexicon import Lexicon
from ..finetune.exposure import Exposure
from ..inference.formats import config_of
from ..inference.loading import load_classifier
from ..inference.neural import NeuralClassifier
from ..tasks import SINGLE_LABEL, task_name
from .ablation import Ablation, Outcome, affordable_rows
from .audits.subject import Subject
from .faithfulness import faithfulness
from .heads import Head, grid_of, has_heads, heads_of
from .reading import read
from .relevance import Explanation, explanation
from .sample import Sample, sample_of
from .search import EXHAUSTIVE_HEADS, Search, most_sets, search
from .settings import HEADS_FILE, TEXTS_FILE, WORDS_FILE, ExplainSettings
from .vocabulary import Received, cue_words


def run(settings: ExplainSettings, context: Context) -> Metrics:
    received = Received(Lexicon(settings.lexicons))
    classifier = _with_heads(Path(settings.classifier))
    network, labels = classifier.network, classifier.labels
    sample = sample_of(settings, classifier, Exposure.of(settings.classifier, context))
    heads, audits = heads_of(network), Subject(classifier, sample, settings, context).audits()
    ablation, by_layer, searches = _switch_off(classifier, sample, settings, context)
    carriers = [each.carriers for each in searches]

    say(f"{context.name}: reading {len(sample.texts):,} of {sample.available:,} dev texts")
    by_row: dict[int, Explanation] = {}
    for row, reading in read(network, sample.texts):
        received.add(sample.texts[row].words, reading.received)
        by_row[row] = explanation(sample.texts[row], reading, labels, carriers)
    explanations = [by_row[row] for row in sorted(by_row)]
    faithful = faithfulness(network, sample.texts, explanations, settings.seed)
    if doubtful := [method for method, figures in faithful.items() if not figures["faithful"]]:
        warn(f"{context.name}: not shown to rank words better than chance: {', '.join(doubtful)}.")

    received.write(context.output / WORDS_FILE, heads)
    _write_texts(context.output / TEXTS_FILE, sample, explanations, labels)
    by_head = {
        "intact": _scores(ablation.intact, labels),
        "layers": [_scores(outcome, labels) for outcome in by_layer],
        "heads": _head_figures(heads, ablation, received),
        "search": {label: _search_figures(each) for label, each in zip(labels, searches, strict=True)},
    }
    write_json(context.output / HEADS_FILE, by_head)
    return {
        "dev_rows": sample.available,
        "rows": len(sample.texts),
        "ablation_rows": len(ablation.truth),
        "texts_cut": classifier.texts_cut,
        **dict(zip(("layers", "heads"), grid_of(network), strict=True)),
        "head_sets": len(ablation.outcomes) - 1,
        "exhaustive": len(heads) <= EXHAUSTIVE_HEADS,
        "class_heads": {label: list(map(str, own)) for label, own in zip(labels, carriers, strict=True)},
        "cue_words": {label: cue_words(explanations, label) for label in labels},
        "faithfulness": faithful,
        "lexicons": received.coverage(),
        "polarity_ratio": _polarity_ratios(received, heads, dict(zip(labels, carriers, strict=True))),
        **({"audits": {name: _audited(name, audit, context) for name, audit in audits.items()}} if audits else {}),
    }


def _audited(name: str, audit: Callable[[], Metrics], context: Context) -> Metrics:
    say(f"{context.name}: the audit of {name}")
    return audit()


def _with_heads(folder: Path) -> NeuralClassifier:
    if (task := task_name(config_of(folder))) != SINGLE_LABEL:
        raise UserError(f"classifier: this stage takes a single-label classifier, and this is a {task} model.")
    if not has_heads(classifier := load_classifier(folder)):
        raise UserError(
            "classifier: this stage looks inside the attention of a BERT, an ALBERT or te, and this model is none of "
            "them. `tuitbert explain` can still rank the words of a text, by leaving each out."
        )
    classifier.network.requires_grad_(False)
    return classifier


def _switch_off(
    classifier: NeuralClassifier, sample: Sample, settings: ExplainSettings, context: Context
) -> tuple[Ablation, list[Outcome], list[Search]]:
    network, sequences = classifier.network, [text.tokens for text in sample.texts]
    heads, (layers, _) = heads_of(network), grid_of(network)
    passes = 1 + layers + most_sets(len(heads), settings.head_sets)
    rows = min(len(sequences), settings.ablation_rows or affordable_rows(network, sequences, passes))
    with StepProgress(context, 0, passes) as progress:
        steps = count(1)

        def advance() -> None:
            progress.update(next(steps), f"switching heads off on {rows:,} texts")

        ablation = Ablation(network, sequences[:rows], sample.truth[:rows], classifier.labels, advance)
        for head in heads:
            ablation.without_heads([head])
        by_layer = [ablation.without_layer(layer) for layer in range(layers)]
        return ablation, by_layer, search(ablation, heads, settings.head_sets)


def _scores(outcome: Outcome, labels: Sequence[str]) -> dict[str, Any]:
    f1 = dict(zip(labels, outcome.f1.round(4).tolist(), strict=True))
    return {"macro_f1": round(outcome.macro_f1, 4), "loss": round(outcome.loss, 6), "f1": f1}


def _head_figures(heads: Sequence[Head], ablation: Ablation, received: Received) -> dict[str, Any]:
    groups, ratio = received.by_group(), received.polarity_ratio() if received.polar().any() else None
    return {
        str(head): {
            "off": _scores(ablation.without_heads([head]), ablation.labels),
            "received": {group: round(float(means[head]), 6) for group, means in groups.items()},
            "polarity_ratio": None if ratio is None else round(float(ratio[head]), 2),
            "words": received.per_piece.highest(head),
        }
        for head in heads
    }


def _search_figures(found: Search) -> dict[str, Any]:
    return {
        "harmful_sets": len(found.harmful),
        "counts": {str(head): times for head, times in found.counts.items()},
        "f1_drops": {"+".join(map(str, heads)): round(drop, 4) for heads, drop in found.drops.items()},
    }


def _polarity_ratios(received: Received, heads: Sequence[Head], carriers: dict[str, list[Head]]) -> Metrics:
    if not (polar := received.polar()).any():
        return {}
    ratio = received.polarity_ratio()

    def mean(chosen: Sequence[Head]) -> float | None:
        return round(float(np.mean([ratio[head] for head in chosen])), 2) if chosen else None

    classes = {
        label: {"class_heads": mean(own), "other_heads": mean([head for head in heads if head not in own])}
        for label, own in carriers.items()
    }
    return {"all_words": round(100 * float(polar.mean()), 2), "classes": classes}


def _write_texts(path: Path, sample: Sample, explanations: Sequence[Explanation], labels: Sequence[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for name, truth, each in zip(sample.ids, sample.truth, explanations, strict=True):
            print(json.dumps({"id": name, "truth": labels[truth]} | each.to_json(), ensure_ascii=False), file=file)
