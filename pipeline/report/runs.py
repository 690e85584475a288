"""Collects the runs that the page shows, finished or not, and reads their files."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ...core.errors import Failure
from ...core.files import read_json
from ...core.progress import PROGRESS_FILE
from ..kinds import KINDS
from ..store.integrity import require_intact
from ..store.lineage import producers
from ..store.scores import checked_record
from ..store.store import Artifact, Store, Work

# What reading a file raises when it is damaged, or when a run in progress has just removed it.
READ_ERRORS = (Failure, OSError, ValueError)


@dataclass(eq=False)
class Run:
    """An artifact, or the work folder of an unfinished stage, with its record."""

    stored: Artifact | Work
    record: dict[str, Any]
    sources: dict[str, "Run"] = field(default_factory=dict)  # the runs that it was made from, by their REF

    @property
    def finished(self) -> bool:
        return isinstance(self.stored, Artifact)

    @property
    def title(self) -> str:
        return self.stored.ref if self.finished else self.stored.name

    @property
    def anchor(self) -> str:
        """The id of its section of the page."""
        return f"{self.stored.name}@{self.folder.name}"

    @property
    def folder(self) -> Path:
        return self.stored.folder

    @property
    def kind(self) -> str:
        return self.record["kind"]

    @property
    def metrics(self) -> dict[str, Any]:
        return self.record.get("metrics", {})

    @property
    def inputs(self) -> list[dict[str, Any]]:
        return [each for group in self.record["inputs"].values() for each in group]

    @property
    def dataset(self) -> "Run":
        ref = self.record["inputs"]["data"][0]["artifact"]
        if ref not in self.sources:
            raise Failure(f"Its dataset, {ref}, is not in this store.")
        return self.sources[ref]

    def read_lines(self, name: str) -> list[dict[str, Any]]:
        """Return the complete entries of a JSON Lines file. A run in progress may be writing the last one."""
        entries = []
        with suppress(FileNotFoundError), (self.folder / name).open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    entries.append(json.loads(line))
        return entries

    def read_json(self, name: str) -> Any:
        return read_json(self.folder / name)

    @property
    def progress(self) -> dict[str, int] | None:
        with suppress(*READ_ERRORS):
            return self.read_json(PROGRESS_FILE)
        return None

    @property
    def finished_trials(self) -> dict[str, dict[str, Any]]:
        """The results of the trials and seeds that an unfinished classifier has completed."""
        return {path.parent.name: read_json(path) for path in sorted(self.folder.glob("*/result.json"))}

    @property
    def last_active(self) -> datetime:
        # The runner keeps rewriting its record. Trying its lock instead could make a starting run fail.
        assert isinstance(self.stored, Work)
        return datetime.fromtimestamp(self.stored.record_file.stat().st_mtime, UTC)


def collect_runs(store: Store) -> tuple[list[Run], list[str]]:
    """Return the current versions and unfinished runs with all their ancestors, and a message for each damaged one."""
    runs: dict[Path, Run] = {}
    problems: list[str] = []

    def visit(stored: Artifact | Work) -> Run:
        if stored.folder not in runs:
            run = runs[stored.folder] = Run(stored, checked_record(stored))
            run.sources = {ref: visit(maker) for ref, maker in producers(store, run.record["inputs"])}
        return runs[stored.folder]

    for name in store.names():
        for stored in filter(None, [store.current(name), *store.unfinished(name)]):
            try:
                visit(stored)
            except READ_ERRORS as error:
                problems.append(f"{stored.ref} is left out. {error}")
    for artifact in (run.stored for run in runs.values() if isinstance(run.stored, Artifact)):
        try:
            require_intact(store, artifact)
        except Failure as error:
            problems.append(str(error))
    order = {kind: index for index, kind in enumerate(KINDS)}
    return sorted(runs.values(), key=lambda run: (order.get(run.kind, len(order)), run.anchor)), problems
