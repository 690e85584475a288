"""Publishing a model: staging its files, checking them, writing the model card, and uploading."""

import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...core.errors import Failure, UserError, did_you_mean
from ...core.files import files_under, json_digest
from ...core.progress import say, warn
from ...corpus.readers import read_text
from ...finetune.scores import CONSTANT_PREDICTIONS
from ...inference.formats import is_export
from ...publishing.files import prepare_upload, publishable_role
from ...publishing.licences import LICENCES, UNKNOWN_LICENCE
from ..rebuilding import rebuilding_recipe
from ..run.inputs import Source, model_source
from ..store.integrity import problems_in
from ..store.lineage import ancestors
from ..store.scores import checked_record, predicts_a_constant
from ..store.store import Artifact, Checkpoint, artifact_at
from .arguments import PathLike, as_paths
from .models import ModelLike, model_name, store_of


@dataclass(frozen=True)
class Publication:
    """What `publish` uploaded, or after a dry run would upload."""

    repo_id: str
    tags: list[str]
    sizes: dict[str, int]  # the bytes of each file, by name
    card: str = field(repr=False)  # in Markdown
    commit: str | None = None  # None after a dry run


def publish(
    model: ModelLike,
    repo_id: str,
    *,
    public: bool = False,
    tag: str | None = None,
    license: str = UNKNOWN_LICENCE,
    notes: PathLike | None = None,
    dry_run: bool = False,
    force: bool = False,
    store: PathLike | None = None,
) -> Publication:
    """Check that a model works without tuitbert, and upload it to the Hugging Face Hub with a generated model card.

    No other function uploads anything. The token comes from `hf auth login` or HF_TOKEN, and a new repository is
    private unless `public` is set. `notes` is a Markdown file to add to the card. `force` allows a model that always
    gives one answer, moving a tag, and replacing or exposing others' files.
    """
    from ...publishing.card import RECIPE, Card
    from ...publishing.retries import require_token, with_retries
    from ...publishing.upload import COMMIT_TITLE, Upload

    _check_names(repo_id, tag, license)
    opened, notes = store_of(model, store), as_paths(notes)[0] if notes else None
    source = model_source(opened, model_name(model), Path.cwd())
    say(f"Using {source.label}")
    if (found := source.stored) and (problems := problems_in(opened, found)):
        raise Failure(f"{source.label} is damaged ({problems[0]}), and was not published.")
    role = publishable_role(source.path, source.label)
    if not force and predicts_a_constant(source.path, opened):
        raise UserError(
            f"{source.label} is of no use: {CONSTANT_PREDICTIONS}. Train it further, or publish it with --force."
        )
    if not dry_run:
        require_token()
    if public and license == UNKNOWN_LICENCE:
        warn("the card names no licence, so nobody will know what they may do with the model. Add --license.")
    lineage = list(map(checked_record, [found, *ancestors(opened, found.record["inputs"])])) if found else []
    own_tags = _version_tags(source)
    # Only the first tag must be free, because a rebuilt stage has a new version and its old fingerprint.
    tags = [tag, *own_tags] if tag else own_tags

    from ...publishing.check import check_usage

    with tempfile.TemporaryDirectory(prefix="tuitbert-") as temporary:
        folder = Path(temporary)
        prepare_upload(source.path, folder)
        difference = check_usage(source.path, folder, role, repo_id)
        library = "ONNX Runtime" if is_export(folder) else "Stock transformers"
        say(f"{library}, with the card's code, agrees with tuitbert to {difference:.0e}.")
        if found:
            (folder / RECIPE).write_text(rebuilding_recipe(found, opened, public=True), "utf-8")
        card = str(Card(folder, role, repo_id, lineage, license, read_text(notes) if notes else ""))
        (folder / "README.md").write_text(card, "utf-8")
        upload = Upload(folder, repo_id, public, tags[:1], tags[1:], COMMIT_TITLE.format(", ".join(own_tags)), force)
        sizes = {name: path.stat().st_size for name, path in files_under(folder).items()}
        publication = Publication(repo_id, tags, sizes, card)
        if dry_run:
            return publication
        commit = with_retries(upload.attempt, repo_id)
    _mark_as_published(source)
    say("Published, and the hub's files were checked." if upload.committed else "The hub already has these files.")
    return replace(publication, repo_id=upload.repo_id, tags=upload.placed, commit=commit)


def _mark_as_published(source: Source) -> None:
    """Mark the model's artifact as published, so that `gc` keeps it."""
    run = source.stored.run if isinstance(source.stored, Checkpoint) else source.stored or artifact_at(source.path)
    if isinstance(run, Artifact):
        with suppress(OSError):  # The store may be read-only.
            run.published_marker.touch()


def _version_tags(source: Source) -> list[str]:
    """Return the tags that identify a model: its version and fingerprint, or for a folder its content hash."""
    if (found := source.stored) is None:
        return [f"content-{json_digest(source.record['content'])[:12]}"]
    fingerprint = f"fingerprint-{found.record['fingerprint'][:12]}"
    if isinstance(found, Checkpoint):
        return [f"{fingerprint}-{found.folder.name}"]
    return [f"v{found.version}", fingerprint]


def _check_names(repo_id: str, tag: str | None, licence: str) -> None:
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(repo_id)
    except ValueError as error:
        raise UserError(f"'{repo_id}' cannot name a repository. {error}") from None
    if repo_id.count("/") != 1:
        raise UserError(f"Write the repository with its owner, as in my-lab/{repo_id}.")
    if tag is not None and (not re.fullmatch(r"\w+([.+-]\w+)*", tag) or tag == "main"):
        raise UserError(f"'{tag}' cannot be a tag. Use letters and digits, joined by '.', '-' or '_'.")
    if licence not in LICENCES:
        remedy = "For one that it lacks, write other and give the terms with --notes"
        raise UserError(
            f"'{licence}' is not the hub's name for a licence. {did_you_mean(str(licence).lower(), LICENCES)} {remedy}."
        )
