"""The one command that uploads anything."""

import re
import tempfile
from pathlib import Path
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option

from ...core.errors import Failure, UserError, suggest
from ...core.files import digest, files_under
from ...core.progress import say, warn
from ...corpus.readers import read_text
from ...inference.formats import is_export
from ...publish.files import gather, publishable_role
from ...publish.licences import LICENCES
from ..run.inputs import Source, model_source
from ..store.integrity import problems_in
from ..store.lineage import ancestors
from ..store.store import Artifact, Checkpoint, Store
from .common import StoreOption, print_table

UNKNOWN_LICENCE = "unknown"


def publish(
    model: Annotated[str, Argument(help="A classifier, summarizer, pretrained encoder or export: a REF or a folder.")],
    repo_id: Annotated[str, Argument(help="Where on the hub, such as my-lab/tass.")],
    public: Annotated[bool, Option("--public", help="Let anyone see it.")] = False,
    tag: Annotated[str | None, Option(metavar="T", help="A tag of your own for the commit.")] = None,
    licence: Annotated[str, Option("--license", help="The hub's name for it, such as cc-by-4.0.")] = UNKNOWN_LICENCE,
    notes: Annotated[Path | None, Option(exists=True, dir_okay=False, help="Markdown to add to the card.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check, show the files and the card, and send nothing.")] = False,
    store: StoreOption = None,
) -> None:
    """Check a model without tuitbert, and upload it to the hub with a generated card."""
    from ...publish.card import Card
    from ...publish.retries import persistently, require_token
    from ...publish.upload import Upload

    _check_names(repo_id, tag, licence)
    opened = Store(store)
    source = model_source(opened, model, Path.cwd())
    say(f"Using {source.label}")
    if (found := source.stored) and (problems := problems_in(opened, found)):
        raise Failure(f"{source.label} is damaged ({problems[0]}), and was not published.")
    role = publishable_role(source.path, source.label)
    if not dry_run:
        require_token()
    if public and licence == UNKNOWN_LICENCE:
        warn("the card names no licence, so nobody will know what they may do with the model. Add --license.")
    lineage = [each.record for each in [found, *ancestors(opened, found.record["inputs"])]] if found else []
    own_tags = _tags(found, source)

    from ...publish.check import check

    with tempfile.TemporaryDirectory(prefix="tuitbert-") as temporary:
        folder = Path(temporary)
        gather(source.path, folder)
        library = "ONNX Runtime, with the card's lines," if is_export(folder) else "Stock transformers"
        say(f"{library} agrees with tuitbert to {check(source.path, folder, role):.0e}.")
        card = str(Card(folder, role, repo_id, lineage, licence, read_text(notes) if notes else ""))
        (folder / "README.md").write_text(card, "utf-8")
        if dry_run:
            tags = ", ".join(filter(None, [tag, *own_tags]))
            say(f"Would publish to {repo_id} ({'public' if public else 'private'}), tagged {tags}.")
            print_table((name, decimal(path.stat().st_size)) for name, path in files_under(folder).items())
            print(f"\n{card}", end="")
            return
        required, optional = ([tag], own_tags) if tag else (own_tags, [])
        upload = Upload(folder, repo_id, public, required, optional, f"Publish {', '.join(own_tags)} with tuitbert")
        commit = persistently(upload.attempt, repo_id)
    say("Published, and the hub's files were checked." if upload.committed else "The hub already has these files.")
    print_table([(upload.repo_id, commit, *required)])


def _tags(found: Artifact | Checkpoint | None, source: Source) -> list[str]:
    if found is None:
        return [f"content-{digest(source.record['content'])[:12]}"]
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
            f"'{licence}' is not the hub's name for a licence. {suggest(licence.lower(), LICENCES)} {remedy}."
        )
