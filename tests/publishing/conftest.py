import json
from pathlib import Path

import pytest

from answers import TEXTS
from support import DEMO, trained
from tuitbert.corpus.readers import read_records

TRAIN_TEXTS = [record.text for record in read_records(DEMO / "sentiment-train.tsv")]
# For each task, labels that a tiny model can learn.
LABELLINGS = {
    "multi-label": lambda text: [
        name for name, mark in {"mención": "@", "grito": "!", "no": "no "}.items() if mark in text
    ],
    "regression": lambda text: 1000 + 25.0 * len(text),
    "tagging": lambda text: [
        "B-LARGA" if len(word) > 6 else "B-CORTA" if len(word) < 3 else "O" for word in text.split()
    ],
}


@pytest.fixture(scope="session")
def task_models(built, build_once):
    """A classifier for each task but single-label. Its dataset is in `data/output` beside it."""

    def build(project):
        for task, label in LABELLINGS.items():
            (folder := project.folder / task).mkdir()
            files = {"train": str(folder / "train.jsonl"), "dev": str(folder / "dev.jsonl")}
            for file, texts in zip(files.values(), (TRAIN_TEXTS, TEXTS), strict=True):
                Path(file).write_text("\n".join(json.dumps({"text": text, "label": label(text)}) for text in texts))
            data = trained(folder / "data", built, "dataset", task=task, **files, test=[])
            options = {"epochs": 2, "lr": 0.005, "batch_size": 12} | ({} if task == "tagging" else {"pooling": "mean"})
            trained(folder, built, "classify", data=str(data), encoder=str(built.path("encoder")), **options)

    return {task: build_once("task-models", build).folder / task / "output" for task in LABELLINGS}
