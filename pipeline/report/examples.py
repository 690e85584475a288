"""Picks the texts that the page quotes. None is from the test split, so reading the page does not spend it.

Links, addresses, mentions and long numbers are masked, because the page is meant to be shared.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ...core.errors import Failure
from ...core.privacy import common_terms, find_personal, mask_personal
from ...corpus.settings import WHOLE_SPLIT
from ...explain.highlighting import attribution_methods
from ...explain.settings import TEXTS_FILE
from ...finetune.evaluation import PREDICTIONS, read_labels, read_probabilities
from ...finetune.scores import CROSS_VALIDATION, scores_in, shown_variants
from ...finetune.splits import Columns, load_split, load_splits, rows_by_variant, train_and_dev_rows
from ...tasks import TASKS
from ...tasks.formatting import load_prediction
from ...tokenizer.words import split_words
from .runs import Run

MAX_ERRORS, MAX_SUMMARIES, MAX_EXPLANATIONS = 12, 4, 12
CONTEXT_WORDS = 30  # shown on each side of an extracted sentence

Passage = tuple[Literal["extracted", "visible", "collapsed"], str]


@dataclass(frozen=True)
class ErrorExample:
    """A held-out text that the model got wrong."""

    text: str
    variant: str
    truth: str
    predicted: str
    confidence: float | None = None


@dataclass(frozen=True)
class SummaryExample:
    """A dev document with its reference summary and the model's."""

    reference: str
    passages: list[Passage]  # together they spell the document
    summary: str


def confident_errors(run: Run) -> list[ErrorExample]:
    """Return the held-out errors of a single-label classifier, the most confident first."""
    if CROSS_VALIDATION in run.metrics:
        split, rows = CROSS_VALIDATION, train_and_dev_rows(load_splits(str(run.dataset.folder), "label"))
    else:
        split, rows = "dev", load_split(run.dataset.folder, "dev")
    probabilities = read_probabilities(split, run.folder / PREDICTIONS)
    if probabilities is None:
        raise Failure("Its probabilities are missing.")
    confidences, predicted = probabilities.max(axis=1).tolist(), read_labels(split, rows, run.folder / PREDICTIONS)
    variants = {row: rows["variant"][row] for row in _own_rows(run, split, rows)}
    wrong = sorted((row for row in variants if predicted[row] != rows["label"][row]), key=lambda row: -confidences[row])
    return [
        ErrorExample(
            mask_personal(rows["text"][row] or ""), variants[row], rows["label"][row], predicted[row], confidences[row]
        )
        for row in wrong[:MAX_ERRORS]
    ]


def largest_errors(run: Run) -> list[ErrorExample]:
    """Return the held-out errors of a model whose task measures their size, the largest first."""
    splits, split = load_splits(str(run.dataset.folder), "label"), next(iter(scores_in(run.metrics)))
    if split == "test":  # its dev split gives no score, and test is never quoted
        return []
    task = TASKS[splits.task].task.from_references(splits["train"]["label"])
    rows = splits.get(split) or train_and_dev_rows(splits)
    predicted = [load_prediction(task, line) for line in read_labels(split, rows, run.folder / PREDICTIONS)]
    described = map(task.describe_error, rows["text"], rows["label"], predicted)
    every_error = list(zip(rows["text"], rows["variant"], described, strict=True))
    errors = [every_error[row] for row in _own_rows(run, split, rows)]
    examples = []
    for text, variant, (truth, prediction, size) in sorted(errors, key=lambda each: -each[2].size)[:MAX_ERRORS]:
        if TASKS[splits.task].per_token:  # a tagger's spans quote the text
            truth, prediction = _mask_quotation(truth, text), _mask_quotation(prediction, text)
        if size:
            examples.append(ErrorExample(mask_personal(text), variant, truth, prediction))
    return examples


def _own_rows(run: Run, split: str, rows: Columns) -> list[int]:
    """Return the rows of the variants that the model is meant for."""
    shown = shown_variants(run.record, split)
    return [row for row, variant in enumerate(rows["variant"]) if variant in shown or shown == [WHOLE_SPLIT]]


