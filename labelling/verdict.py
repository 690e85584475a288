"""Describes a trained model's scores in sentences, for someone who is not a programmer."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any

from ..core.stage import Metrics
from ..finetune.scores import BASELINES, CONSTANT_PREDICTIONS, CROSS_VALIDATION, scores_in
from ..scoring.metrics import LOWER_IS_BETTER, format_score, title
from ..tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from ..tasks.task import Task
from .validation import ValidationSet, keys_of

MIN_SUPPORT = 10  # rows of a label, or of two versions in common, below which a score is not judged
WEAK_LABEL_GAP = 5  # points of F1 below the macro average
USEFUL_GAIN = 2  # points gained by the last doubling of the labels
SIGNIFICANCE = 0.05


def beats_the_baseline(metrics: Metrics, held_out: ValidationSet) -> bool:
    """Return whether the held-out rows show that a model does better than any answers that ignore the text.

    Guessing scores a higher macro-F1 than always giving the commonest label, so a classifier must beat that too.
    """
    if metrics.get("constant") or not (splits := scores_in(metrics)):
        return False
    scores, metric = next(iter(splits.values()))["all"], held_out.task.metric
    if metrics["task"] == REGRESSION:
        rows = held_out.without_suggested() or held_out
        ratings = [record.label for record in rows.records]
        mean, own, p_value = _paired_test(rows.task, ratings, [fmean(ratings)] * len(ratings), rows.predictions)
        return own < mean and p_value < SIGNIFICANCE
    shares = [each["rows"] / scores["rows"] for each in scores["classes"].values() if each["rows"]]
    # A multi-label model can do no better blindly than by giving every label to every text.
    blind = (
        {SINGLE_LABEL: [1 / len(scores["classes"])], MULTI_LABEL: [2 * share / (1 + share) for share in shares]}
        if shares
        else {}
    )
    return scores["intervals"][metric][0] > 100 * fmean(blind.get(metrics["task"], [0]))


def more_labels_would_help(metrics: Metrics) -> bool:
    """Return whether the score still rose with the last doubling of the labels, or nothing shows that it did not."""
    curve = metrics.get(CROSS_VALIDATION, {}).get("by_rows")
    return not curve or metrics["metric"] in LOWER_IS_BETTER or curve["all"] - curve["half"] >= USEFUL_GAIN


def verdict(ref: str, record: dict[str, Any], is_ready: bool) -> list[str]:
    """Return what a model's manifest says of its quality, with a line for each point."""
    metrics = record["metrics"]
    if "data" in record["inputs"] and not scores_in(metrics):
        return [
            f"{ref} has no score, since an earlier release tested it on rows like those that it had learnt.",
            f"To train and score it again:  tuitbert run {record['name']}.yaml --force",
        ]
    status = _status(ref, metrics, is_ready)
    if metrics["task"] != SINGLE_LABEL:
        return list(_describe_other_task(status, metrics))
    if CROSS_VALIDATION not in metrics:
        return [
            f"{ref} was made from your phrases alone. Without labelled texts, nothing says how good it is.",
            "Label about 150 rows, picked at random, and train it again.",
        ]
    return list(_describe_single_label(status, metrics, record["settings"]))


def compare_versions(new: ValidationSet, old: ValidationSet, old_ref: str) -> str:
    """Say how a model differs from an earlier one, on the random rows that were hidden from both."""
    new, old = new.without_suggested(), old.without_suggested()
    earlier = dict(zip(keys_of(old.records), old.predictions, strict=True))
    shared = new.select([key in earlier for key in keys_of(new.records)])
    if old.task.name != new.task.name or len(shared) < MIN_SUPPORT:
        return f"It cannot be compared with {old_ref}, which was scored on other texts or another task."
    task = replace(new.task, labels=list(dict.fromkeys([*new.task.labels, *old.task.labels])))
    references, before = [record.label for record in shared.records], [earlier[key] for key in keys_of(shared.records)]
    then, now, p_value = _paired_test(task, references, before, shared.predictions)
    figures = (
        f"On the {len(shared):,} texts that both were scored on, {old_ref} has {format_score(then, task.metric)} "
        f"and this one {format_score(now, task.metric)}"
    )
    if p_value >= SIGNIFICANCE:
        return f"{figures}. The change is within noise (p = {p_value:.2f})."
    if (now < then) == (task.metric in LOWER_IS_BETTER):
        return f"{figures}. This one is better (p = {p_value:.2g})."
    return f"{figures}. This one is worse (p = {p_value:.2g}), so check the new labels, or go on naming {old_ref}."


