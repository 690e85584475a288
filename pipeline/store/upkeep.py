"""Finding what the store no longer needs."""

from datetime import datetime

from ...core.errors import Failure
from ...core.files import files_under
from ...core.progress import warn
from .integrity import require_intact
from .lineage import makers
from .store import Artifact, Store, Work, readable


def unneeded(store: Store, pinned: set[str]) -> list[Artifact]:
    """Versions that are not current, published or `pinned`, and that none of those or an unfinished run depends on."""
    names = store.names()
    versions = [artifact for name in names for artifact in store.versions(name)]
    pending: list[Artifact | Work] = [work for name in names for work in store.unfinished(name)]
    pending += filter(None, map(store.current, names))
    pending += [artifact for artifact in versions if artifact.ref in {ref.partition("@step")[0] for ref in pinned}]
    pending += [artifact for artifact in versions if artifact.published_marker.exists()]
    needed: set[Artifact | Work] = set()
    while pending:
        if (run := pending.pop()) not in needed:
            needed.add(run)
            pending += _relied_on_by(run, store, versions)
    return [artifact for artifact in versions if artifact not in needed]


def _relied_on_by(run: Artifact | Work, store: Store, versions: list[Artifact]) -> list[Artifact | Work]:
    if not readable(run):
        # Its inputs could be anything that is older.
        written = run.folder.stat().st_mtime
        return [each for each in versions if readable(each) and _finished(each) <= written]
    inputs: list[Artifact | Work] = [maker for _, maker in makers(store, run.record["inputs"])]
    try:
        if isinstance(run, Artifact):
            require_intact(store, run)
    except Failure as error:
        warn(f"{error} Its other versions are kept.")
        return [*inputs, *store.versions(run.name)]
    return inputs


def _finished(artifact: Artifact) -> float:
    return datetime.fromisoformat(artifact.record["finished"]).timestamp()


def size_of(run: Artifact | Work) -> int:
    return sum(path.stat().st_size for path in files_under(run.folder).values())
