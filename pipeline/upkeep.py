"""Checking the store, and finding what it no longer needs."""

from ..core.files import damage, files_under
from ..pretrain.kept import INDEX
from .jobs import unfinished_jobs
from .store import MANIFEST, Artifact, Checkpoint, Store, Work


def problems_in(found: Artifact | Checkpoint) -> list[str]:
    files = found.record["files"]
    strangers = files_under(found.folder).keys() - files.keys() - {MANIFEST, INDEX}
    return damage(found.folder, files) + [f"{name} was added" for name in sorted(strangers)]


def unneeded(store: Store) -> list[Artifact]:
    """Versions that are not current, and that no current version, unfinished run or queued job depends on."""
    names = store.names()
    versions = [artifact for name in names for artifact in store.versions(name)]
    pending: list[Artifact | Work] = [work for name in names for work in store.unfinished(name)]
    pending += filter(None, map(store.current, names))
    pinned = {ref.partition("@step")[0] for job in unfinished_jobs(store) for ref in job.pins().values()}
    pending += [artifact for artifact in versions if artifact.ref in pinned]
    needed: set[Artifact | Work] = set()
    while pending:
        if (run := pending.pop()) not in needed:
            needed.add(run)
            for source in (source for group in run.record["inputs"].values() for source in group):
                pending += [artifact for artifact in versions if _is_source(artifact, source)]
    return [artifact for artifact in versions if artifact not in needed]


def _is_source(artifact: Artifact, source: dict[str, str]) -> bool:
    run = source.get("artifact", "").partition("@step")[0]
    # A checkpoint read before its run had finished carries no version, only the run's fingerprint.
    return run == artifact.ref or (run == artifact.name and source["fingerprint"] == artifact.record["fingerprint"])


def size_of(run: Artifact | Work) -> int:
    return sum(path.stat().st_size for path in files_under(run.folder).values())
