"""Garbage collection: finding the old versions that no job, recipe or other version needs."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from ..core.errors import Failure
from ..core.files import files_under
from ..core.progress import warn
from .cluster.jobs import unfinished_jobs
from .run.document import Document
from .run.plan import Plan
from .run.recipe import Recipe
from .store.integrity import require_intact
from .store.lineage import producers
from .store.store import NAME, Artifact, Store, Work, readable


def collectable(store: Store) -> list[Artifact]:
    """Return the versions that are not current, published or pinned, nor behind one that is or an unfinished run."""
    names, pinned = store.names(), _pinned_refs(store)
    versions = [artifact for name in names for artifact in store.versions(name)]
    pending: list[Artifact | Work] = [work for name in names for work in store.unfinished(name)]
    pending += filter(None, map(store.current, names))
    pending += [artifact for artifact in versions if artifact.ref in pinned or artifact.published_marker.exists()]
    needed: set[Artifact | Work] = set()
    while pending:
        if (run := pending.pop()) not in needed:
            needed.add(run)
            pending += _dependencies(run, store, versions)
    return [artifact for artifact in versions if artifact not in needed]


def size_of(run: Artifact | Work) -> int:
    """Return the bytes of all its files."""
    return sum(path.stat().st_size for path in files_under(run.folder).values())


def _pinned_refs(store: Store) -> set[str]:
    """Return the versions that a queued job or a recipe needs.

    The recipes that count are those that have used this store, and those in the working folder or beside the store.
    """
    pinned = {ref.partition("@step")[0] for job in unfinished_jobs(store) for ref in job.pins().values()}
    nearby = (path for folder in (Path.cwd(), store.root.parent) for path in folder.glob("*.y*ml"))
    for path in sorted({*store.recipes(), *(path.resolve() for path in nearby if path.is_file())}):
        pinned.update(_refs_named_in(path, store), _refs_reused_by(path, store))
    return pinned


def _refs_named_in(recipe: Path, store: Store) -> Iterator[str]:
    """Yield the versions that a recipe names as a REF, a checkpoint or a folder.

    Its text is searched, so that it counts even while it has a mistake.
    """
    text = recipe.read_text("utf-8", "replace")
    yield from (f"{name}@{version}" for name, version in re.findall(rf"({NAME})[@/](v\d+)\b", text))
    for name, step in re.findall(rf"({NAME})@(step\d+)\b", text):
        yield from (each.ref for each in store.versions(name) if (each.folder / "checkpoints" / step).is_dir())


def _refs_reused_by(recipe: Path, store: Store) -> list[str]:
    """Return the versions that running a recipe would reuse. After `--set`, they are not the current ones."""
    try:
        stages = Document(recipe).values.get("stages")
    except Failure:  # It is not a recipe.
        return []
    try:
        return [each.reuse.ref for each in Plan(Recipe(recipe), store).preview(fetch=False) if each.reuse]
    except Failure:  # Its data may be missing for now, so every version of its stages is kept.
        names = [name for name in store.names() for stage in stages or [] if f"{name}-".startswith(f"{stage}-")]
        return [each.ref for name in names for each in store.versions(name)]


def _dependencies(run: Artifact | Work, store: Store, versions: list[Artifact]) -> list[Artifact | Work]:
    """Return what must be kept for the sake of `run`."""
    if not readable(run):
        # Its inputs are unknown, and could be any older version.
        written = run.folder.stat().st_mtime
        return [each for each in versions if readable(each) and _finish_time(each) <= written]
    inputs: list[Artifact | Work] = [maker for _, maker in producers(store, run.record["inputs"])]
    try:
        if isinstance(run, Artifact):
            require_intact(store, run)
    except Failure as error:
        warn(f"{error} Its other versions are kept.")
        return [*inputs, *store.versions(run.name)]
    return inputs


def _finish_time(artifact: Artifact) -> float:
    return datetime.fromisoformat(artifact.record["finished"]).timestamp()
