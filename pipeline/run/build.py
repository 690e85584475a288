"""A stage with its inputs resolved, and the fingerprint that identifies its result."""

from dataclasses import dataclass
from functools import cached_property

from ...core import migrations
from ...core.files import json_digest
from ...core.settings import Files, Input, flattened
from ..kinds import KINDS
from .document import Key
from .inputs import Record, Source
from .plugins import PLUGINS
from .recipe import Stage


@dataclass(frozen=True)
class Build:
    """A stage and the sources of its inputs. Those of the stages in `waiting` are still missing."""

    stage: Stage
    sources: dict[Key, list[Source]]
    waiting: list[str]
    resumes: str | None = None  # the fingerprint of the unfinished run that it resumes
    begun_with: str | None = None  # the release that began that run

    @cached_property
    def inputs(self) -> dict[str, list[Record]]:
        """The inputs as the manifest records them."""
        return {".".join(key): [source.record for source in group] for key, group in self.sources.items()}

    @property
    def plugin_modules(self) -> list[Source]:
        return self.sources.get((PLUGINS,), [])

    @cached_property
    def fingerprint(self) -> str:
        assert not self.waiting
        return self.resumes or self._fingerprint(KINDS[self.stage.kind].revision, self._content_hashes(self.inputs))

    def revision_of(self, record: Record) -> int:
        """Return the revision of its kind at which the recorded run did this very build, or 0 if it did another."""
        if self.waiting or self._content_hashes(record["inputs"]) != self._content_hashes(self.inputs):
            return 0
        forms = [self._content_hashes(record["inputs"]), *migrations.hashed_contents(record)]
        for revision in range(KINDS[self.stage.kind].revision, 0, -1):
            if any(self._fingerprint(revision, each) == record["fingerprint"] for each in forms):
                return revision
        return 0

    def located_settings(self) -> Record:
        """Return the settings as the stage receives them, with every input replaced by its path."""
        values = self.stage.settings.model_dump(mode="json")
        for (field, *variant), group in self.sources.items():
            if field == PLUGINS:
                continue
            holder, key = (values[field], variant[0]) if variant else (values, field)
            paths = [str(source.path) for source in group]
            holder[key] = paths if isinstance(holder[key], list) else paths[0]
        return values

    def changes_since(self, earlier: Record) -> list[str]:
        """Describe each setting and input that differs from an earlier run's."""
        if earlier["kind"] != self.stage.kind:
            return [f"it was of kind {earlier['kind']}"]
        before = dict(flattened(earlier["settings"]))
        changes = [
            f"{key} changed from {before[key]} to {value}"
            for key, value in flattened(self._settings())
            if before.get(key, value) != value
        ]
        for key, value in self._settings().items():  # a mapping, such as `columns`, may also gain and lose keys
            was, is_mapping = earlier["settings"].get(key), isinstance(getattr(self.stage.settings, key), dict)
            if is_mapping and isinstance(was, dict) and was.keys() != value.keys():
                changes.append(f"{key} changed from {was} to {value}")
        if not self.waiting:
            old, new = self._content_hashes(earlier["inputs"]), self._content_hashes(self.inputs)
            for key in sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
                fresh = [each for each in self.inputs.get(key, []) if each["content"] not in old.get(key, [])]
                names = ", ".join(str(next(iter(each.values()))) for each in fresh[:3])
                changes.append(f"input {key} changed" + (f" ({names})" if names else ""))
        return changes

    def _settings(self, exclude_defaults: bool = False) -> Record:
        """Return the settings that decide the result, which leaves out the resources and the inputs."""
        fields = type(self.stage.settings).model_fields.items()
        inputs = {name for name, field in fields if any(isinstance(mark, Files | Input) for mark in field.metadata)}
        ignored = {"resources", *inputs}
        return self.stage.settings.model_dump(mode="json", exclude_defaults=exclude_defaults, exclude=ignored)

    def _content_hashes(self, inputs: dict[str, list[Record]]) -> dict[str, list[str]]:
        """Return the hashes of the inputs that decide the result."""
        fields = type(self.stage.settings).model_fields.items()
        watching = {name for name, field in fields for mark in field.metadata if getattr(mark, "only_watches", False)}
        return {key: [each["content"] for each in records] for key, records in inputs.items() if key not in watching}

    def _fingerprint(self, revision: int, contents: dict[str, list[str]]) -> str:
        # A value is left out if it is its key's first default, so neither a new key nor a new default changes a hash.
        values = self._settings()
        first = migrations.first_defaults(self.stage.kind, values)
        settings = _without_first_defaults(first, values, self._settings(exclude_defaults=True))
        return json_digest([self.stage.kind, revision, settings, contents])


def _without_first_defaults(first: Record, values: Record, non_default: Record) -> Record:
    """Return the `values` that differ from their key's first default.

    `first` has the first defaults of the keys whose default has changed since. For the other keys, `non_default` has
    the values that differ from today's default.
    """
    kept = {key: value for key, value in non_default.items() if key not in first}
    for key in first.keys() & values.keys():
        if isinstance(first[key], dict):
            if block := _without_first_defaults(first[key], values[key], non_default.get(key, {})):
                kept[key] = block
        elif values[key] != first[key]:
            kept[key] = values[key]
    return kept
