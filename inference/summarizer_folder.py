"""A summarizer on disk."""

from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file

from ..core.files import write_json
from ..modeling.hierarchy import Hierarchy, HierarchyShape
from ..tokenizer.loading import load_tokenizer
from .folders import copy_code, save_weights
from .formats import CONFIG, SUMMARIZER, WEIGHTS, config_of
from .neural import chosen_device
from .summarizer import Reading, Summarizer

_TASK = "extractive-summarization"
_MODULE = "portable_summarizer"


def load_summarizer(folder: Path, device: str | None = None) -> Summarizer:
    config = config_of(folder)
    model = Hierarchy(HierarchyShape.from_dict(config["shape"]))
    model.load_state_dict(load_file(folder / WEIGHTS))
    return Summarizer(model, load_tokenizer(folder), Reading(**config["reading"])).to(chosen_device(device)).eval()


def save_summarizer(summarizer: Summarizer, folder: Path) -> None:
    config = {"model_type": SUMMARIZER, "shape": asdict(summarizer.model.shape), "reading": asdict(summarizer.reading)}
    write_json(folder / CONFIG, config)
    save_weights(summarizer.model, folder)
    summarizer.tokenizer.save_pretrained(folder)
    attach_code(folder)


def attach_code(folder: Path) -> None:
    """Let stock transformers load the summarizer in `folder` with `trust_remote_code`."""
    entries = {
        "architectures": ["TuitbertSummarizer"],
        "auto_map": {"AutoConfig": f"{_MODULE}.SummarizerConfig", "AutoModel": f"{_MODULE}.TuitbertSummarizer"},
        "custom_pipelines": {_TASK: {"impl": f"{_MODULE}.SummaryPipeline", "pt": ["AutoModel"], "type": "text"}},
    }
    write_json(folder / CONFIG, config_of(folder) | entries)
    copy_code(f"inference/{_MODULE}.py", folder)
