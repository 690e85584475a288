"""The table of stored model formats, and the detection of a folder's format. It does not import torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ..core import migrations
from ..core.errors import UserError
from ..core.files import read_json
from ..tasks import TASKS

CONFIG, WEIGHTS = "config.json", "model.safetensors"
GRAPH = "onnx/model.onnx"  # an export has this in place of the weights
SCRIPT, SPANS_SCRIPT = "label.py", "spans.py"  # an exported classifier labels a sheet with these
DOMAIN = "domain.json"  # a calibrated classifier of any format has this
# A mean-pooled classifier that was converted to a stock one has its original config and altered weights here.
ORIGINAL_WEIGHTS = "original.json"
# A model that only adds a linear head keeps its encoder in a shard of its own, which a store holds once.
ENCODER_SHARD, HEAD_SHARD = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
HEAD = "head.json"  # that head again, with a hash of the encoder, so that kept vectors are classified without torch
# Our own values of `model_type`.
SUMMARIZER, TFIDF, AVERAGE = "tuitbert-summarizer", "tuitbert-tfidf", "tuitbert-average"
ZERO_SHOT, TRACK = "tuitbert-zero-shot", "tuitbert-track"
VARIANTS = "variants"  # the sub-folder in which a track holds the model for each variant

Role = Literal["classifier", "summarizer", "encoder"]


@dataclass(frozen=True)
class Format:
    """What a kind of model folder is for, and how it is loaded."""

    role: Role | None  # None if the folder's architecture decides
    classifier: str = ""  # the `module:function` that loads it as a classifier, from a folder and a device
    embedder: str = ""  # the same for an embedder, if the model has a single encoder
    why_unpublishable: str = ""
    why_unexportable: str = ""


_DISTIL = "Make it the teacher of a classify stage, and export that student"
_ONE_VARIANT = "it holds a model for each variant. Name one of them, as NAME/VARIANT"
TRANSFORMERS = Format(None, "tuitbert.inference.neural:NeuralClassifier", "tuitbert.inference.neural:Embedder")
EXPORT = Format(
    None,
    "tuitbert.inference.exported:ExportedClassifier",
    "tuitbert.inference.exported:ExportedEmbedder",
    why_unexportable="it is an export already",
)
SEQ2SEQ = replace(TRANSFORMERS, role="summarizer", why_unexportable="a summarizer cannot be exported")
FORMATS = {
    SUMMARIZER: Format("summarizer", why_unexportable="a summarizer cannot be exported"),
    TFIDF: Format(
        "classifier",
        "tuitbert.inference.tfidf:TfidfClassifier.load",
        why_unpublishable="a tfidf classifier is not a transformers model",
        why_unexportable=f"a tfidf classifier is not a neural network. {_DISTIL}",
    ),
    ZERO_SHOT: Format(
        "classifier",
        "tuitbert.inference.zero_shot:ZeroShotClassifier.load",
        why_unpublishable="a zero-shot classifier has no weights of its own. Share its phrases, or distil it",
        why_unexportable=f"a zero-shot classifier reads a text once for each phrase. {_DISTIL}",
    ),
    AVERAGE: Format(
        "classifier",
        "tuitbert.inference.average:EnsembleClassifier.load",
        why_unpublishable="an average has no single tokenizer, so transformers cannot load it. "
        "Publish its members one by one",
        why_unexportable=f"an average has no single tokenizer. {_DISTIL}",
    ),
    TRACK: Format("classifier", why_unpublishable=_ONE_VARIANT, why_unexportable=_ONE_VARIANT),
}


def config_of(folder: Path) -> dict[str, Any]:
    """Return the model's config in today's form. For a converted classifier, that is its original config."""
    return migrations.model_config(_json_in(folder / ORIGINAL_WEIGHTS).get("config") or _json_in(folder / CONFIG))


def _json_in(path: Path) -> dict[str, Any]:
    try:
        return read_json(path)
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None


def model_type(folder: Path) -> str | None:
    return config_of(folder).get("model_type")


def variant_folders(folder: Path) -> dict[str, Path]:
    """Return the folder of a track's model for each variant. Any other model has none."""
    config = config_of(folder)
    return {each: folder / VARIANTS / each for each in config["variants"]} if config.get("model_type") == TRACK else {}


def is_export(folder: Path) -> bool:
    """Return whether the folder holds an ONNX export, which keeps its source's `model_type` for Optimum."""
    return "export" in config_of(folder)


def is_seq2seq(folder: Path) -> bool:
    names = config_of(folder).get("architectures") or []
    return any(name.endswith(("EncoderDecoderModel", "ForConditionalGeneration")) for name in names)


def summary_prefix(config: dict[str, Any]) -> str:
    """Return the prompt that a multi-task model, such as T5, expects before a document."""
    return (config.get("task_specific_params") or {}).get("summarization", {}).get("prefix", "")


def format_of(folder: Path) -> Format:
    if is_export(folder):
        return EXPORT
    return FORMATS.get(model_type(folder) or "", SEQ2SEQ if is_seq2seq(folder) else TRANSFORMERS)


def role_of(folder: Path) -> Role | None:
    """Return what the model in a folder is for, or None if the folder holds no model."""
    config = config_of(folder)
    heads = tuple(each.stock_class for each in TASKS.values())
    classifies = any(name.endswith(heads) for name in config.get("architectures") or [])
    return format_of(folder).role or ("classifier" if classifies else "encoder" if config else None)
