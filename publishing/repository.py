"""What a repository on the hub holds, and which of it is our own unchanged output."""

import hashlib
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from huggingface_hub import GitCommitInfo, HfApi, RepoFile
from huggingface_hub.errors import RevisionNotFoundError

from ..core.files import checksum, files_under, read_json, write_json

RECORD = "tuitbert.json"  # goes up in each commit, with the hashes of the files that it wrote
TITLE = "Publish {} with tuitbert"
# The hub writes it into a new repository, and adds to it when it stores a large file.
HUB_S_OWN = ".gitattributes"

Hashes = dict[str, list[str]]  # the hub names a file by its SHA-256 or by its git hash, as it chooses to store it


def write_record(folder: Path) -> Hashes:
    hashes = {name: [checksum(path)["sha256"], _git_hash(path)] for name, path in files_under(folder).items()}
    write_json(folder / RECORD, {"published": hashes})
    return hashes


@dataclass
class Repository:
    """It remembers the hub's answers, so it serves one attempt."""

    api: HfApi
    name: str
    _trees: dict[str, dict[str, str]] = field(default_factory=dict)

    def commit_of(self, revision: str) -> str | None:
        try:
            return self.api.model_info(self.name, revision=revision).sha
        except RevisionNotFoundError:
            return None

    def files(self, commit: str) -> dict[str, str]:
        """The hash of each."""
        if commit not in self._trees:
            tree = self.api.list_repo_tree(self.name, recursive=True, revision=commit)
            files = (each for each in tree if isinstance(each, RepoFile) and each.path != HUB_S_OWN)
            self._trees[commit] = {file.path: file.lfs.sha256 if file.lfs else file.blob_id for file in files}
        return self._trees[commit]

    def differing(self, commit: str, hashes: Hashes) -> list[str]:
        """Those of the hashed files that the commit does not hold as they are."""
        return [name for name in hashes if self.files(commit).get(name) not in hashes[name]]

    def foreign(self, commit: str) -> list[str]:
        """The files that someone else wrote or changed."""
        if not (files := self.files(commit)):
            return []
        own = self._recorded(commit) or self._committed
        return [name for name, stored in files.items() if stored not in own.get(name, [])]

    def foreign_in_history(self) -> Iterator[str]:
        """Each such file of any branch, tag or pull request, with its place."""
        refs, seen = self.api.list_repo_refs(self.name, include_pull_requests=True), set()
        revisions = [each.name for each in (*refs.branches, *refs.tags)]
        for revision in revisions + [each.ref for each in refs.pull_requests or []]:
            for each in self.api.list_repo_commits(self.name, revision=revision):
                if (commit := each.commit_id) not in seen:
                    seen.add(commit)
                    yield from (f"{name}, in commit {commit[:8]} of {revision}" for name in self.foreign(commit))

    @property
    def publications(self) -> list[GitCommitInfo]:
        """Our commits on the main branch, the latest first."""
        return [each for each in self._history if re.fullmatch(TITLE.format(".+"), each.title)]

    @cached_property
    def _history(self) -> list[GitCommitInfo]:
        return self.api.list_repo_commits(self.name)

    def _recorded(self, commit: str) -> Hashes | None:
        if RECORD not in self.files(commit):
            return None
        with tempfile.TemporaryDirectory() as cache:
            path = Path(str(self.api.hf_hub_download(self.name, RECORD, revision=commit, cache_dir=cache)))
            with suppress(ValueError, LookupError, TypeError):  # someone else's file of that name
                return read_json(path)["published"] | {RECORD: [self.files(commit)[RECORD]]}
        return None

    @cached_property
    def _committed(self) -> Hashes:
        """What our commits changed. It stands for the record in a repository that has none."""
        hashes, publications = Hashes(), self.publications
        for commit, parent in pairwise(self._history):
            if commit in publications:
                for name, stored in self.files(commit.commit_id).items() - self.files(parent.commit_id).items():
                    hashes.setdefault(name, []).append(stored)
        return hashes


def _git_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(b"blob %d\0" % path.stat().st_size)).hexdigest()
