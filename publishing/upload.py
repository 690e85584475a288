"""Uploading a folder as one tagged commit, without losing or exposing what others put in the repository.

Every attempt starts from what the hub holds, so it is safe to repeat any part.
"""

import hashlib
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, takewhile
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, GitCommitInfo, HfApi, ModelCard, RepoFile
from huggingface_hub.errors import RevisionNotFoundError

from ..core.errors import Failure, UserError, listed
from ..core.files import checksum, files_under, read_json, write_json
from ..core.progress import say
from .files import is_model_file

RECORD = "tuitbert.json"  # is part of each commit, and lists the hashes of the files that we wrote
COMMIT_TITLE = "Publish {} with tuitbert"
# The hub writes it into a new repository, and adds to it when it stores a large file.
HUB_MANAGED = ".gitattributes"

Hashes = dict[str, list[str]]  # the hub identifies a file by its SHA-256 if it is in LFS, or else by its git hash


@dataclass
class RemoteRepository:
    """A read-only view of a repository on the hub. It caches the answers, so each attempt needs a new one."""

    api: HfApi
    name: str
    _trees: dict[str, dict[str, str]] = field(default_factory=dict)

    def commit_of(self, revision: str) -> str | None:
        try:
            return self.api.model_info(self.name, revision=revision).sha
        except RevisionNotFoundError:
            return None

    def files(self, commit: str) -> dict[str, str]:
        """Return the hash of each file in the commit."""
        if commit not in self._trees:
            tree = self.api.list_repo_tree(self.name, recursive=True, revision=commit)
            files = (each for each in tree if isinstance(each, RepoFile) and each.path != HUB_MANAGED)
            self._trees[commit] = {file.path: file.lfs.sha256 if file.lfs else file.blob_id for file in files}
        return self._trees[commit]

    def differing(self, commit: str, hashes: Hashes) -> list[str]:
        """Return the files in `hashes` that the commit lacks or holds with other content."""
        return [name for name in hashes if self.files(commit).get(name) not in hashes[name]]

    def others_files(self, commit: str) -> list[str]:
        """Return the files that someone else wrote or changed."""
        if not (files := self.files(commit)):
            return []
        own = self._recorded_hashes(commit) or self._committed_hashes
        return [name for name, stored in files.items() if stored not in own.get(name, [])]

    def others_files_in_history(self) -> Iterator[str]:
        """Yield each file that someone else wrote in any branch, tag or pull request, with its commit."""
        refs, seen = self.api.list_repo_refs(self.name, include_pull_requests=True), set()
        revisions = [each.name for each in (*refs.branches, *refs.tags)]
        for revision in revisions + [each.ref for each in refs.pull_requests or []]:
            for each in self.api.list_repo_commits(self.name, revision=revision):
                if (commit := each.commit_id) not in seen:
                    seen.add(commit)
                    yield from (f"{name}, in commit {commit[:8]} of {revision}" for name in self.others_files(commit))

    @property
    def publications(self) -> list[GitCommitInfo]:
        """Our commits on the main branch, the latest first."""
        return [each for each in self._history if re.fullmatch(COMMIT_TITLE.format(".+"), each.title)]

    @cached_property
    def _history(self) -> list[GitCommitInfo]:
        return self.api.list_repo_commits(self.name)

    def _recorded_hashes(self, commit: str) -> Hashes | None:
        if RECORD not in self.files(commit):
            return None
        with tempfile.TemporaryDirectory() as cache:
            path = Path(str(self.api.hf_hub_download(self.name, RECORD, revision=commit, cache_dir=cache)))
            with suppress(ValueError, LookupError, TypeError):  # someone else's file of that name
                return read_json(path)["published"] | {RECORD: [self.files(commit)[RECORD]]}
        return None

    @cached_property
    def _committed_hashes(self) -> Hashes:
        """The files that our commits changed, which stand in for the record in a repository that has none."""
        hashes, publications = Hashes(), self.publications
        for commit, parent in pairwise(self._history):
            if commit in publications:
                for name, stored in self.files(commit.commit_id).items() - self.files(parent.commit_id).items():
                    hashes.setdefault(name, []).append(stored)
        return hashes


def _git_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(b"blob %d\0" % path.stat().st_size)).hexdigest()


