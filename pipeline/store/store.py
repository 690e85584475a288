"""The artifact store.

STORE/<stage>/v<N>/                an artifact, which never changes
STORE/<stage>/v<N>.published       there once it has been published
STORE/<stage>/v<N>.probes.json     the scores of probes that were added later
STORE/<stage>/current              the version that a run last built or reused
STORE/<stage>/work/<fingerprint>/  unfinished work
"""

import errno
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ...core import migrations
from ...core.errors import Failure, UserError, did_you_mean
from ...core.files import discard, json_digest, open_atomic, read_json, rename_durably, sync_and_checksum, write_json
from ...core.progress import warn
from ...core.settings import with_defaults
from ...pretrain.checkpoint_index import CHECKPOINTS, INDEX, list_checkpoints

FORMAT_VERSION = 1
MANIFEST, RECIPES, CACHE, TRACKERS = "manifest.json", ".recipes", ".cache", ".trackers"
NAME = r"\w[\w-]*"
REF = re.compile(rf"(?P<name>{NAME})(?:@v(?P<version>\d+))?(?:@step(?P<step>\d+))?")
# What a stage leaves beside its result. These vary from run to run, and no dependant reads them.
BY_PRODUCTS = ("log.jsonl", "tensorboard/", "plugins/", f"{CHECKPOINTS}/")
RECORD_KEYS = ("kind", "fingerprint", "settings", "inputs", "started", "seconds")


class NotFound(UserError):
    """A reference names nothing in the store."""


def _read_record(path: Path, remedy: str, *keys: str) -> dict[str, Any]:
    """Read a JSON record that must have these keys, or raise an error that gives the remedy."""
    with suppress(FileNotFoundError, ValueError, TypeError, AttributeError):
        record = read_json(path)
        if path.name == MANIFEST and record.get("format_version", 0) > FORMAT_VERSION:
            raise UserError(f"{path.parent} was written by a newer tuitbert. Upgrade to use it.")
        if record.keys() >= set(keys):
            return record
    raise Failure(f"{path} is missing or damaged. {remedy}")


def readable(run: "Artifact | Work") -> bool:
    """Return whether a run's record can be read. If not, only warn, so that it does not stop the whole store."""
    try:
        return bool(run.record)
    except Failure as error:
        _warn_once(str(error))
        return False


_warn_once = cache(warn)


@dataclass(frozen=True)
class Artifact:
    """One finished version of a stage."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.parent.name

    @property
    def version(self) -> int:
        return int(self.folder.name[1:])

    @property
    def ref(self) -> str:
        """The REF `name@vN` or, for a copy outside any store, its folder."""
        return f"{self.name}@v{self.version}" if re.fullmatch(r"v\d+", self.folder.name) else str(self.folder)

    @property
    def published_marker(self) -> Path:
        return self.folder.with_suffix(".published")

    @property
    def late_probes_file(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.probes.json")

    @cached_property
    def late_probes(self) -> dict[str, Any]:
        """The `inputs`, `metrics` and `log` of the probes that were scored after a pretraining had finished."""
        with suppress(FileNotFoundError, ValueError):  # the next run scores them again
            return read_json(self.late_probes_file)
        return {"inputs": [], "metrics": {}, "log": []}

    @cached_property
    def record(self) -> dict[str, Any]:
        """The manifest, with the scores of any late probes."""
        remedy = f"Restore it, or rebuild it with `run RECIPE {self.name} --force`."
        keys = ("format_version", "files", "metrics", *RECORD_KEYS)
        record = migrations.run_record(_read_record(self.folder / MANIFEST, remedy, *keys))
        return record | {"metrics": with_defaults(self.late_probes["metrics"], record["metrics"])}

    @property
    def content(self) -> str:
        """A hash of the files that dependants read, by which their fingerprints know this artifact."""
        return json_digest(
            {name: file for name, file in self.record["files"].items() if not name.startswith(BY_PRODUCTS)}
        )


@dataclass(frozen=True)
class Work:
    """A run that has not finished. Its record is the start of its manifest."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.parent.parent.name

    @property
    def ref(self) -> str:
        return f"the unfinished run of {self.name}"

    @property
    def record_file(self) -> Path:
        return self.folder / "run.json"

    @property
    def lock_file(self) -> Path:
        # Outside the folder, because deleting a lock file would let two runs each hold one.
        return self.folder.with_name(f".{self.folder.name}.lock")

    @property
    def output(self) -> Path:
        return self.folder / "output"

    @property
    def cache(self) -> Path:
        """The cache folder, which all the stages of the store share."""
        return self.folder.parents[2] / CACHE

    @cached_property
    def record(self) -> dict[str, Any]:
        remedy = "Run its stage again, which mends it, or remove its folder."
        return migrations.run_record(_read_record(self.record_file, remedy, *RECORD_KEYS))


