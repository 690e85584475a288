"""Telling what a model's folder holds, without importing torch."""

from pathlib import Path
from typing import Any, Literal

from ..core.errors import UserError
from ..core.files import read_json

CONFIG, WEIGHTS = "config.json", "model.safetensors"
# Values of `model_type`.
SUMMARIZER, TFIDF, AVERAGE = "tuitbert-summarizer", "tuitbert-tfidf", "tuitbert-average"

Role = Literal["classifier", "summarizer", "encoder"]


def config_of(folder: Path) -> dict[str, Any]:
    try:
        return read_json(folder / CONFIG)
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise UserError(f"{folder / CONFIG} is not valid JSON: {error}") from None


def model_type(folder: Path) -> str | None:
    return config_of(folder).get("model_type")


def role_of(folder: Path) -> Role | None:
    config = config_of(folder)
    if config.get("model_type") == SUMMARIZER:
        return "summarizer"
    classifies = any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or [])
    if classifies or config.get("model_type") in (TFIDF, AVERAGE):
        return "classifier"
    return "encoder" if config else None
