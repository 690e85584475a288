"""Models named `hub:org/name`, or `hub:org/name@revision`."""

from pathlib import Path

from ...core.errors import UserError
from ...inference.formats import GRAPH, is_export
from .cache import PREFIX, download_error

_TEXT_FILES = ["*.json", "*.txt", "*.model", "*.codes"]
_WEIGHTS = (["model*.safetensors"], ["pytorch_model*.bin"])  # in order of preference


def model_snapshot(model: str, weights: bool) -> Path:
    """Download a model, or only its config and tokenizer, and return its cached folder, named after its commit."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    repo, _, revision = model.removeprefix(PREFIX).partition("@")
    disable_progress_bars()
    try:
        for patterns in _WEIGHTS if weights else ([],):
            wanted = [*_TEXT_FILES, *patterns]
            folder = Path(
                snapshot_download(repo, revision=revision or None, allow_patterns=wanted, ignore_patterns="*/*")
            )
            if weights and is_export(folder):
                return Path(snapshot_download(repo, revision=folder.name, allow_patterns=[GRAPH]))
            if all(any(folder.glob(pattern)) for pattern in patterns):
                return folder
    except Exception as error:  # The client raises its own errors, its HTTP library's and the system's.
        raise download_error(model, error) from error
    raise UserError(f"{model} has no PyTorch weights.")
