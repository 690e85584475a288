"""The classify stage's own training, in one process and without saving, so that each text is embedded once."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tuitbert.core.stage import Context
from tuitbert.corpus import dataset
from tuitbert.corpus.readers import Record
from tuitbert.corpus.settings import DatasetSettings
from tuitbert.finetune.classify.cross_validation import CrossValidation
from tuitbert.finetune.classify.examples import Examples
from tuitbert.finetune.classify.settings import ClassifySettings
from tuitbert.finetune.classify.training import distributed_trainer
from tuitbert.finetune.splits import load_splits
from tuitbert.pipeline.api.labelling import DEFAULT_ENCODER
from tuitbert.pipeline.hub.models import model_snapshot
from tuitbert.tasks.single_label import SingleLabel

MINILM = str(model_snapshot(DEFAULT_ENCODER, weights=True))


@contextmanager
def folds_of(rows: list[Record], stage: dict[str, Any], **reading: Any) -> Iterator[CrossValidation]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "rows.jsonl").write_text("".join(json.dumps({"text": r.text, "label": r.label}) + "\n" for r in rows))
        context = Context("benchmark", folder, folder)
        dataset.run(DatasetSettings(train=str(folder / "rows.jsonl"), **reading), context)
        settings = ClassifySettings(**{key: value for key, value in stage.items() if key != "kind"})
        with distributed_trainer(settings, context) as trainer:
            yield CrossValidation(settings, load_splits(temporary, "label"), trainer)


def examples(rows: list[Record], labels: list[str]) -> Examples:
    return Examples(SingleLabel(labels), [row.text for row in rows], None, [row.label for row in rows])


def logits_of(folds: CrossValidation, settings: ClassifySettings, train: Examples, new: Examples) -> np.ndarray:
    name = Path(tempfile.mkdtemp(dir=folds.trainer.context.work)).name
    return folds.trainer.held_out_logits(name, settings, train, new)
