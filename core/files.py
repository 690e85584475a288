"""Atomic writes that survive a crash, and checksums to verify them."""

import glob
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO, TypedDict

_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")
_DRAFT = ".{name}.{token}.tuitbert-draft"  # unlike any name that a user would choose


class Checksum(TypedDict):
    sha256: str
    size: int


def checksum(path: Path) -> Checksum:
    with path.open("rb") as file:
        return {"sha256": hashlib.file_digest(file, "sha256").hexdigest(), "size": file.tell()}


def json_digest(value: Any) -> str:
    """Return the SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def files_under(folder: Path) -> dict[str, Path]:
    """Return every file below a folder, by its relative path, in sorted order."""
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def visible_files(path: Path) -> list[Path]:
    """Return the file itself or, for a folder, the files below it that are not hidden."""
    if not path.is_dir():
        return [path]
    return [file for name, file in files_under(path).items() if "/." not in f"/{name}"]


def sync_and_checksum(folder: Path) -> dict[str, Checksum]:
    """Flush a finished folder to disk and return the checksum of each file."""
    # Some libraries write owner-only files, which would lock the rest of a group out of a shared store.
    mode = folder.stat().st_mode & 0o666
    checksums = {}
    for name, path in files_under(folder).items():
        if path.stat().st_mode & 0o777 != mode:
            path.chmod(mode)
        sync(path)
        checksums[name] = checksum(path)
    for directory, _, _ in os.walk(folder):
        sync(Path(directory))
    return checksums


def _sha256(path: Path) -> str:
    return checksum(path)["sha256"]


def checksum_mismatches(
    folder: Path, expected: Mapping[str, Checksum], sha256: Callable[[Path], str] | None = _sha256
) -> list[str]:
    """Describe each file of `folder` that no longer matches its checksum. Without `sha256`, compare only sizes."""
    problems = []
    for name, recorded in expected.items():
        path = folder / name
        if not path.is_file():
            problems.append(f"{name} is missing")
        elif (size := path.stat().st_size) != recorded["size"]:
            problems.append(f"{name} has {size} bytes instead of {recorded['size']}")
        elif sha256 and sha256(path) != recorded["sha256"]:
            problems.append(f"{name} does not match its checksum")
    return problems


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def rename_durably(source: Path, target: Path) -> None:
    """Rename, and flush the folder so that the new name survives a power cut."""
    source.replace(target)
    sync(target.parent)


def is_replaceable(path: Path) -> bool:
    """Return whether the path names a regular file, existing or not, as opposed to a stream."""
    return (path.is_file() or not path.exists()) and not _DESCRIPTOR.fullmatch(str(path.absolute()))


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` when the block ends. After an error nothing is left behind."""
    if is_replaceable(path):
        yield from _replacing(path.resolve())
    elif path.exists() and not path.is_file():  # a pipe or a terminal
        yield path
    else:  # a file that the shell opened, perhaps with >>
        with tempfile.NamedTemporaryFile() as draft, path.open("ab") as file:
            yield Path(draft.name)
            shutil.copyfileobj(draft, file)


def _replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary file beside `path`, then rename it, keeping the old file's group and mode."""
    draft = path.with_name(_DRAFT.format(name=path.name, token=uuid.uuid4().hex[:8]))
    old = path.stat() if path.exists() else None
    try:
        if old:
            draft.touch(0o600)
        yield draft
        if old:
            with suppress(PermissionError):  # the user may not be in the old file's group
                os.chown(draft, -1, old.st_gid)
            draft.chmod(old.st_mode & 0o777)
        sync(draft)
        rename_durably(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def remove_temporary_files(path: Path) -> None:
    """Delete the temporary files that a killed process left while writing `path`."""
    for draft in path.parent.glob(_DRAFT.format(name=glob.escape(path.name), token="[0-9a-f]" * 8)):
        draft.unlink(missing_ok=True)


@contextmanager
def open_atomic(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 text file that replaces `path` atomically when the block ends."""
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8") as file:
        yield file


def write_json(path: Path, value: Any) -> None:
    with open_atomic(path) as file:
        file.write(json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def empty_folder(folder: Path) -> Path:
    """Create `folder`, dropping whatever an interrupted attempt left in it."""
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder that is renamed to `folder` when the block ends."""
    draft = empty_folder(folder.with_name(f".{folder.name}.draft"))
    yield draft
    for path in files_under(draft).values():
        sync(path)
    rename_durably(draft, folder)


def discard(folder: Path) -> None:
    """Delete a folder without ever leaving part of it under its name."""
    hidden = folder.with_name(f".discarded-{uuid.uuid4().hex[:8]}")
    folder.rename(hidden)
    # NFS keeps a file that is still open, and then refuses to remove its folder.
    shutil.rmtree(hidden, ignore_errors=True)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Make a hard link, or a copy where the file system allows none."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
