"""Listing, inspecting, verifying and cleaning the store."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.errors import Failure, UserError
from ...core.progress import say
from ...pretrain.checkpoint_index import list_checkpoints
from ..garbage import collectable, drop_state, droppable_state, named_versions, size_of
from ..rebuilding import rebuilding_recipe
from ..report.headlines import headline
from ..store.integrity import problems_in
from ..store.scores import checked_record
from ..store.store import Artifact, Checkpoint, Work, readable
from .arguments import PathLike, checked_output, open_store


@dataclass(frozen=True)
class StoreEntry:
    """A version or an unfinished run. `kind`, `started` and `seconds` are None if its record is damaged."""

    ref: str
    is_current: bool
    headline: str
    kind: str | None = None
    started: str | None = None
    seconds: float | None = None


def ls(*, store: PathLike | None = None) -> list[StoreEntry]:
    """Return every version and unfinished run in the store."""
    opened, entries = open_store(store), []
    for name in opened.names():
        current = opened.current(name)
        for artifact in opened.versions(name):
            result = headline(artifact) if readable(artifact) else "damaged"
            entries.append(_entry(artifact, artifact.ref, artifact == current, result))
        for work in opened.unfinished(name):
            steps = ", ".join(f"{name}@step{step}" for step in list_checkpoints(work.folder))
            entries.append(_entry(work, name, False, f"unfinished; kept: {steps}" if steps else "unfinished"))
    if not entries:
        say(f"The store {opened.root} is empty.")
    return entries


def _entry(run: Artifact | Work, ref: str, is_current: bool, result: str) -> StoreEntry:
    if not readable(run):
        return StoreEntry(ref, is_current, result)
    return StoreEntry(ref, is_current, result, run.record["kind"], run.record["started"], run.record["seconds"])


@dataclass(frozen=True)
class ArtifactDetails:
    """The manifest of an artifact or checkpoint, and the steps of the checkpoints that it keeps."""

    manifest: dict[str, Any]
    kept_steps: list[int]


def show(ref: str, *, store: PathLike | None = None) -> ArtifactDetails:
    """Return an artifact's manifest, without any score that rests on rows that the model was trained on."""
    found = _resolve(ref, store)
    return ArtifactDetails(checked_record(found), list(list_checkpoints(found.folder)))


def recipe_of(ref: str, *, store: PathLike | None = None) -> str:
    """Return a recipe that rebuilds an artifact and its ancestors."""
    return rebuilding_recipe(_resolve(ref, store), open_store(store))


def path(ref: str, *, store: PathLike | None = None) -> Path:
    """Return an artifact's folder."""
    return _resolve(ref, store).folder


def _resolve(ref: str, store: PathLike | None) -> Artifact | Checkpoint:
    found = open_store(store).resolve(ref)
    if found.ref != ref:
        say(f"{ref} is {found.ref}")
    return found


def verify(ref: str | None = None, *, store: PathLike | None = None) -> Iterator[tuple[str, list[str]]]:
    """Check one artifact's files, or the whole store's, against their checksums. Yield each REF with its problems."""
    opened = open_store(store)
    chosen = [opened.resolve(ref)] if ref else [each for name in opened.names() for each in opened.versions(name)]
    for found in chosen:
        try:
            problems = problems_in(opened, found)
        except Failure as error:
            problems = [str(error)]
        yield found.ref, problems


@dataclass(frozen=True)
class Garbage:
    """The bytes to be freed, by REF, and the folders of unfinished runs, which always stay."""

    sizes: dict[str, int]
    unfinished: list[Path]


def gc(*refs: str, optimizer_state: bool = False, yes: bool = False, store: PathLike | None = None) -> Garbage:
    """Find the named versions, or else the old ones that nothing needs, and with `yes` delete them.

    With `optimizer_state` only that state is deleted, from the checkpoints of the named runs or of all finished ones.
    """
    opened = open_store(store)
    if optimizer_state:
        state = droppable_state(opened, refs)
        sizes = {artifact.ref: sum(path.stat().st_size for path in files) for artifact, files in state.items()}
        for artifact, files in state.items() if yes else ():
            drop_state(artifact, files)
        return Garbage(sizes, [])
    unneeded = named_versions(opened, refs) if refs else collectable(opened)
    sizes = {artifact.ref: size_of(artifact) for artifact in unneeded}
    if yes:
        for artifact in unneeded:
            opened.delete(artifact)
    return Garbage(sizes, [work.folder for name in opened.names() for work in opened.unfinished(name)])


def report(output: PathLike, *, force: bool = False, store: PathLike | None = None) -> Path:
    """Write one HTML page of the store's results and unfinished runs, and return its path."""
    opened = open_store(store)
    if not opened.names():
        raise UserError(f"The store {opened.root} is empty. Run a recipe first, or name another with --store.")
    target = checked_output(output, force, ["html"])
    from ..report.page import render

    page = render(opened)
    with target.open() as file:
        file.write(page)
    return target.path
