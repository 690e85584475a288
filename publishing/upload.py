"""One commit and its tags. Every attempt starts from what the hub holds, so repeating any part is safe."""

from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, ModelCard

from ..core.errors import Failure, UserError, listed
from ..core.progress import say
from .files import is_model_file
from .repository import RECORD, Hashes, Repository, write_record


@dataclass
class Upload:
    """Making one adds the record to its folder."""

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
        self.hashes = write_record(self.folder)

    def attempt(self) -> str:
        """The commit that holds the folder. Every refusal comes before anything is sent."""
        api = HfApi()
        self._validate_card()
        self.repo_id = api.create_repo(self.repo_id, private=not self.public, exist_ok=True).repo_id
        repository, main = Repository(api, self.repo_id), api.model_info(self.repo_id, revision="main")
        if main.private is False and not self.public:
            raise UserError(f"{self.repo_id} exists and is public. Add --public to publish there, or name another.")
        opens = main.private and self.public
        if opens and not self.force and (foreign := next(repository.foreign_in_history(), None)):
            raise UserError(
                f"{self.repo_id} is private, and holds what tuitbert did not write, such as {foreign}. "
                "Name another repository, or add --force to let anyone see this one with all its history."
            )
        tagged = None if self.force else self._tagged_commit(repository)
        commit = tagged or self._commit(repository, main.sha or "main")
        if wrong := repository.differing(commit, self.hashes):
            raise Failure(f"After the upload, the hub's {wrong[0]} is not the file that was sent. Publish again.")
        tags = dict.fromkeys([*self.tags, *self.optional_tags])
        self.placed = [tag for tag in tags if self._tag(repository, tag, commit) == commit]
        if opens:
            api.update_repo_settings(self.repo_id, private=False)
            say(f"{self.repo_id} was private, and is now public.")
        return commit

    def _validate_card(self) -> None:
        """The commit would do it too, and by then an empty repository would have been made."""
        try:
            ModelCard.load(self.folder / "README.md").validate()
        except ValueError as error:
            raise UserError(f"The hub does not accept the card: {error}") from None

    def _tagged_commit(self, repository: Repository) -> str | None:
        """Where a tag holds these files already. One that holds another model is a conflict."""
        found = None
        for tag in self.tags:
            if not (commit := repository.commit_of(tag)):
                continue
            if not (wrong := repository.differing(commit, self.hashes)):
                found = found or commit
            elif not self._renews(repository, commit, wrong):
                raise UserError(
                    f"Conflict: the tag {tag} of {self.repo_id} already points at commit {commit[:8]}, where "
                    f"{wrong[0]} is different. Choose a new one with --tag, or add --force to move it."
                )
        return found

    def _renews(self, repository: Repository, commit: str, differing: list[str]) -> bool:
        """Whether we published this same model there, as with another card, and no other since."""
        if any(name.endswith((".safetensors", ".onnx")) for name in differing):
            return False
        latest = takewhile(lambda each: each.title == self.title, repository.publications)
        return commit in (each.commit_id for each in latest)

    def _commit(self, repository: Repository, head: str) -> str:
        if not (changed := repository.differing(head, self.hashes)):
            return head
        held, foreign, sent = repository.files(head), repository.foreign(head), [*self.hashes, RECORD]
        # An earlier model's weights or vocabulary, left beside ours, could be loaded in their place.
        stale = [name for name in held if name not in sent and (name not in foreign or is_model_file(name))]
        if foreign and not self.force:
            if len(foreign) == len(held):
                raise UserError(
                    f"{self.repo_id} holds files that tuitbert did not write: {listed(foreign)}. "
                    "Name another repository, or add --force to publish over them."
                )
            if lost := [name for name in foreign if name in (*changed, RECORD, *stale)]:
                raise UserError(
                    f"Publishing would replace or delete what was added or edited in {self.repo_id}: {listed(lost)}. "
                    "Copy what you need, such as your text in the card for --notes, and add --force."
                )
        operations = [
            *(CommitOperationAdd(name, self.folder / name) for name in sent),
            *map(CommitOperationDelete, stale),
        ]
        self.committed = True
        # The hub refuses it if someone has committed since we looked.
        return repository.api.create_commit(self.repo_id, operations, commit_message=self.title, parent_commit=head).oid

    def _tag(self, repository: Repository, tag: str, commit: str) -> str:
        """The commit that the tag then points at."""
        target = repository.commit_of(tag)
        if target and self.force and tag in self.tags and repository.differing(target, self.hashes):
            repository.api.delete_tag(self.repo_id, tag=tag)
            say(f"The tag {tag} is taken from commit {target[:8]}.")
            target = None
        if target is None:
            # Not `exist_ok`, which leaves a tag on its old commit without a word.
            repository.api.create_tag(self.repo_id, tag=tag, revision=commit, tag_message=self.title)
        elif target != commit:
            say(f"The tag {tag} stays on its commit, {target[:8]}.")
        return target or commit
