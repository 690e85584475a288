"""What `gc` may delete: old versions that no job, recipe or other version needs."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import Failure
from .cluster.jobs import unfinished_jobs
from .run.document import Document
from .run.plan import Plan
from .run.recipe import Recipe
from .store.store import NAME, Artifact, Store
from .store.upkeep import unneeded


def collectable(store: Store) -> list[Artifact]:
    """The recipes that count are those that have used this store, and those in this folder and beside the store."""
    pinned = {ref for job in unfinished_jobs(store) for ref in job.pins().values()}
    nearby = (path for folder in (Path.cwd(), store.root.parent) for path in folder.glob("*.y*ml"))
    for path in sorted({*store.recipes(), *(path.resolve() for path in nearby if path.is_file())}):
        pinned.update(_named_in(path, store), _described_by(path, store))
    return unneeded(store, pinned)


def _named_in(path: Path, store: Store) -> Iterator[str]:
    """By its text, so that a recipe counts even while it has a mistake: as a REF, a kept step or a folder."""
    text = path.read_text("utf-8", "replace")
    yield from (f"{name}@{version}" for name, version in re.findall(rf"({NAME})[@/](v\d+)\b", text))
    for name, step in re.findall(rf"({NAME})@(step\d+)\b", text):
        yield from (each.ref for each in store.versions(name) if (each.folder / "checkpoints" / step).is_dir())


def _described_by(path: Path, store: Store) -> list[str]:
    """The versions that running it would reuse, which an override may have displaced as the current ones."""
    try:
        stages = Document(path).values.get("stages")
    except Failure:  # then it is no recipe
        return []
    try:
        return [each.reuse.ref for each in Plan(Recipe(path), store).preview(fetch=False) if each.reuse]
    except Failure:  # its files may be away, and then there is no telling which versions it means
        names = [name for name in store.names() for stage in stages or [] if f"{name}-".startswith(f"{stage}-")]
        return [each.ref for name in names for each in store.versions(name)]
