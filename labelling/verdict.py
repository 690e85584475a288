"""Describes a trained model's scores in sentences, for someone who is not a programmer."""

from collections.abc import Iterator
from typing import Any

from ..core.stage import Metrics
from ..finetune.scores import BASELINES, CONSTANT_PREDICTIONS, CROSS_VALIDATION, scores_in
from ..scoring.metrics import LOWER_IS_BETTER, format_score, title
from ..tasks import SINGLE_LABEL

MIN_SUPPORT = 10  # rows of a label, below which its F1 is not judged
WEAK_LABEL_GAP = 5  # points of F1 below the macro average
USEFUL_GAIN = 2  # points gained by the last doubling of the labels


def verdict(ref: str, record: dict[str, Any]) -> str:
    """Return what a model's manifest says of its quality, with a line for each point."""
    metrics = record["metrics"]
    if "data" in record["inputs"] and not scores_in(metrics):
        return (
            f"{ref} has no score, since an earlier release tested it on rows like those that it had learnt.\n"
            f"To train and score it again:  tuitbert run {record['name']}.yaml --force"
        )
    if metrics["task"] != SINGLE_LABEL:
        return "\n".join(_describe_other_task(ref, metrics))
    if CROSS_VALIDATION not in metrics:
        return (
            f"{ref} was made from your phrases alone. Without labelled texts, nothing says how good it is.\n"
            "Label about 150 rows, picked at random, and train it again."
        )
    return "\n".join(_describe_single_label(ref, metrics, record["settings"]))


def _describe_single_label(ref: str, metrics: Metrics, settings: dict[str, Any]) -> Iterator[str]:
    scores, baselines = metrics[CROSS_VALIDATION], metrics["baselines"]
    if search := metrics.get("search"):
        tried = ", ".join(search["bounds"]["method"])
        yield f"{_status(ref, metrics)} Of the methods tried ({tried}), {search['chosen']['method']} did best."
    else:
        yield f"{_status(ref, metrics)} With so few labels, only {settings['method']} was tried."
    yield (
        f"Expect a score of {_with_interval(scores, 'macro_f1')} out of 100 on new texts like these (macro-F1), "
        f"with {_with_interval(scores, 'accuracy', '%')} of its answers right."
    )
    yield f"The ranges are 95% intervals, from {scores['rows']:,} labelled texts hidden from the model in turn."
    tfidf, majority = (baselines[name][CROSS_VALIDATION]["all"]["macro_f1"] for name in ("tfidf", "majority"))
    yield f"To compare: counting words (tfidf) scores {tfidf:.0f}, and always the commonest label {majority:.0f}."
    if scores["intervals"]["macro_f1"][0] <= 100 / len(scores["classes"]):
        yield "Careful: these labels cannot show that it does better than guessing."
    for name, each in scores["rounds"].items():
        yield f"On round {name} of suggest ({each['rows']:,} hard texts) it scores {_with_interval(each, 'macro_f1')}."
    if scores["only_suggested"]:
        yield "Careful: suggest chose all these texts, so the score is probably too low. Label some at random as well."
    yield from _weak_labels(scores)
    if "by_rows" in scores:
        yield _learning_curve_advice(scores["by_rows"])


def _status(ref: str, metrics: Metrics) -> str:
    if metrics.get("constant"):
        return f"{ref} is of no use yet: {CONSTANT_PREDICTIONS}. Label more rows, above all of the rarer answers."
    return f"{ref} is ready."


def _describe_other_task(ref: str, metrics: Metrics) -> Iterator[str]:
    metric, (split, variants) = metrics["metric"], next(iter(scores_in(metrics).items()))
    scores = variants["all"]
    value, low, high = (format_score(each, metric) for each in (scores[metric], *scores["intervals"][metric]))
    scale = "in your own scale, where less is better" if metric in LOWER_IS_BETTER else "out of 100"
    yield f"{_status(ref, metrics)} Its {title(metric)} is {value} ({low} to {high}), {scale}."
    source = f"The range is a 95% interval, from {scores['rows']:,} labelled texts"
    if split == CROSS_VALIDATION:
        yield f"{source} hidden from the model in turn."
    else:
        yield f"{source}. They also decided when training stopped, so the score is optimistic."
    baselines = metrics["baselines"].items()
    others = (f"{BASELINES[name]} {format_score(each[split]['all'][metric], metric)}" for name, each in baselines)
    yield f"To compare, the baselines score: {'; '.join(others)}."


def _with_interval(scores: Metrics, metric: str, unit: str = "") -> str:
    low, high = scores["intervals"][metric]
    return f"{scores[metric]:.0f}{unit} ({low:.0f} to {high:.0f})"


def _weak_labels(scores: Metrics) -> Iterator[str]:
    classes = sorted(scores["classes"].items(), key=lambda each: each[1]["f1"])
    if rare := [f"'{label}' ({each['rows']})" for label, each in classes if each["rows"] < MIN_SUPPORT]:
        yield f"Too few rows to judge: {', '.join(rare)}. Label more of them, or correct them if they are typos."
    judged = [(label, each) for label, each in classes if each["rows"] >= MIN_SUPPORT]
    weak = [(label, each) for label, each in judged if each["f1"] < scores["macro_f1"] - WEAK_LABEL_GAP]
    for label, each in weak[:3]:
        mistakes = {other: count for other, count in scores["confusion"][label].items() if other != label and count}
        usually = f" The rest it most often calls '{max(mistakes, key=mistakes.__getitem__)}'." if mistakes else ""
        yield (
            f"Weak label: '{label}' scores {each['f1']:.0f}. It is right {each['precision']:.0f}% of the times that "
            f"it says so, and finds {each['recall']:.0f}% of them.{usually}"
        )
    if judged and not weak:
        yield f"No label is much weaker than the rest. The weakest, '{judged[0][0]}', scores {judged[0][1]['f1']:.0f}."


def _learning_curve_advice(by_rows: dict[str, float]) -> str:
    if (gain := by_rows["all"] - by_rows["half"]) >= USEFUL_GAIN:
        return f"More labels would probably help: with half of them it scores {gain:.0f} points less."
    return (
        "More labels would narrow the ranges, but may raise the score little: with half of them it does about as well."
    )
