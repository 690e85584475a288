# ruff: noqa
# OLD NAMES: delete this file once nothing imports it.
from .classification import confusion_matrix as confusion  # noqa # MOVED
from .resampling import RESAMPLES  # noqa # MOVED
from .resampling import percentile_interval as interval  # noqa # MOVED
from .scorer import ClassCounts


class Tally(ClassCounts):
    @classmethod
    def of_matrix(cls, matrix):
        return cls.from_confusion_matrix(matrix)

    by_class = ClassCounts.scores


def score(matrix, metric, labels):
    assert metric == "macro_f1"
    return float(ClassCounts.from_confusion_matrix(matrix).macro_f1)