def summaries(run: Run) -> list[SummaryExample]:
    """Return a summarizer's output for documents taken at even steps through dev."""
    dev = load_split(run.dataset.folder, "dev")
    predictions = [
        pair
        for variant, rows in rows_by_variant(dev).items()
        for pair in zip(rows, run.read_lines(f"predictions/dev.{variant}.jsonl"), strict=True)
    ]
    step = max(1, len(predictions) // MAX_SUMMARIES)
    examples = []
    for row, prediction in predictions[::step][:MAX_SUMMARIES]:
        document, sentences = dev["text"][row] or "", prediction["sentences"]
        passages = list(_split_at_sentences(mask_personal(document), list(map(mask_personal, sentences))))
        summary = _mask_quotation(" ".join(sentences), document)
        examples.append(SummaryExample(mask_personal(dev["summary"][row]), passages, summary))
    return examples


def explanations(run: Run) -> list[dict[str, Any]]:
    """Return the first texts of an explain stage's random sample, so that they are typical and not the best."""
    return list(map(_mask_explanation, run.read_lines(TEXTS_FILE)[:MAX_EXPLANATIONS]))


def listable_words(run: Run) -> set[str]:
    """Return the words that an explain stage's lists may show: those that occur in several different texts."""
    texts = [each["text"] for each in run.read_lines(TEXTS_FILE)]
    if "triggers" in run.metrics.get("audits", {}):  # triggers are words of the train split
        texts += filter(None, load_split(run.dataset.folder, "train")["text"])
    return common_terms(texts, lambda text: (word.form for word in split_words(text)))


def _mask_explanation(explanation: dict[str, Any]) -> dict[str, Any]:
    """Return the explanation of the masked text, with its words' offsets and pairs moved to match."""
    text = explanation["text"]
    words, new_index = _merge_personal_words(explanation)
    masked_text, position = "", 0
    for word in words:
        masked_text += mask_personal(text[position : word["start"]])
        spelling, position = mask_personal(text[word["start"] : word["end"]]), word["end"]
        word |= {"word": spelling, "start": len(masked_text), "end": len(masked_text) + len(spelling)}
        masked_text += spelling
    pairs = ([new_index[index] for index in pair["words"]] for pair in explanation["pairs"])
    return explanation | {
        "text": masked_text + mask_personal(text[position:]),
        "words": words,
        "pairs": [{"words": pair} for pair in pairs if pair[0] != pair[1]],
    }


def _merge_personal_words(explanation: dict[str, Any]) -> tuple[list[dict[str, Any]], list[int]]:
    """Merge the words of each personal value into one, which has the sum of their attributions.

    Returns the new words, and the index among them of each old one.
    """
    values, methods = list(find_personal(explanation["text"])), attribution_methods(explanation)
    words, new_index = [], []
    for word in explanation["words"]:
        overlapping = [value for value in values if value.start() < word["end"] and word["start"] < value.end()]
        start = min([word["start"], *(value.start() for value in overlapping)])
        end = max([word["end"], *(value.end() for value in overlapping)])
        attributions = {method: word[method] for method in methods}
        if words and start < words[-1]["end"]:
            previous = words.pop()
            start, end = previous["start"], max(end, previous["end"])
            attributions = {method: share + previous[method] for method, share in attributions.items()}
        new_index.append(len(words))
        words.append({"start": start, "end": end} | attributions)
    return words, new_index


def _mask_quotation(quotation: str, text: str) -> str:
    """Mask a quotation from `text`. It may hold a part of a personal value, which alone does not look like one."""
    parts = {part for value in find_personal(text) for part in re.findall(r"\w+", value[0].lower())}
    parts -= set(re.findall(r"\w+", mask_personal(text).lower()))
    return re.sub(r"\w+", lambda word: "…" if word[0].lower() in parts else word[0], mask_personal(quotation))


def _split_at_sentences(document: str, sentences: Sequence[str]) -> Iterator[Passage]:
    """Split a document at its extracted sentences, which are in its order, and verbatim but for its line breaks."""
    for sentence in sentences:
        if match := re.search(r"\s+".join(map(re.escape, sentence.split())), document):
            yield from _collapse_middle(document[: match.start()])
            yield "extracted", match[0]
            document = document[match.end() :]
    yield from _collapse_middle(document)


def _collapse_middle(text: str) -> list[Passage]:
    spaces = [match.start() for match in re.finditer(r"\s+", text)]
    if len(spaces) <= 3 * CONTEXT_WORDS:
        return [("visible", text)]
    start, end = spaces[CONTEXT_WORDS], spaces[-CONTEXT_WORDS]
    return [("visible", text[:start]), ("collapsed", text[start:end]), ("visible", text[end:])]
