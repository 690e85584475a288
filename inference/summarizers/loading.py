"""Loading and saving summarizers."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...core.files import write_json
from ...core.privacy import without_paths
from ...tokenizer.documents import Language
from ...tokenizer.serialization import load_tokenizer, save_pretrained_tokenizer
from ..folders import load_weights, save_weights, write_modeling_file
from ..formats import CONFIG, SUMMARIZER, WEIGHTS, config_of, is_seq2seq
from ..neural import resolve_device
from .base import Summarizer
from .portable_summarizer import build_network, build_summarizer
from .seq2seq import Seq2SeqSummarizer

PIPELINE_TASK = "extractive-summarization"
_MODULE = "portable_summarizer"


def load_summarizer(folder: Path, device: str | None = None, language: Language = "es") -> Summarizer:
    """Load a summarizer of any method. `language` applies only to a model that does not store its own."""
    if is_seq2seq(folder):
        return Seq2SeqSummarizer.load(folder, device, language)
    config = config_of(folder)
    network = build_network(config["shape"])
    network.load_state_dict(load_weights(folder / WEIGHTS))
    tokenizer = load_tokenizer(folder) if "encoder" in config["shape"] else None
    return build_summarizer(network, tokenizer, config["reading"]).to(resolve_device(device)).eval()


def save_summarizer(summarizer: Any, method: str, folder: Path) -> None:
    """Save a trained extractive summarizer."""
    shape = {"method": method}
    if config := getattr(summarizer.model, "config", None):
        shape = without_paths(asdict(config))
        save_pretrained_tokenizer(summarizer.tokenizer, folder)
    write_json(folder / CONFIG, {"model_type": SUMMARIZER, "shape": shape, "reading": asdict(summarizer.options)})
    save_weights(summarizer.model, folder)
    add_remote_code(folder)


def add_remote_code(folder: Path) -> None:
    """Let stock transformers load the summarizer in `folder` with `trust_remote_code`."""
    pipeline = {"impl": f"{_MODULE}.SummaryPipeline", "pt": ["AutoModel"], "type": "text"}
    entries = {
        "architectures": ["TuitbertSummarizer"],
        "auto_map": {"AutoConfig": f"{_MODULE}.SummarizerConfig", "AutoModel": f"{_MODULE}.TuitbertSummarizer"},
        "custom_pipelines": {PIPELINE_TASK: pipeline},
    }
    write_json(folder / CONFIG, config_of(folder) | entries)
    write_modeling_file(f"inference/summarizers/{_MODULE}.py", folder)