def _paired_test(task: Task, references: list[Any], first: list[Any], second: list[Any]) -> tuple[float, float, float]:
    """Return the main scores of two systems' predictions, and the p-value of their difference."""
    one, other = task.compare(references, {"all": list(range(len(references)))}, [[first], [second]], task.metric)
    return one.mean, other.mean, other.p_value or 1


def _status(ref: str, metrics: Metrics, is_ready: bool) -> str:
    if metrics.get("constant"):
        return f"{ref} is of no use yet: {CONSTANT_PREDICTIONS}. Label more rows, above all of the rarer answers."
    baseline = "always answering the mean" if metrics["task"] == REGRESSION else "guessing, or one answer to everything"
    return (
        f"{ref} is ready." if is_ready else f"Do not rely on {ref} yet: it is not shown to do better than {baseline}."
    )


def _describe_single_label(status: str, metrics: Metrics, settings: dict[str, Any]) -> Iterator[str]:
    scores, baselines = metrics[CROSS_VALIDATION], metrics["baselines"]
    if search := metrics.get("search"):
        tried = ", ".join(search["bounds"]["method"])
        yield f"{status} Of the methods tried ({tried}), {search['chosen']['method']} did best."
    else:
        yield f"{status} With so few labels, only {settings['method']} was tried."
    yield (
        f"Expect a score of {_with_interval(scores, 'macro_f1')} out of 100 on new texts like these (macro-F1), "
        f"with {_with_interval(scores, 'accuracy', '%')} of its answers right."
    )
    yield f"The ranges are 95% intervals, from {scores['rows']:,} labelled texts hidden from the model in turn."
    tfidf, majority = (baselines[name][CROSS_VALIDATION]["all"]["macro_f1"] for name in ("tfidf", "majority"))
    yield (
        f"To compare: counting words (tfidf) scores {tfidf:.0f}, guessing {100 / len(scores['classes']):.0f}, "
        f"and always the commonest label {majority:.0f}."
    )
    for name, each in scores["rounds"].items():
        yield (
            f"On round {name} of suggest it scores {_with_interval(each, 'macro_f1')}. Those {each['rows']:,} texts "
            "were picked for being hard, so a low score is to be expected, and they are not in the score above."
        )
    if scores["only_suggested"]:
        yield "Careful: suggest chose all these texts, so the score is probably too low. Label some at random as well."
    yield from _weak_labels(scores)
    if "by_rows" in scores:
        yield _learning_curve_advice(metrics)


def _describe_other_task(status: str, metrics: Metrics) -> Iterator[str]:
    metric, (split, variants) = metrics["metric"], next(iter(scores_in(metrics).items()))
    scores = variants["all"]
    value, low, high = (format_score(each, metric) for each in (scores[metric], *scores["intervals"][metric]))
    scale = "in your own scale, where less is better" if metric in LOWER_IS_BETTER else "out of 100"
    yield f"{status} Its {title(metric)} is {value} ({low} to {high}), {scale}."
    source = f"The range is a 95% interval, from {scores['rows']:,} labelled texts"
    if split == CROSS_VALIDATION:
        yield f"{source} hidden from the model in turn."
    else:
        yield f"{source}. They also decided when training stopped, so the score is optimistic."
    baselines = metrics["baselines"].items()
    others = (f"{BASELINES[name]} {format_score(each[split]['all'][metric], metric)}" for name, each in baselines)
    yield f"To compare, the baselines score: {'; '.join(others)}."
    if metrics["task"] == MULTI_LABEL:
        yield from _weak_labels(scores)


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
        confusion = scores.get("confusion", {}).get(label, {})
        mistakes = {other: count for other, count in confusion.items() if other != label and count}
        usually = f" The rest it most often calls '{max(mistakes, key=mistakes.__getitem__)}'." if mistakes else ""
        yield (
            f"Weak label: '{label}' scores {each['f1']:.0f}. It is right {each['precision']:.0f}% of the times that "
            f"it says so, and finds {each['recall']:.0f}% of them.{usually}"
        )
    if judged and not weak:
        yield f"No label is much weaker than the rest. The weakest, '{judged[0][0]}', scores {judged[0][1]['f1']:.0f}."


def _learning_curve_advice(metrics: Metrics) -> str:
    if more_labels_would_help(metrics):
        gain = metrics[CROSS_VALIDATION]["by_rows"]["all"] - metrics[CROSS_VALIDATION]["by_rows"]["half"]
        return f"More labels would probably help: with half of them it scores {gain:.0f} points less."
    return (
        "More labels would narrow the ranges, but may raise the score little: with half of them it does about as well."
    )
