"""One commit and its tags. Every attempt starts from what the hub holds, so repeating any part is safe."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, ModelCard, RepoFile
from huggingface_hub.errors import HfHubHTTPError, RevisionNotFoundError

from ..core.errors import Failure, UserError
from ..core.files import checksum, files_under
from ..core.progress import say
from .files import is_model_file


@dataclass
class Upload:
    folder: Path
    repo_id: str
    public: bool
    tags: list[str]
    optional_tags: list[str]  # set only if they are free
    message: str
    committed: bool = False

    def attempt(self) -> str:
        """The commit that holds the folder."""
        api = HfApi()
        self._validate_card()
        self.repo_id = api.create_repo(self.repo_id, private=not self.public, exist_ok=True).repo_id
        repository = api.model_info(self.repo_id, revision="main")
        if repository.private is False and not self.public:
            raise UserError(f"{self.repo_id} exists and is public. Add --public to publish there, or name another.")
        commit = self._tagged_commit(api) or self._commit(api, repository.sha or "main")
        if wrong := self._differing(api, commit):
            raise Failure(f"After the upload, the hub's {wrong[0]} is not the file that was sent. Publish again.")
        for tag in [*self.tags, *self.optional_tags]:
            self._tag(api, tag, commit)
        if repository.private and self.public:
            api.update_repo_settings(self.repo_id, private=False)
            say(f"{self.repo_id} was private, and is now public.")
        return commit

    def _validate_card(self) -> None:
        """The commit would do it too, and by then an empty repository would have been made."""
        try:
            ModelCard.load(self.folder / "README.md").validate()
        except ValueError as error:
            raise UserError(f"The hub does not accept the card: {error}") from None

    def _tagged_commit(self, api: HfApi) -> str | None:
        """Asked before anything is sent, so that a conflict leaves the repository as it was."""
        taken = {tag: commit for tag in self.tags if (commit := self._commit_of(api, tag))}
        for tag, commit in taken.items():
            if wrong := self._differing(api, commit):
                raise self._conflict(tag, commit, f", where {wrong[0]} is different")
        return next(iter(taken.values()), None)

    def _commit(self, api: HfApi, head: str) -> str:
        if not self._differing(api, head):
            return head
        # An earlier model's weights or vocabulary, left beside ours, could be loaded in their place.
        stale = [name for name in self._remote(api, head) if is_model_file(name) and name not in self.hashes]
        operations = [
            *(CommitOperationAdd(name, self.folder / name) for name in self.hashes),
            *map(CommitOperationDelete, stale),
        ]
        self.committed = True
        return api.create_commit(self.repo_id, operations, commit_message=self.message).oid

    def _tag(self, api: HfApi, tag: str, commit: str) -> None:
        # Not `exist_ok`, which leaves a tag on its old commit without a word.
        if (target := self._commit_of(api, tag)) is None:
            try:
                return api.create_tag(self.repo_id, tag=tag, revision=commit, tag_message=self.message)
            except HfHubHTTPError as error:
                if error.response.status_code != 409:
                    raise
                target = self._commit_of(api, tag) or "another"
        if target != commit and tag in self.tags:
            raise self._conflict(tag, target, "")
        if target != commit:
            say(f"The tag {tag} stays on its commit, {target[:8]}.")

    def _conflict(self, tag: str, commit: str, detail: str) -> UserError:
        return UserError(
            f"Conflict: the tag {tag} of {self.repo_id} already points at commit {commit[:8]}{detail}. "
            "Choose a new one with --tag."
        )

    def _commit_of(self, api: HfApi, tag: str) -> str | None:
        try:
            return api.model_info(self.repo_id, revision=tag).sha
        except RevisionNotFoundError:
            return None

    def _differing(self, api: HfApi, commit: str) -> list[str]:
        remote = self._remote(api, commit)
        return [name for name, hashes in self.hashes.items() if not hashes & remote.get(name, set())]

    def _remote(self, api: HfApi, commit: str) -> dict[str, set[str]]:
        tree = api.list_repo_tree(self.repo_id, recursive=True, revision=commit)
        files = (each for each in tree if isinstance(each, RepoFile))
        return {file.path: {file.lfs.sha256 if file.lfs else file.blob_id} for file in files}

    @cached_property
    def hashes(self) -> dict[str, set[str]]:
        """The hub names a file by its SHA-256 or by its git hash, as it chooses to store it."""
        return {name: {checksum(path)["sha256"], _git_hash(path)} for name, path in files_under(self.folder).items()}


def _git_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(b"blob %d\0" % path.stat().st_size)).hexdigest()
