"""Reading the scores in a manifest, without any heavy import."""

from ..core.stage import Metrics
from ..corpus.settings import WHOLE_SPLIT
from ..tasks import SINGLE_LABEL, TASKS

CROSS_VALIDATION = "cross_validation"  # stands beside the splits, for train and dev together
BASELINES = {"tfidf": "TF-IDF", "frequent_tag": "Most frequent tag", "majority": "Majority", "mean": "Mean"}


def task_in(metrics: Metrics) -> str:
    return metrics.get("task", SINGLE_LABEL)


def chief_metric(metrics: Metrics) -> str:
    return metrics.get("metric", TASKS[task_in(metrics)].metrics[0])


def by_variant(cross_validation: Metrics) -> Metrics:
    """Its scores, laid out as a split's are."""
    return {WHOLE_SPLIT: cross_validation, **cross_validation["variants"]}


def scores_in(metrics: Metrics) -> dict[str, Metrics]:
    """By split and variant. Cross-validation takes the place of dev, whose rows it includes."""
    splits = {name: metrics[name] for name in ("dev", "test") if name in metrics}
    if CROSS_VALIDATION in metrics:
        del splits["dev"]
        return {CROSS_VALIDATION: by_variant(metrics[CROSS_VALIDATION])} | splits
    return splits
