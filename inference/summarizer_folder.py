"""A summarizer on disk."""

from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file

from ..core.files import write_json
from ..modeling.hierarchy import Hierarchy
from ..tokenizer.documents import Language
from ..tokenizer.loading import load_tokenizer
from ..tokenizer.saving import save_beside_model
from .coverage import CoverageSummarizer
from .folders import copy_code, save_weights
from .formats import CONFIG, SUMMARIZER, WEIGHTS, config_of, writes
from .generative.writer import Writer
from .neural import chosen_device
from .portable_summarizer import COVERAGE, network_of, summarizer_of
from .selection import Reading, Summarizing
from .summarizer import Summarizer

_TASK = "extractive-summarization"
_MODULE = "portable_summarizer"


def load_summarizer(folder: Path, device: str | None = None, language: Language = "es") -> Summarizing:
    """`language` serves a model that does not state its own."""
    if writes(folder):
        return Writer.load(folder, device, language)
    config = config_of(folder)
    network = network_of(config["shape"])
    network.load_state_dict(load_file(folder / WEIGHTS))
    tokenizer = load_tokenizer(folder) if isinstance(network, Hierarchy) else None
    return summarizer_of(network, tokenizer, Reading(**config["reading"])).to(chosen_device(device)).eval()


def save_summarizer(summarizer: Summarizer | CoverageSummarizer, folder: Path) -> None:
    shape = COVERAGE
    if isinstance(summarizer, Summarizer):
        shape = asdict(summarizer.model.shape)
        save_beside_model(summarizer.tokenizer, folder)
    write_json(folder / CONFIG, {"model_type": SUMMARIZER, "shape": shape, "reading": asdict(summarizer.reading)})
    save_weights(summarizer.model, folder)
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
