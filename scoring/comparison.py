# ruff: noqa
# OLD NAMES: delete this file once nothing imports it.
from .classification import ClassificationScorer
from .resampling import holm  # noqa # MOVED
from .scorer import SystemScores as Standing  # noqa # MOVED


def standings(truth, variants, systems, metric):
    labels = sorted({*truth, *(label for system in systems for seed in system for label in seed)} - {""})
    return ClassificationScorer(labels).compare(truth, variants, systems, metric)
