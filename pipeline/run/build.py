"""A stage with its inputs found, and the fingerprint by which a store knows its result."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...core import migrations
from ...core.files import digest
from ...core.settings import Files, Input
from ..kinds import KINDS
from .document import Key
from .inputs import Source
from .recipe import Stage

Record = dict[str, Any]


@dataclass(frozen=True)
class Build:
    """It has all its inputs, unless it is `waiting` for other stages."""

    stage: Stage
    sources: dict[Key, list[Source]]
    waiting: list[str]
    resumes: str | None = None  # the fingerprint of the unfinished run that it goes on with

    @cached_property
    def inputs(self) -> dict[str, list[Record]]:
        return {".".join(key): [source.record for source in group] for key, group in self.sources.items()}

    @cached_property
    def fingerprint(self) -> str:
        assert not self.waiting
        return self.resumes or self._fingerprint(KINDS[self.stage.kind].revision, _contents(self.inputs))

    def revision_of(self, record: Record) -> int:
        """The revision of its kind at which a run did this very build, or 0 if it did another."""
        if self.waiting or _contents(record["inputs"]) != _contents(self.inputs):
            return 0
        for revision in range(KINDS[self.stage.kind].revision, 0, -1):
            if any(
                self._fingerprint(revision, each) == record["fingerprint"]
                for each in migrations.hashed_contents(record)
            ):
                return revision
        return 0

    def located_settings(self) -> Record:
        """The settings as the stage receives them, with every input replaced by its path."""
        values = self.stage.settings.model_dump(mode="json")
        for (field, *variant), group in self.sources.items():
            holder, key = (values[field], variant[0]) if variant else (values, field)
            paths = [str(source.path) for source in group]
            holder[key] = paths if isinstance(holder[key], list) else paths[0]
        return values

    def changes_since(self, earlier: Record) -> list[str]:
        if earlier["kind"] != self.stage.kind:
            return [f"it was of kind {earlier['kind']}"]
        before = dict(flattened(earlier["settings"]))
        changes = [
            f"{key} changed from {before[key]} to {value}"
            for key, value in flattened(self._settings())
            if before.get(key, value) != value
        ]
        if not self.waiting:
            old, new = _contents(earlier["inputs"]), _contents(self.inputs)
            for key in sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
                fresh = [each for each in self.inputs.get(key, []) if each["content"] not in old.get(key, [])]
                names = ", ".join(str(next(iter(each.values()))) for each in fresh[:3])
                changes.append(f"input {key} changed" + (f" ({names})" if names else ""))
        return changes

    def _settings(self, exclude_defaults: bool = False) -> Record:
        """Those that say which result it is, apart from the inputs."""
        fields = type(self.stage.settings).model_fields.items()
        inputs = {name for name, field in fields if any(isinstance(mark, Files | Input) for mark in field.metadata)}
        ignored = {"resources", *inputs}
        return self.stage.settings.model_dump(mode="json", exclude_defaults=exclude_defaults, exclude=ignored)

    def _fingerprint(self, revision: int, contents: dict[str, list[str]]) -> str:
        # A value is left out if it is its key's first default, so neither a new key nor a new default changes a hash.
        values = self._settings()
        first = migrations.first_defaults(self.stage.kind, values)
        settings = _other_than(first, values, self._settings(exclude_defaults=True))
        return digest([self.stage.kind, revision, settings, contents])


def _other_than(first: Record, values: Record, unusual: Record) -> Record:
    """The values that differ from the `first` defaults. For a key that those lack, `unusual` has it if it differs."""
    kept = {key: value for key, value in unusual.items() if key not in first}
    for key in first.keys() & values.keys():
        if isinstance(first[key], dict):
            if block := _other_than(first[key], values[key], unusual.get(key, {})):
                kept[key] = block
        elif values[key] != first[key]:
            kept[key] = values[key]
    return kept


def _contents(inputs: dict[str, list[Record]]) -> dict[str, list[str]]:
    return {key: [record["content"] for record in records] for key, records in inputs.items()}


def flattened(values: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
