from functools import cache

import pytest

from tuitbert.finetune.classify.methods import linear


@pytest.fixture(scope="session", autouse=True)
def tfidf_features_are_kept():
    """Every stage fits a TF-IDF baseline, mostly to the same few texts, so the product's cache of one is widened."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "_fit_features", cache(linear._fit_features.__wrapped__))
        yield
