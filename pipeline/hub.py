"""Models named `hub:org/name`, or `hub:org/name@revision`."""

from pathlib import Path

from ..core.errors import UserError

PREFIX = "hub:"
_TEXT_FILES = ["*.json", "*.txt", "*.model", "*.codes"]
_WEIGHTS = (["model*.safetensors"], ["pytorch_model*.bin"])


def snapshot(model: str, weights: bool) -> Path:
    """The cached folder, which is named after its commit. Works offline once it has been fetched."""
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
            if all(any(folder.glob(pattern)) for pattern in patterns):
                return folder
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        raise not_fetched(model, error) from error
    raise UserError(f"{model} has no PyTorch weights.")


def not_fetched(name: str, error: Exception) -> UserError:
    reason = str(error.__cause__ or error).strip().partition("\n")[0]
    remedy = "Check the name and the network, and run `hf auth login` if it is private."
    return UserError(f"{name} could not be fetched ({reason}). {remedy}")


def offline_environment() -> dict[str, str]:
    """What a compute node needs to find the models and data sets that were fetched here."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return {"HF_HUB_CACHE": str(Path(HF_HUB_CACHE).absolute()), "HF_HUB_OFFLINE": "1"}
