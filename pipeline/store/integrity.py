"""Checking stored files against their manifest, with a cache of hashes so that they are not read at every start."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...core.errors import Failure, UserError
from ...core.files import checksum, checksum_mismatches, files_under, json_digest, write_json
from ...inference.formats import ENCODER_SHARD
from ...pretrain.checkpoint_index import CHECKPOINTS, INDEX, is_optimizer_state, is_training_file
from .store import BY_PRODUCTS, MANIFEST, STATE_DROPPED, Artifact, Checkpoint, Store, readable

MIN_CACHED_BYTES = 1 << 20
# Planning, which happens on a login node, checks anything larger by its sizes alone.
MAX_PLANNING_BYTES = 1 << 27


def sha256_of(store: Store, path: Path, use_cache: bool = True) -> str:
    """Return a file's SHA-256. A large file is hashed again only when it was touched, or without `use_cache`."""
    with suppress(OSError):
        if use_cache and (known := re.fullmatch(rb'"(\w{64})"\n', _cache_file(store, path).read_bytes())):
            return known[1].decode()
    try:
        return _cache_hash(store, path, checksum(path)["sha256"])
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error


def remember_hashes(store: Store, artifact: Artifact) -> None:
    """Fill the cache with the hashes of an artifact that has just been committed."""
    for name, recorded in artifact.record["files"].items():
        _cache_hash(store, artifact.folder / name, recorded["sha256"])


def share_encoder(store: Store, artifact: Artifact) -> None:
    """Replace the encoder of a new model with a hard link to an intact copy that the store holds already."""
    if not (recorded := artifact.record["files"].get(ENCODER_SHARD)):
        return
    for copy in store.root.glob(f"*/v*/{ENCODER_SHARD}"):
        other = Artifact(copy.parent)
        if other != artifact and readable(other) and other.record["files"].get(ENCODER_SHARD) == recorded:
            with suppress(OSError):  # The file system may allow no link, or none to another user's file.
                if checksum(copy) == recorded:
                    os.link(copy, draft := artifact.folder.with_suffix(".link"))
                    draft.replace(artifact.folder / ENCODER_SHARD)
                    return


def _cache_hash(store: Store, path: Path, sha256: str) -> str:
    if path.stat().st_size >= MIN_CACHED_BYTES:
        with suppress(OSError):  # a store that is read-only still works, only slower
            (file := _cache_file(store, path)).parent.mkdir(parents=True, exist_ok=True)
            write_json(file, sha256)
    return sha256


def _cache_file(store: Store, path: Path) -> Path:
    status = path.stat()
    return (
        store.root
        / ".hashes"
        / json_digest([str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    )


def require_intact(store: Store, found: Artifact | Checkpoint, thoroughly: bool = False) -> None:
    """Raise `Failure` if a file that dependants read is damaged.

    A large artifact is checked by its sizes alone, unless `thoroughly` is set, as it is just before the files are read.
    """
    files = {name: each for name, each in found.record["files"].items() if not name.startswith(BY_PRODUCTS)}
    if isinstance(found, Checkpoint):
        files = {name: each for name, each in files.items() if not is_training_file(name)}
    hashes = thoroughly or sum(each["size"] for each in files.values()) <= MAX_PLANNING_BYTES
    if problems := checksum_mismatches(found.folder, files, partial(sha256_of, store) if hashes else None):
        rebuild = f"rebuild it with `run RECIPE {found.record['name']} --force`"
        remedy = "Name another checkpoint" if isinstance(found, Checkpoint) else f"Restore it from a copy, or {rebuild}"
        raise Failure(f"{found.ref} is damaged: {problems[0]}. {remedy}; `verify` checks the whole store.")


def lacks_optimizer_state(found: Artifact | Checkpoint) -> bool:
    """Return whether `gc` has dropped it."""
    return ((found.run if isinstance(found, Checkpoint) else found).folder / STATE_DROPPED).exists()


def optimizer_files(found: Artifact | Checkpoint) -> set[str]:
    """Return the names under which the record lists the optimizer's state."""
    prefix = "" if isinstance(found, Checkpoint) else f"{CHECKPOINTS}/"
    return {name for name in found.record["files"] if name.startswith(prefix) and is_optimizer_state(Path(name).name)}


def problems_in(store: Store, found: Artifact | Checkpoint) -> list[str]:
    """Read every byte again, and describe each file that is damaged, missing or added."""
    files = found.record["files"]
    added = files_under(found.folder).keys() - files.keys() - {MANIFEST, INDEX, STATE_DROPPED}
    if lacks_optimizer_state(found):
        dropped = optimizer_files(found)
        files = {name: each for name, each in files.items() if name not in dropped}
    problems = checksum_mismatches(found.folder, files, partial(sha256_of, store, use_cache=False))
    return problems + [f"{name} was added" for name in sorted(added)]
