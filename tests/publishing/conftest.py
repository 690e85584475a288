import json
from pathlib import Path

import pytest

from answers import TEXTS
from support import DEMO, trained
from tuitbert.corpus.readers import read_records

LEARNT = [record.text for record in read_records(DEMO / "sentiment-train.tsv")]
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
def tasked(built, tmp_path_factory):
    """A classifier of each task but the usual one. Its dataset is `data/output` beside it."""
    models = {}
    for task, label in LABELLINGS.items():
        folder = tmp_path_factory.mktemp(task)
        files = {"train": str(folder / "train.jsonl"), "dev": str(folder / "dev.jsonl")}
        for file, texts in zip(files.values(), (LEARNT, TEXTS), strict=True):
            Path(file).write_text("\n".join(json.dumps({"text": text, "label": label(text)}) for text in texts))
        data = trained(folder / "data", built, "dataset", task=task, **files, test=[])
        options = {"epochs": 2, "lr": 0.005, "batch_size": 12} | ({} if task == "tagging" else {"pooling": "mean"})
        models[task] = trained(folder, built, "classify", data=str(data), encoder=str(built.path("encoder")), **options)
    return models