@dataclass(frozen=True)
class Checkpoint:
    """A kept pretraining checkpoint, of a finished or an unfinished run."""

    run: Artifact | Work
    folder: Path

    @property
    def ref(self) -> str:
        return f"{self.run.ref if isinstance(self.run, Artifact) else self.run.name}@{self.folder.name}"

    @cached_property
    def record(self) -> dict[str, Any]:
        index = _read_record(self.folder / INDEX, "Name another checkpoint.", "files")
        return {key: self.run.record[key] for key in ("name", "kind", "fingerprint", "settings", "inputs")} | index

    @property
    def content(self) -> str:
        return json_digest(self.record["files"])


def artifact_at(path: Path) -> Artifact | None:
    """Return the artifact, of whatever store, that contains a path."""
    folders = (each for each in (path.resolve(), *path.resolve().parents) if re.fullmatch(r"v\d+", each.name))
    return next(
        (Artifact(each) for each in folders if (each.parent / "work").is_dir() and (each / MANIFEST).exists()), None
    )


def manifest_in(folder: Path) -> Artifact | None:
    """Return the artifact that a folder is in, or is a copy of. For a copy, only `record` means anything."""
    with suppress(Failure):  # there may be none, or another program's
        return found if (found := artifact_at(folder) or Artifact(folder)).record else None
    return None


