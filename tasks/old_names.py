# ruff: noqa
# OLD NAMES: delete this file, and `OldNames` from the bases of `Task`, once nothing uses them.
from pkgutil import resolve_name

import numpy as np

RENAMED = {
    "shares": "soft_targets",
    "weights": "sample_weights",
    "start": "initial_adjustment",
    "thresholds": "tune_thresholds",
    "opinions": "probabilities",
    "logits_of": "to_logits",
    "guesses": "dummy_baselines",
    "answers": "decode",
    "shown": "describe_error",
    "merit": "selection_score",
    "standings": "compare",
}
MOVED = {
    "require_known": "validation:require_known_labels",
    "cells": "formatting:answer_cells",
    "written": "formatting:dump_prediction",
    "parsed": "formatting:load_prediction",
}


def _labels(name):
    return resolve_name(f"tuitbert.corpus.labels.{name}")


class OldNames:
    def __getattr__(self, name):
        if name in RENAMED:
            return getattr(self, RENAMED[name])
        if name in MOVED:
            return _labels(MOVED[name]).__get__(self)
        if name == "headings":
            return _labels("formatting:column_names")(self)
        raise AttributeError(name)

    @classmethod
    def of(cls, references):
        return cls.from_references(references)

    @classmethod
    def read(cls, records, model=None):
        _labels("parsing:parse_labels")(cls.name, records, model)

    @classmethod
    def check(cls, splits):
        _labels("validation:validate_labels")(cls.name, splits)

    def blank(self, texts):
        if self.name == "tagging":
            return [(text, [], np.zeros((0, 1))) for text in texts]
        return np.zeros((len(texts), len(self.labels)))

    def linear(self, features, targets, penalty, balanced):
        from sklearn.linear_model import LogisticRegression, Ridge

        if self.name == "regression":
            model = Ridge(alpha=penalty).fit(features, targets)
            return model.coef_.reshape(1, -1), model.intercept_
        weight, bias = np.zeros((len(self.labels), features.shape[1])), self.initial_adjustment(targets).bias
        for at in np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0)):
            options = {"class_weight": "balanced" if balanced else None, "solver": "liblinear", "random_state": 0}
            model = LogisticRegression(C=10 / penalty, **options).fit(features, targets[:, at])
            weight[at], bias[at] = model.coef_[0], model.intercept_[0]
        return weight, bias
