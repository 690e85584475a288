"""Garbage collection: finding the old versions that no job, recipe or other version needs, and what is safe to
delete on request.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from ..core.errors import Failure, UserError, listed
from ..core.files import files_under
from ..core.progress import warn
from .cluster.jobs import unfinished_jobs
from .run.document import Document
from .run.plan import Plan
from .run.recipe import Recipe
from .store.integrity import optimizer_files, require_intact
from .store.lineage import producers
from .store.store import NAME, REF, STATE_DROPPED, Artifact, Store, Work, readable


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


def named_versions(store: Store, refs: Sequence[str]) -> list[Artifact]:
    """Return the versions that the user asks to delete, or raise if anything else in the store was made from one."""
    chosen = _artifacts(store, refs)
    if vague := [ref for ref in refs if not (parts := REF.fullmatch(ref)) or not parts["version"]]:
        raise UserError(f"Name the version to delete, such as {store.resolve(vague[0]).ref}.")
    runs = (run for name in store.names() for run in (*store.versions(name), *store.unfinished(name)))
    users, pinned = _users(store, [run for run in runs if run not in chosen]), _pinned_refs(store)
    for artifact in chosen:
        if names := users.get(artifact.ref):
            raise UserError(f"{artifact.ref} is an input of {listed(names)}. Delete that first, or name it too.")
    for artifact in chosen:
        if artifact.published_marker.exists():
            warn(f"{artifact.ref} was published.")
        if artifact.ref in pinned:
            warn(f"a recipe names {artifact.ref} or would reuse it.")
    return chosen


def droppable_state(store: Store, refs: Sequence[str]) -> dict[Artifact, list[Path]]:
    """Return the files of optimizer state in these finished runs, or in all, unless unfinished work needs them."""
    names = store.names()
    chosen = _artifacts(store, refs) or [each for name in names for each in store.versions(name) if readable(each)]
    users = _users(store, [work for name in names for work in store.unfinished(name)], only="resume_from")
    found = {}
    for artifact in chosen:
        files = [path for name in optimizer_files(artifact) if (path := artifact.folder / name).exists()]
        if files and artifact.ref in users:
            warn(f"{artifact.ref} keeps its optimizer's state, which {listed(users[artifact.ref])} may still read.")
        elif files:
            found[artifact] = files
    return found


def drop_state(artifact: Artifact, files: list[Path]) -> None:
    # The marker comes first, so that an interruption does not leave the artifact looking damaged.
    (artifact.folder / STATE_DROPPED).touch()
    for path in files:
        path.unlink()


def _artifacts(store: Store, refs: Sequence[str]) -> list[Artifact]:
    found = list(dict.fromkeys(map(store.resolve, refs)))
    if checkpoints := [each.ref for each in found if not isinstance(each, Artifact)]:
        raise UserError(f"gc takes whole versions, and {checkpoints[0]} is a checkpoint.")
    return [each for each in found if isinstance(each, Artifact)]


def _users(store: Store, runs: list[Artifact | Work], only: str | None = None) -> dict[str, list[str]]:
    """Return, by REF, the `runs` and the queued jobs that read it. `only` is the one input of a run to count."""
    users: dict[str, list[str]] = {}
    for run in filter(readable, runs):
        inputs = {key: used for key, used in run.record["inputs"].items() if only in (None, key)}
        for _, maker in producers(store, inputs):
            users.setdefault(maker.ref, []).append(run.ref)
    for job in unfinished_jobs(store):
        for ref in job.pins().values():
            users.setdefault(ref.partition("@step")[0], []).append(f"the queued job of {job.stage}")
    return users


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
        (parsed := Recipe(recipe)).require_files()
        return [each.reuse.ref for each in Plan(parsed, store).preview(fetch=False) if each.reuse]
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