class Store:
    """A folder of artifacts: `root`, else TUITBERT_STORE, else ./artifacts."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = Path(root or os.environ.get("TUITBERT_STORE") or "artifacts").expanduser().absolute()
        if self.root.is_file():
            raise UserError(f"The store must be a folder, and {self.root} is a file.")

    def names(self) -> list[str]:
        folders = (path.name for path in self.root.glob("*/") if re.fullmatch(NAME, path.name))
        return sorted(name for name in folders if self.versions(name) or self.unfinished(name))

    def versions(self, name: str) -> list[Artifact]:
        folders = (path for path in (self.root / name).glob("v*") if re.fullmatch(r"v\d+", path.name))
        return sorted(map(Artifact, folders), key=lambda artifact: artifact.version)

    def current(self, name: str) -> Artifact | None:
        """Return the version that a run last built or reused, which is what the bare name refers to."""
        versions, pointer = self.versions(name), self.root / name / "current"
        chosen = pointer.read_text(errors="replace").strip() if pointer.exists() else None
        return next((each for each in versions if each.folder.name == chosen), versions[-1] if versions else None)

    def make_current(self, artifact: Artifact) -> None:
        if artifact != self.current(artifact.name):
            with open_atomic(artifact.folder.with_name("current")) as file:
                print(artifact.folder.name, file=file)

    def with_fingerprint(self, name: str, fingerprint: str) -> Artifact | None:
        matches = [each for each in self.versions(name) if readable(each) and each.record["fingerprint"] == fingerprint]
        return matches[-1] if matches else None

    def work(self, name: str, fingerprint: str) -> Work:
        return Work(self.root / name / "work" / fingerprint[:16])

    def unfinished(self, name: str) -> list[Work]:
        return [Work(record.parent) for record in sorted((self.root / name).glob("work/[0-9a-f]*/run.json"))]

    def runs(self, name: str) -> list[Artifact | Work]:
        """Return a stage's runs, the most relevant first: work newer than the current version, then that version."""
        current = self.current(name)
        since = current.record["started"] if current and readable(current) else ""

        def relevance(run: Artifact | Work) -> tuple[bool, bool, str]:
            return (
                isinstance(run, Work) and run.record["started"] > since,
                run == current,
                run.record["started"],
            )

        return sorted(filter(readable, [*self.versions(name), *self.unfinished(name)]), key=relevance, reverse=True)

    def resolve(self, ref: str) -> Artifact | Checkpoint:
        """Return the artifact or checkpoint that a REF names, or raise `NotFound`."""
        if not (parts := REF.fullmatch(ref)):
            raise NotFound(f"'{ref}' is not a reference. Write name, name@v2 or name@step2000.")
        name, version, step = parts["name"], parts["version"], parts["step"]
        versions = self.versions(name)
        if not versions and not self.unfinished(name):
            raise NotFound(f"There is no '{name}' in the store {self.root}. {did_you_mean(name, self.names())}".strip())
        artifact = (
            next((each for each in versions if each.version == int(version)), None) if version else self.current(name)
        )
        if version and not artifact:
            raise NotFound(
                f"There is no {name}@v{version}. {did_you_mean('', [each.ref for each in versions])}".strip()
            )
        if step is None:
            if not artifact:
                raise NotFound(f"'{name}' has not finished yet. `tuitbert ls` shows its kept checkpoints.")
            return artifact
        steps: set[int] = set()
        for run in [artifact] if version and artifact else self.runs(name):
            kept = list_checkpoints(run.folder)
            if int(step) in kept:
                return Checkpoint(run, kept[int(step)])
            steps.update(kept)
        raise NotFound(f"{ref} is not kept. The kept steps are: {', '.join(map(str, sorted(steps))) or 'none'}.")

    def commit(self, work: Work, record: dict[str, Any]) -> Artifact:
        """Turn the work's output into the next version, by one rename."""
        files = sync_and_checksum(work.output)
        while True:
            version = 1 + max(
                (int(path.name[1:].split(".")[0]) for path in self._numbered_entries(work.name)), default=0
            )
            head = {"format_version": FORMAT_VERSION, "name": work.name, "version": version}
            write_json(work.output / MANIFEST, head | record | {"files": files})
            artifact = Artifact(self.root / work.name / f"v{version}")
            try:
                rename_durably(work.output, artifact.folder)
            except OSError as error:
                # A run with other settings has just taken this number.
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
            else:
                self.make_current(artifact)
                discard(work.folder)
                return artifact

    def remember_recipe(self, path: Path) -> None:
        """Record a recipe's path for `gc`. The path is relative, so that it holds when the project is moved."""
        relative = os.path.relpath(path.resolve(), self.root.resolve())
        with suppress(OSError):  # a store that is read-only has nothing to collect
            if not (note := self.root / RECIPES / json_digest(relative)[:16]).exists():
                note.parent.mkdir(parents=True, exist_ok=True)
                write_json(note, relative)

    def recipes(self) -> list[Path]:
        """Return the recipes that have been run or submitted with this store, and still exist."""
        paths = (self.root.resolve() / read_json(note) for note in sorted((self.root / RECIPES).glob("[0-9a-f]*")))
        return [path.resolve() for path in paths if path.is_file()]

    def delete(self, artifact: Artifact) -> None:
        # The marker keeps the number from being used again.
        artifact.folder.with_suffix(".deleted").touch()
        discard(artifact.folder)
        artifact.late_probes_file.unlink(missing_ok=True)

    def _numbered_entries(self, name: str) -> list[Path]:
        return [path for path in (self.root / name).iterdir() if re.fullmatch(r"v\d+(\.deleted)?", path.name)]
