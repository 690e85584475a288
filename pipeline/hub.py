"""Downloads from the Hugging Face Hub.

A model is named `hub:org/name[@revision]`, and a data set `hub:org/name[@revision][/path]`. Only files are downloaded,
and no loading script is run.
"""

import glob
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Self

from ..core.errors import UserError, did_you_mean
from ..core.files import files_under
from ..inference.formats import GRAPH, is_export

PREFIX = "hub:"

_TEXT_FILES = ["*.json", "*.txt", "*.model", "*.codes"]
_WEIGHTS = (["model*.safetensors"], ["pytorch_model*.bin"])  # in order of preference
_NAME = re.compile(rf"{PREFIX}(?P<repo>[\w.-]+/[\w.-]+)(?:@(?P<revision>[^/]+))?(?:/(?P<path>.*))?")
_DATA_FILE = re.compile(r"\.(parquet|jsonl?|[ct]sv|txt|xml|xlsx|zip|tar)(\.(gz|bz2|xz|zst))?$")
_METADATA_FILE = re.compile(
    r"(^|/)(\.|dataset_(infos?|dict)\.json$|(readme|licen[cs]e|requirements)\.txt$)", re.IGNORECASE
)
_SPLIT_WORDS = {"train": "train|training", "dev": "dev|val|valid|validation", "test": "test|testing"}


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
        raise _download_error(model, error) from error
    raise UserError(f"{model} has no PyTorch weights.")


@dataclass(frozen=True)
class DatasetName:
    """A parsed `hub:org/name[@revision][/path]`."""

    repo: str
    revision: str | None
    path: str  # a folder, a file or a glob

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := _NAME.fullmatch(text)):
            raise UserError(f"'{text}' does not name a data set. Write hub:org/name, or hub:org/name@revision/path.")
        return cls(parts["repo"], parts["revision"], (parts["path"] or "").strip("/"))

    def at(self, revision: str | None) -> str:
        """Return the name with another revision."""
        repo = f"{self.repo}@{revision}" if revision else self.repo
        return f"{PREFIX}{repo}/{self.path}" if self.path else f"{PREFIX}{repo}"

    def __str__(self) -> str:
        return self.at(self.revision)


def data_snapshot(name: DatasetName, split: str, fetch: bool) -> tuple[Path, list[str]]:
    """Return the cached folder, which is named after its commit, and the files in it that make up `split`.

    Without `fetch` nothing is downloaded, and only the folder's name may be used. Offline, the cache is used.
    """
    from huggingface_hub import HfApi, snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    try:
        info = HfApi().dataset_info(name.repo, revision=name.revision, timeout=30)
    except Exception as error:  # The client raises its own errors, its HTTP library's and the system's.
        if folder := _cached_snapshot(name):
            files = select_files(name, _cached_listing(name, folder), split)
            if all((folder / file).is_file() for file in files):
                return folder, files
        raise _download_error(str(name), error) from error
    files = select_files(name, sorted(file.rfilename for file in info.siblings or []), split)
    if not fetch:
        return Path(str(info.sha)), files
    try:
        wanted = list(map(glob.escape, files))
        folder = Path(snapshot_download(name.repo, repo_type="dataset", revision=name.revision, allow_patterns=wanted))
    except Exception as error:
        raise _download_error(str(name), error) from error
    return folder, files


def _cached_snapshot(name: DatasetName) -> Path | None:
    from huggingface_hub import constants
    from huggingface_hub.file_download import repo_folder_name

    cache = Path(constants.HF_HUB_CACHE) / repo_folder_name(repo_id=name.repo, repo_type="dataset")
    ref = cache / "refs" / (name.revision or "main")
    folder = cache / "snapshots" / (ref.read_text().strip() if ref.is_file() else name.revision or "main")
    return folder if folder.is_dir() else None


def _cached_listing(name: DatasetName, folder: Path) -> list[str]:
    """Return the repository's files as the client recorded them, so that a partial download can be detected."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        return sorted(file.path for file in get_cached_repo_tree(name.repo, repo_type="dataset", revision=folder.name))
    except CachedRepoTreeNotFoundError:
        return sorted(files_under(folder))


def select_files(name: DatasetName, files: list[str], split: str) -> list[str]:
    """Return the files that the path matches, or in a folder those named after `split`. A corpus takes every split."""
    if named := [file for file in files if name.path and fnmatchcase(file, name.path)]:
        return named
    data = [file for file in files if _DATA_FILE.search(file) and not _METADATA_FILE.search(file)]
    inside = [file for file in data if PurePosixPath(file).is_relative_to(name.path)]
    if not inside:
        hint = did_you_mean(name.path, data) or "If it has only a loading script, download its files and name those."
        raise UserError(f"{name} holds no data file. {hint}")
    splits = {file: _split_of(file.removeprefix(name.path)) for file in inside}
    if split in _SPLIT_WORDS:
        # Files that name no split are the training data, as they are for the `datasets` library.
        wanted = split if any(splits.values()) or split != "train" else None
        inside = [file for file in inside if splits[file] == wanted]
        if not inside:
            raise UserError(f"{name} has no file named after the {split} split. Add a path to it, such as {data[0]}.")
    folders = sorted({str(parent) for file in inside if not _split_of((parent := PurePosixPath(file).parent).name)})
    if len(folders) > 1 and any(splits.values()):
        raise UserError(f"{name} has several configurations. Add one to its name: /{', /'.join(folders[:20])}.")
    return inside


def _split_of(file: str) -> str | None:
    """Return the split that a file's path names, if any."""
    found = (
        split for split, words in _SPLIT_WORDS.items() if re.search(rf"(?<![a-z])({words})(?![a-z])", file.lower())
    )
    return next(found, None)


def _download_error(name: str, error: Exception) -> UserError:
    reason = str(error.__cause__ or error).strip().partition("\n")[0]
    remedy = "Check the name and the network, and run `hf auth login` if it is private."
    return UserError(f"{name} could not be fetched ({reason}). {remedy}")


def offline_environment() -> dict[str, str]:
    """Return the variables with which a compute node finds, offline, what was downloaded here."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return {"HF_HUB_CACHE": str(Path(HF_HUB_CACHE).absolute()), "HF_HUB_OFFLINE": "1"}
