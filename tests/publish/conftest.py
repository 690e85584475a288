import json

import pytest
from huggingface_hub import close_session, constants

from answers import TEXTS
from hub import TOKEN, Hub
from support import trained
from tuitbert.publish import retries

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


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The real client, in this process and in those that it starts, aimed at the stand-in."""
    server = Hub()
    variables = {
        "HF_ENDPOINT": server.url,
        "HF_TOKEN": TOKEN,
        "HF_HOME": str(tmp_path / "hf"),
        "HF_HUB_DISABLE_XET": "1",
    }
    for name, value in (variables | {"HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    settings = {
        "ENDPOINT": server.url,
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_OFFLINE": False,
    }
    for name, value in (settings | {"HF_TOKEN_PATH": str(tmp_path / "no-token")}).items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.0)
    yield server
    server.close()
    close_session()
