"""When a model is called ready, and how it is compared with its last version."""

import numpy as np
import pytest

from tuitbert.corpus.readers import Record
from tuitbert.finetune.contamination import SeenData
from tuitbert.labelling.validation import ValidationSet
from tuitbert.labelling.verdict import beats_the_baseline, compare_versions
from tuitbert.tasks import TASKS

SIGNAL, NOISE = np.random.default_rng(0).random((2, 150, 2))
TRUTHS = {
    "single-label": ["ab"[int(value > 0.7)] for value, _ in SIGNAL],
    "multi-label": [[label for label, value in zip("ab", row, strict=True) if value > 0.5] for row in SIGNAL],
    "regression": SIGNAL[:, 0].tolist(),
}


def held_out(name, evidence, texts=range(150)):
    """Return the rows of a model that answers by `evidence`, which is right if that is `SIGNAL`."""
    task, first = TASKS[name].task.from_references(TRUTHS[name]), evidence[:, :1]
    outputs = {"single-label": np.hstack([first <= 0.7, first > 0.7]), "multi-label": evidence, "regression": first}
    records = [Record(0, None, f"texto {at}", label) for at, label in zip(texts, TRUTHS[name], strict=True)]
    return ValidationSet(records, outputs[name].astype(float), task, SeenData())


@pytest.mark.parametrize("name", TRUTHS)
def test_guessing_is_not_ready_though_its_macro_f1_beats_the_commonest_label(name):
    def is_ready(evidence):
        rows = held_out(name, evidence)
        scores = rows.task.scores(rows.predictions, TRUTHS[name]) | {"variants": {}}
        return beats_the_baseline({"task": name, "metric": rows.task.metric, "cross_validation": scores}, rows)

    barely = 0.5 + (SIGNAL - 0.5) / 500 + (NOISE - 0.5) / 10  # As a rating, this is about as good as the mean.
    assert (is_ready(SIGNAL), is_ready(NOISE), is_ready(barely)) == (True, False, False)


@pytest.mark.parametrize("name", ["single-label", "regression"])
def test_a_new_version_is_tested_against_the_last_on_their_common_rows(name):
    good, bad = held_out(name, SIGNAL), held_out(name, NOISE)
    assert "is better" in compare_versions(good, bad, "m@v1")
    assert "is worse" in compare_versions(bad, good, "m@v1")
    assert "within noise" in compare_versions(good, good, "m@v1")
    assert "cannot be compared" in compare_versions(good, held_out(name, SIGNAL, range(200, 350)), "m@v1")
