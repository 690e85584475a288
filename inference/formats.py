"""The table of stored formats, and telling which one a folder holds, without importing torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ..core import migrations
from ..core.errors import UserError
from ..core.files import read_json
from ..tasks import TASKS

CONFIG, WEIGHTS = "config.json", "model.safetensors"
GRAPH = "onnx/model.onnx"  # in place of the weights, in an export
DOMAIN = "domain.json"  # beside a calibrated classifier of any format
# Beside a mean-pooled classifier that was published in the form of a stock one: what it takes to undo that.
UNDOING = "original.json"
# Values of `model_type`.
SUMMARIZER, TFIDF, AVERAGE = "tuitbert-summarizer", "tuitbert-tfidf", "tuitbert-average"
ZERO_SHOT = "tuitbert-zero-shot"

Role = Literal["classifier", "summarizer", "encoder"]


@dataclass(frozen=True)
class Format:
    role: Role | None  # None if the folder's architecture decides
    classifier: str = ""  # the `module:function` that opens one from a folder and a device
    embedder: str = ""  # likewise, if it has one encoder
    why_unpublishable: str = ""
    why_unexportable: str = ""


_DISTIL = "Make it the teacher of a classify stage, and export that student"
TRANSFORMERS = Format(None, "neural:NeuralClassifier", "embedder:Embedder")
EXPORT = Format(
    None, "exported:ExportedClassifier", "exported:ExportedEmbedder", why_unexportable="it is an export already"
)
WRITER = replace(TRANSFORMERS, role="summarizer", why_unexportable="a summarizer cannot be exported")
FORMATS = {
    SUMMARIZER: Format("summarizer", why_unexportable="a summarizer cannot be exported"),
    TFIDF: Format(
        "classifier",
        "tfidf:TfidfClassifier.load",
        why_unpublishable="a tfidf classifier is not a transformers model",
        why_unexportable=f"a tfidf classifier is no neural network. {_DISTIL}",
    ),
    ZERO_SHOT: Format(
        "classifier",
        "generative.zero_shot:ZeroShotClassifier.load",
        why_unpublishable="a zero-shot classifier has no weights of its own. Share its phrases, or distil it",
        why_unexportable=f"a zero-shot classifier reads a text once for each phrase. {_DISTIL}",
    ),
    AVERAGE: Format(
        "classifier",
        "average:AverageClassifier.load",
        why_unpublishable="an average has no single tokenizer, so transformers cannot load it. "
        "Publish its members one by one",
        why_unexportable=f"an average has no single tokenizer. {_DISTIL}",
    ),
}


def config_of(folder: Path) -> dict[str, Any]:
    """Of the model that we run."""
    return migrations.model_config(_json_in(folder / UNDOING).get("config") or _json_in(folder / CONFIG))


def _json_in(path: Path) -> dict[str, Any]:
    try:
        return read_json(path)
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None


def model_type(folder: Path) -> str | None:
    return config_of(folder).get("model_type")


def is_export(folder: Path) -> bool:
    """It keeps its source's `model_type`, which Optimum reads."""
    return "export" in config_of(folder)


def writes(folder: Path) -> bool:
    """Whether it holds a sequence-to-sequence model."""
    names = config_of(folder).get("architectures") or []
    return any(name.endswith(("EncoderDecoderModel", "ForConditionalGeneration")) for name in names)


def summary_prefix(config: dict[str, Any]) -> str:
    """What a model of several tasks, such as T5, expects before a document."""
    return (config.get("task_specific_params") or {}).get("summarization", {}).get("prefix", "")


def format_of(folder: Path) -> Format:
    return (
        EXPORT
        if is_export(folder)
        else FORMATS.get(model_type(folder) or "", WRITER if writes(folder) else TRANSFORMERS)
    )


def role_of(folder: Path) -> Role | None:
    config = config_of(folder)
    heads = tuple(each.stock_class for each in TASKS.values())
    classifies = any(name.endswith(heads) for name in config.get("architectures") or [])
    return format_of(folder).role or ("classifier" if classifies else "encoder" if config else None)
