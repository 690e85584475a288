"""The texts that the page quotes. None is from test, so that reading the page spends no test set."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ...explain.settings import TEXTS_FILE
from ...finetune.predictions import PREDICTIONS, read_labels, read_probabilities
from ...finetune.scores import CROSS_VALIDATION, scores_in
from ...finetune.splits import load_split, load_splits, pooled, rows_by_variant
from ...tasks import TASKS
from .runs import Run

ERRORS, SUMMARIES, EXPLAINED = 12, 4, 12
CONTEXT_WORDS = 30  # shown on each side of a chosen sentence

Role = Literal["chosen", "shown", "folded"]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Error:
    text: str
    variant: str
    truth: str
    predicted: str
    confidence: float | None


@dataclass(frozen=True)
class Summary:
    reference: str
    passages: list[tuple[Role, str]]  # together, the document
    text: str


def errors(run: Run) -> list[Error]:
    """The most confident. An older classifier kept no probabilities, and gets a spread of its errors instead."""
    name = CROSS_VALIDATION if CROSS_VALIDATION in run.metrics else "dev"
    dev = load_split(run.data.folder, name) if name == "dev" else pooled(load_splits(str(run.data.folder), "label"))
    probabilities = read_probabilities(name, run.folder / PREDICTIONS)
    confidences = [None] * len(dev["text"]) if probabilities is None else probabilities.max(axis=1).tolist()
    predicted = read_labels(name, dev, run.folder / PREDICTIONS)
    wrong = [
        Error(dev["text"][row] or "", variant, dev["label"][row], predicted[row], confidences[row])
        for variant, rows in rows_by_variant(dev).items()
        for row in rows
        if predicted[row] != dev["label"][row]
    ]
    if probabilities is None:
        return _spread(wrong, ERRORS)
    return sorted(wrong, key=lambda error: -(error.confidence or 0))[:ERRORS]


def worst_errors(run: Run) -> list[Error]:
    """Of a model whose task says how wrong an answer is."""
    splits, name = load_splits(str(run.data.folder), "label"), next(iter(scores_in(run.metrics)))
    task, dev = TASKS[splits.task].task.of(splits["train"]["label"]), splits.get(name) or pooled(splits)
    predicted = map(task.parsed, read_labels(name, dev, run.folder / PREDICTIONS))
    shown = zip(dev["text"], dev["variant"], map(task.shown, dev["text"], dev["label"], predicted), strict=True)
    worst = sorted(shown, key=lambda each: -each[2][2])[:ERRORS]
    return [Error(text, variant, truth, said, None) for text, variant, (truth, said, wrong) in worst if wrong]


def summaries(run: Run) -> list[Summary]:
    dev = load_split(run.data.folder, "dev")
    predictions = [
        pair
        for variant, rows in rows_by_variant(dev).items()
        for pair in zip(rows, run.lines(f"predictions/dev.{variant}.jsonl"), strict=True)
    ]
    return [
        Summary(
            dev["summary"][row],
            list(_marked(dev["text"][row] or "", chosen["sentences"])),
            " ".join(chosen["sentences"]),
        )
        for row, chosen in _spread(predictions, SUMMARIES)
    ]


def explained(run: Run) -> list[dict[str, Any]]:
    """The first of the stage's random sample, so that they are typical and not the best."""
    return run.lines(TEXTS_FILE)[:EXPLAINED]


def _marked(document: str, sentences: Sequence[str]) -> Iterator[tuple[Role, str]]:
    """The sentences are in the document's order, and verbatim but for its line breaks."""
    for sentence in sentences:
        if found := re.search(r"\s+".join(map(re.escape, sentence.split())), document):
            yield from _folded(document[: found.start()])
            yield "chosen", found[0]
            document = document[found.end() :]
    yield from _folded(document)


def _folded(passage: str) -> list[tuple[Role, str]]:
    spaces = [match.start() for match in re.finditer(r"\s+", passage)]
    if len(spaces) <= 3 * CONTEXT_WORDS:
        return [("shown", passage)]
    start, end = spaces[CONTEXT_WORDS], spaces[-CONTEXT_WORDS]
    return [("shown", passage[:start]), ("folded", passage[start:end]), ("shown", passage[end:])]


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    return list(items[:: max(1, len(items) // count)][:count])
