"""The texts that the page quotes. None is from test, so that reading the page spends no test set.

Their links, addresses, mentions and long numbers are masked, since the page is made to be handed on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ...core.errors import Failure
from ...core.privacy import common_terms, masked, personal
from ...explain.settings import TEXTS_FILE
from ...explain.shading import methods_of
from ...finetune.predictions import PREDICTIONS, read_labels, read_probabilities
from ...finetune.scores import CROSS_VALIDATION, scores_in
from ...finetune.splits import load_split, load_splits, pooled, rows_by_variant
from ...tasks import TASKS
from ...tokenizer.words import words_of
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
    confidence: float | None = None


@dataclass(frozen=True)
class Summary:
    reference: str
    passages: list[tuple[Role, str]]  # together, the document
    text: str


def errors(run: Run) -> list[Error]:
    """The most confident."""
    name = CROSS_VALIDATION if CROSS_VALIDATION in run.metrics else "dev"
    dev = load_split(run.data.folder, name) if name == "dev" else pooled(load_splits(str(run.data.folder), "label"))
    if (probabilities := read_probabilities(name, run.folder / PREDICTIONS)) is None:
        raise Failure("Its probabilities are missing.")
    confidences, predicted = probabilities.max(axis=1).tolist(), read_labels(name, dev, run.folder / PREDICTIONS)
    variants = {row: variant for variant, rows in rows_by_variant(dev).items() for row in rows}
    wrong = sorted((row for row in variants if predicted[row] != dev["label"][row]), key=lambda row: -confidences[row])
    return [
        Error(masked(dev["text"][row] or ""), variants[row], dev["label"][row], predicted[row], confidences[row])
        for row in wrong[:ERRORS]
    ]


def worst_errors(run: Run) -> list[Error]:
    """Of a model whose task says how wrong an answer is."""
    splits, name = load_splits(str(run.data.folder), "label"), next(iter(scores_in(run.metrics)))
    if name == "test":  # its dev split gives no score, and test is never quoted
        return []
    task, dev = TASKS[splits.task].task.of(splits["train"]["label"]), splits.get(name) or pooled(splits)
    predicted = map(task.parsed, read_labels(name, dev, run.folder / PREDICTIONS))
    shown = zip(dev["text"], dev["variant"], map(task.shown, dev["text"], dev["label"], predicted), strict=True)
    worst = sorted(shown, key=lambda each: -each[2][2])[:ERRORS]
    # A tagger's answers quote its text.
    quoted = _masked_part if TASKS[splits.task].per_token else lambda answer, _text: answer
    return [
        Error(masked(text), variant, quoted(truth, text), quoted(said, text))
        for text, variant, (truth, said, wrong) in worst
        if wrong
    ]


def summaries(run: Run) -> list[Summary]:
    dev = load_split(run.data.folder, "dev")
    predictions = [
        pair
        for variant, rows in rows_by_variant(dev).items()
        for pair in zip(rows, run.lines(f"predictions/dev.{variant}.jsonl"), strict=True)
    ]
    return [
        Summary(
            masked(dev["summary"][row]),
            list(_marked(masked(dev["text"][row] or ""), list(map(masked, chosen["sentences"])))),
            _masked_part(" ".join(chosen["sentences"]), dev["text"][row] or ""),
        )
        for row, chosen in _spread(predictions, SUMMARIES)
    ]


def explained(run: Run) -> list[dict[str, Any]]:
    """The first of the stage's random sample, so that they are typical and not the best."""
    return list(map(_masked_explanation, run.lines(TEXTS_FILE)[:EXPLAINED]))


def listable_words(run: Run) -> set[str]:
    """The words that an explain stage's lists may show: those of several different texts."""
    texts = [each["text"] for each in run.lines(TEXTS_FILE)]
    if "triggers" in run.metrics.get("audits", {}):  # which are words of train
        texts += filter(None, load_split(run.data.folder, "train")["text"])
    return common_terms(texts, lambda text: (word.form for word in words_of(text)))


def _masked_explanation(explained: dict[str, Any]) -> dict[str, Any]:
    """The words of a personal value become one, which has the sum of their relevance."""
    text, methods = explained["text"], methods_of(explained)
    values, words, places = list(personal(text)), [], []
    for word in explained["words"]:
        within = [value for value in values if value.start() < word["end"] and word["start"] < value.end()]
        start = min([word["start"], *(value.start() for value in within)])
        end = max([word["end"], *(value.end() for value in within)])
        shares = {method: word[method] for method in methods}
        if words and start < words[-1]["end"]:
            earlier = words.pop()
            start, end = earlier["start"], max(end, earlier["end"])
            shares = {method: share + earlier[method] for method, share in shares.items()}
        places.append(len(words))
        words.append({"start": start, "end": end} | shares)
    shown, done = "", 0
    for word in words:
        shown += masked(text[done : word["start"]])
        spelling, done = masked(text[word["start"] : word["end"]]), word["end"]
        word |= {"word": spelling, "start": len(shown), "end": len(shown := shown + spelling)}
    pairs = ([places[place] for place in pair["words"]] for pair in explained["pairs"])
    return explained | {
        "text": shown + masked(text[done:]),
        "words": words,
        "pairs": [{"words": pair} for pair in pairs if pair[0] != pair[1]],
    }


def _masked_part(quotation: str, text: str) -> str:
    """A quotation may hold only a part of one of the text's personal values, which alone does not look like one."""
    parts = {part for value in personal(text) for part in re.findall(r"\w+", value[0].lower())}
    parts -= set(re.findall(r"\w+", masked(text).lower()))
    return re.sub(r"\w+", lambda word: "…" if word[0].lower() in parts else word[0], masked(quotation))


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
