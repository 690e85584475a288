"""What downloads of models and data sets share: the prefix of their names, their error, and the client's cache."""

from pathlib import Path

from ...core.errors import UserError

PREFIX = "hub:"


def download_error(name: str, error: Exception) -> UserError:
    reason = str(error.__cause__ or error).strip().partition("\n")[0]
    remedy = "Check the name and the network, and run `hf auth login` if it is private."
    return UserError(f"{name} could not be fetched ({reason}). {remedy}")


def offline_environment() -> dict[str, str]:
    """Return the variables with which a compute node finds, offline, what was downloaded here."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return {"HF_HUB_CACHE": str(Path(HF_HUB_CACHE).absolute()), "HF_HUB_OFFLINE": "1"}
