"""The accuracy to expect on texts that have no labels."""

from pathlib import Path
from typing import Any

import numpy as np

from ....core.errors import UserError
from ....core.progress import say
from ....corpus.readers import Layout
from ....scoring.calibration import expected_accuracy
from ....scoring.classification import classification_scores
from ....scoring.resemblance import strangeness
from ...run.models import Model
from ..arguments import mention_cuts, require_contexts, texts_of
from .evidence import Evidence, keys_of, read_texts


def estimated_scores(model: Model, files: list[Path], layout: Layout) -> dict[str, Any]:
    records, classifier = read_texts(files, layout.only("text", "context")), model.single_label_classifier("--estimate")
    require_contexts(classifier, records)
    own = Evidence.of(model, classifier.labels)
    if not (held := own.at_random()).records:
        raise UserError(
            f"--estimate starts from a model's accuracy on its own held-out labels, and {model.label} has none here. "
            "Name a classifier that was trained in this store, on rows that suggest did not choose."
        )
    logits = (np.log(each + 1e-30) for each in (held.probabilities, own.answers(classifier, records)))
    new = [record for record, key in zip(records, keys_of(records), strict=True) if key not in own.learnt]
    strange = strangeness(texts_of(held.records), texts_of(new)) * len(new) / len(records)
    accuracy, leeway = expected_accuracy(held.truth, *logits, strange=strange)
    mention_cuts(classifier.texts_cut, "texts")
    answers = [held.labels[at] for at in held.probabilities.argmax(axis=1)]
    known = classification_scores(answers, [record.label or "" for record in held.records])
    interval = np.clip(
        np.array(known["intervals"]["accuracy"]) + accuracy - known["accuracy"] + [-leeway, leeway], 0, 100
    )
    say(
        f"This is a rough estimate, from the model's confidence and from how these texts differ from its "
        f"{known['rows']:,} labelled ones. To know the accuracy, label some of them, picked at random, and score those."
    )
    return {
        "estimated_accuracy": round(accuracy, 2),
        "held_out_accuracy": known["accuracy"],
        "rows": len(records),
        "intervals": {
            "estimated_accuracy": interval.round(2).tolist(),
            "held_out_accuracy": known["intervals"]["accuracy"],
        },
    }