@dataclass
class Upload:
    """The upload of one folder. Creating it writes the record of hashes into the folder."""

    folder: Path
    repo_id: str
    public: bool
    tags: list[str]
    optional_tags: list[str]  # set only if they are free
    title: str
    force: bool = False
    committed: bool = field(default=False, init=False)
    placed: list[str] = field(init=False)  # the tags that point at the commit
    hashes: Hashes = field(init=False)

    def __post_init__(self) -> None:
        files = files_under(self.folder).items()
        self.hashes = {name: [checksum(path)["sha256"], _git_hash(path)] for name, path in files}
        write_json(self.folder / RECORD, {"published": self.hashes})

    def attempt(self) -> str:
        """Upload the folder, and return the commit that holds it. Every refusal comes before anything is sent."""
        api = HfApi()
        self._validate_card()
        self.repo_id = api.create_repo(self.repo_id, private=not self.public, exist_ok=True).repo_id
        repository, main = RemoteRepository(api, self.repo_id), api.model_info(self.repo_id, revision="main")
        if main.private is False and not self.public:
            raise UserError(f"{self.repo_id} exists and is public. Add --public to publish there, or name another.")
        makes_public = main.private and self.public
        if makes_public and not self.force and (theirs := next(repository.others_files_in_history(), None)):
            raise UserError(
                f"{self.repo_id} is private, and holds what tuitbert did not write, such as {theirs}. "
                "Name another repository, or add --force to let anyone see this one with all its history."
            )
        tagged = None if self.force else self._tagged_commit(repository)
        commit = tagged or self._commit(repository, main.sha or "main")
        if mismatched := repository.differing(commit, self.hashes):
            raise Failure(f"After the upload, the hub's {mismatched[0]} is not the file that was sent. Publish again.")
        tags = dict.fromkeys([*self.tags, *self.optional_tags])
        self.placed = [tag for tag in tags if self._tag(repository, tag, commit) == commit]
        if makes_public:
            api.update_repo_settings(self.repo_id, private=False)
            say(f"{self.repo_id} was private, and is now public.")
        return commit

    def _validate_card(self) -> None:
        """Validate the card now. The commit would too, but only after an empty repository had been created."""
        try:
            ModelCard.load(self.folder / "README.md").validate()
        except ValueError as error:
            raise UserError(f"The hub does not accept the card: {error}") from None

    def _tagged_commit(self, repository: RemoteRepository) -> str | None:
        """Return the commit of a tag that already holds these files, and raise if a tag holds another model."""
        found = None
        for tag in self.tags:
            if not (commit := repository.commit_of(tag)):
                continue
            if not (mismatched := repository.differing(commit, self.hashes)):
                found = found or commit
            elif not self._holds_same_model(repository, commit, mismatched):
                raise UserError(
                    f"Conflict: the tag {tag} of {self.repo_id} already points at commit {commit[:8]}, where "
                    f"{mismatched[0]} is different. Choose a new one with --tag, or add --force to move it."
                )
        return found

    def _holds_same_model(self, repository: RemoteRepository, commit: str, differing: list[str]) -> bool:
        """Return whether the commit holds these same weights, and we have published no other model since."""
        if any(name.endswith((".safetensors", ".onnx")) for name in differing):
            return False
        latest = takewhile(lambda each: each.title == self.title, repository.publications)
        return commit in (each.commit_id for each in latest)

    def _commit(self, repository: RemoteRepository, head: str) -> str:
        if not (changed := repository.differing(head, self.hashes)):
            return head
        held, theirs, sent = repository.files(head), repository.others_files(head), [*self.hashes, RECORD]
        # An earlier model's weights or vocabulary, left beside ours, could be loaded in their place.
        stale = [name for name in held if name not in sent and (name not in theirs or is_model_file(name))]
        if theirs and not self.force:
            if len(theirs) == len(held):
                raise UserError(
                    f"{self.repo_id} holds files that tuitbert did not write: {listed(theirs)}. "
                    "Name another repository, or add --force to publish over them."
                )
            if lost := [name for name in theirs if name in (*changed, RECORD, *stale)]:
                raise UserError(
                    f"Publishing would replace or delete what was added or edited in {self.repo_id}: {listed(lost)}. "
                    "Copy what you need, such as your text in the card for --notes, and add --force."
                )
        additions = [CommitOperationAdd(name, self.folder / name) for name in sent]
        operations = [*additions, *map(CommitOperationDelete, stale)]
        self.committed = True
        # The hub refuses it if someone has committed since we looked.
        return repository.api.create_commit(self.repo_id, operations, commit_message=self.title, parent_commit=head).oid

    def _tag(self, repository: RemoteRepository, tag: str, commit: str) -> str:
        """Create or move the tag if that is allowed, and return the commit that it then points at."""
        target = repository.commit_of(tag)
        if target and self.force and tag in self.tags and repository.differing(target, self.hashes):
            repository.api.delete_tag(self.repo_id, tag=tag)
            say(f"The tag {tag} is moved from commit {target[:8]}.")
            target = None
        if target is None:
            # `exist_ok` would silently leave a tag on its old commit.
            repository.api.create_tag(self.repo_id, tag=tag, revision=commit, tag_message=self.title)
        elif target != commit:
            say(f"The tag {tag} stays on its commit, {target[:8]}.")
        return target or commit
