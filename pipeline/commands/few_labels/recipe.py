"""The recipe that `train` writes."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from ....core.files import digest
from ....core.outputs import Output
from ....finetune.classify.methods import METHODS
from ....tasks import SINGLE_LABEL, TASKS

ENCODER = "hub:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FOLDS = 5
TAGGED_TEXTS = 3000  # about as many as a tagger should see, counting repeats
# The numbers of labelled texts at which each method is worth trying. A tie goes to the first.
SUITS = {"prototypes": range(1000), "frozen": range(30, 10**9), "tfidf": range(100, 10**9)}
# For labels that plainly name a polarity: their spellings, and phrases to start from.
POLARITIES = {
    "negative": (
        ("n", "neg", "negative", "negativo", "negativa"),
        (
            *("Estoy triste, esto es horrible", "Qué rabia, lo odio, estoy harto"),
            *("No me gusta nada, qué mal", "Me siento fatal, todo me sale mal"),
        ),
    ),
    "neutral": (
        ("neu", "neutral", "neutro", "neutra"),
        (
            *("Mañana voy a ir al centro", "¿Alguien sabe a qué hora empieza?"),
            *("Te mando un mensaje y lo vemos", "Depende, puede ser, ya veremos"),
        ),
    ),
    "positive": (
        ("p", "pos", "positive", "positivo", "positiva"),
        (
            *("Estoy feliz, esto es maravilloso", "Me encanta, qué bonito"),
            *("Muchas gracias, eres genial", "Qué buen día, felicidades"),
        ),
    ),
}
_HEADING = "# Written by `tuitbert train`. Edit it as you like and use `tuitbert run`; train will then leave it alone."

Stage = dict[str, Any]


def usual_phrases(labels: Collection[str]) -> dict[str, list[str]]:
    """None unless both poles are there, since N or P alone could stand for anything."""
    found = {label: name for label in labels for name, (names, _) in POLARITIES.items() if label.lower() in names}
    if not {"negative", "positive"} <= set(found.values()):
        return {}
    return {label: list(POLARITIES[name][1]) for label, name in sorted(found.items())}


def classifier_stage(
    data: str,
    rows: int,
    encoder: str,
    phrases: dict[str, list[str]],
    task: str = SINGLE_LABEL,
    adds_class: bool = False,
) -> Stage:
    """If the phrases add a class that no row has, only the methods that read them can learn it."""
    described = {"encoder": encoder} | ({"phrases": phrases} if phrases else {})
    if not rows:
        return {"kind": "classify", "method": "prototypes"} | described
    able = [method for method in SUITS if method in (TASKS[task].methods or SUITS)]
    able = [method for method in able if not adds_class or "phrases" in METHODS[method].options]
    if not able:
        epochs = min(20, max(2, round(TAGGED_TEXTS / rows)))
        tuning = {"epochs": epochs, "batch_size": 8, "lr": 1e-4, "frozen_layers": 0}
        return {"kind": "classify", "data": data} | described | tuning
    methods = [method for method in able if rows in SUITS[method]] or able[:1]
    tried = {"search": {"method": methods}} if methods[1:] else {"method": methods[0]}
    calibrated = {} if "calibrate" in TASKS[task].lacks else {"calibrate": True}
    return {"kind": "classify", "data": data} | tried | {"folds": FOLDS} | calibrated | described


def is_unedited(path: Path) -> bool:
    """A recipe carries its own checksum, which survives version control."""
    text = path.read_text("utf-8-sig", "replace")
    return text == _stamped(text.split("\n", 2)[-1])


def write_recipe(output: Output, stages: dict[str, Stage]) -> None:
    with output.writing() as file:
        file.write(_stamped(yaml.safe_dump({"stages": stages}, sort_keys=False, allow_unicode=True, width=120)))


def _stamped(body: str) -> str:
    return f"{_HEADING}\n# As written: {digest(body)[:12]}\n{body}"
