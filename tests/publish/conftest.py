import json

import pytest

from answers import TEXTS
from support import trained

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
        file = folder / "rows.jsonl"
        file.write_text("\n".join(json.dumps({"text": text, "label": label(text)}) for text in TEXTS))
        data = trained(folder / "data", built, "dataset", task=task, train=[str(file)], dev=[str(file)], test=[])
        options = {"epochs": 6, "lr": 0.005, "batch_size": 12} | ({} if task == "tagging" else {"pooling": "mean"})
        models[task] = trained(folder, built, "classify", data=str(data), encoder=str(built.path("encoder")), **options)
    return models
