"""Deciding, for each stage, whether it has to run and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...core.errors import UserError
from ...core.files import digest
from ...core.progress import clock
from ...core.settings import Files, Input
from ...finetune.classify.settings import ClassifySettings
from ...pretrain.kept import kept_checkpoints
from ...pretrain.origins import shape_to_go_on_with
from ...pretrain.settings import PretrainSettings
from ...tasks import SINGLE_LABEL
from ...tokenizer.naming import conventions_of
from ..hub.cache import PREFIX
from ..kinds import KINDS
from ..store.integrity import require_intact
from ..store.lineage import nearest_ancestor
from ..store.store import REF, Artifact, NotFound, Store, Work, readable
from .document import Key
from .inputs import Source, file_source, hub_sources, model_source, stored_source
from .recipe import Recipe, Stage, in_order

COSTLY_SECONDS = 3600


@dataclass(frozen=True)
class Build:
    """A stage with its inputs found: all of them, unless it is `waiting` for other stages."""

    stage: Stage
    sources: dict[Key, list[Source]]
    waiting: list[str]

    @cached_property
    def input_fields(self) -> set[str]:
        fields = type(self.stage.settings).model_fields.items()
        return {name for name, field in fields if any(isinstance(mark, Files | Input) for mark in field.metadata)}

    @cached_property
    def inputs(self) -> dict[str, list[dict[str, Any]]]:
        return {".".join(key): [source.record for source in group] for key, group in self.sources.items()}

    @cached_property
    def fingerprint(self) -> str:
        return self.fingerprint_at(KINDS[self.stage.kind].revision)

    def fingerprint_at(self, revision: int, contents: dict[str, list[str]] | None = None) -> str:
        assert not self.waiting
        # Defaults are left out, so a setting added later does not orphan earlier runs. To change a default,
        # raise the kind's revision.
        ignored = {"resources", *self.input_fields}
        settings = self.stage.settings.model_dump(mode="json", exclude_defaults=True, exclude=ignored)
        return digest([self.stage.kind, revision, settings, contents or _contents(self.inputs)])

    def revision_of(self, record: dict[str, Any]) -> int:
        """The revision of its kind at which a run did this very build, or 0 if it did another."""
        if _contents(record["inputs"]) != _contents(self.inputs):
            return 0
        # Release 0.1.0 hashed a folder without the conventions that its name chose.
        bare = {key: [each["content"] for each in group] for key, group in self.inputs.items()}
        for revision in range(KINDS[self.stage.kind].revision, 0, -1):
            if record["fingerprint"] in (self.fingerprint_at(revision), self.fingerprint_at(revision, bare)):
                return revision
        return 0

    def located_settings(self) -> dict[str, Any]:
        """The settings as the stage receives them, with every input replaced by its path."""
        values = self.stage.settings.model_dump(mode="json")
        for (field, *variant), group in self.sources.items():
            holder, key = (values[field], variant[0]) if variant else (values, field)
            paths = [str(source.path) for source in group]
            holder[key] = paths if isinstance(holder[key], list) else paths[0]
        return values

    def changes_since(self, earlier: dict[str, Any]) -> list[str]:
        if earlier["kind"] != self.stage.kind:
            return [f"it was of kind {earlier['kind']}"]
        ignored = {"resources", *self.input_fields}
        before = dict(_flattened(earlier["settings"], ignored))
        changes = [
            f"{key} changed from {before[key]} to {value}"
            for key, value in _flattened(self.stage.settings.model_dump(mode="json"), ignored)
            if before.get(key, value) != value
        ]
        if not self.waiting:
            old, new = _contents(earlier["inputs"]), _contents(self.inputs)
            for key in sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
                fresh = [each for each in self.inputs.get(key, []) if _content(each) not in old.get(key, [])]
                names = ", ".join(str(next(iter(each.values()))) for each in fresh[:3])
                changes.append(f"input {key} changed" + (f" ({names})" if names else ""))
        return changes


@dataclass(frozen=True)
class Decision:
    build: Build
    reason: str
    reuse: Artifact | None = None
    afresh: bool = False  # discard unfinished work instead of resuming it
    objection: str | None = None  # why this needs --yes


class Plan:
    def __init__(self, recipe: Recipe, store: Store, targets: Sequence[str] = (), force: bool = False) -> None:
        self.recipe, self.store = recipe, store
        self.needs = {
            name: recipe.needs(stage) | self._awaited_checkpoints(stage) for name, stage in recipe.stages.items()
        }
        self.stages = in_order(recipe, self.needs, targets)
        self.forced = set(targets or recipe.stages) if force else set()

    def preview(self, fetch: bool) -> list[Decision]:
        """What would happen to each stage. Finds every input that exists already, so mistakes show up now."""
        done: dict[str, Artifact] = {}
        decisions = []
        for stage in self.stages:
            decisions.append(self.decide(stage, done, fetch))
            if artifact := decisions[-1].reuse:
                done[stage.name] = artifact
        return decisions

    def decide(self, stage: Stage, done: dict[str, Artifact], fetch: bool = True) -> Decision:
        build = self._build(stage, done, fetch)
        earlier = next(iter(self.store.runs(stage.name)), None)
        changes = build.changes_since(earlier.record) if earlier else []
        if stage.name in self.forced:
            return Decision(
                build, "forced", afresh=True, objection=self._objection(build, earlier, "--force was given")
            )
        if build.waiting:
            reason = "; ".join([*changes, f"waits for {', '.join(build.waiting)}"])
            return Decision(
                build,
                reason,
                objection=self._objection(build, earlier, "; ".join(changes)) if changes else None,
            )
        if artifact := self._built(build):
            require_intact(self.store, artifact)
            # An upgrade must not rebuild a corpus unasked, and with it everything that was trained on it.
            outdated = build.revision_of(artifact.record) < KINDS[stage.kind].revision
            remark = ", as an earlier release computed it; a newer reading exists, and --force rebuilds it" * outdated
            return Decision(build, f"up to date ({artifact.ref}){remark}", reuse=artifact)
        if current := self.store.current(stage.name):
            _ = current.record  # if that cannot be read, this may be the very build
        if self.store.work(stage.name, build.fingerprint).record_file.exists():
            return Decision(build, "it was interrupted")
        if not earlier:
            return Decision(build, "not built yet")
        reason = "; ".join(changes) or "this release of tuitbert computes it differently"
        return Decision(build, reason, objection=self._objection(build, earlier, reason))

    def _built(self, build: Build) -> Artifact | None:
        versions = [each for each in self.store.versions(build.stage.name) if readable(each)]
        matches = {(revision, each.version): each for each in versions if (revision := build.revision_of(each.record))}
        return matches[max(matches)] if matches else None

    def _build(self, stage: Stage, done: dict[str, Artifact], fetch: bool) -> Build:
        sources: dict[Key, list[Source]] = {}
        for key, pattern, _ in stage.marked(Files):
            sources.setdefault(key, []).extend(self._files(stage, key, pattern, fetch))
        waiting = sorted(self.needs[stage.name] - done.keys())
        for key, text, mark in stage.marked(Input):
            if text.partition("@step")[0] not in waiting:
                source = (
                    stored_source(done[text])
                    if text in self.recipe.stages
                    else self._outside(stage, key, text, mark, fetch)
                )
                sources.setdefault(key, []).append(source)
        sources |= self._inherited(stage, sources)
        if isinstance(stage.settings, PretrainSettings):
            for source in sources.get(("init",), []):
                shape_to_go_on_with(source.path, stage.settings, f"{stage.name}.init")
        if isinstance(stage.settings, ClassifySettings):
            self._require_suited(stage, stage.settings, sources.get(("data",), []))
        return Build(stage, sources, waiting)

    def _require_suited(self, stage: Stage, settings: ClassifySettings, data: list[Source]) -> None:
        planned = self.recipe.stages.get(settings.data or "")
        known = (
            dict(planned.settings)
            if planned
            else next((each.stored.record["settings"] for each in data if each.stored), {})
        )
        if objection := settings.objection_to(known.get("task", SINGLE_LABEL)):
            raise self.recipe.error(stage, objection[:1], objection[1])

    def _inherited(self, stage: Stage, sources: dict[Key, list[Source]]) -> dict[Key, list[Source]]:
        found = {}
        for name, field in type(stage.settings).model_fields.items():
            for mark in (each for each in field.metadata if isinstance(each, Input) and each.inherited_from):
                heirs = [source.record for source in sources.get((mark.inherited_from or "",), [])]
                if not getattr(stage.settings, name) and (nearest := nearest_ancestor(self.store, heirs, mark.kinds)):
                    require_intact(self.store, nearest)
                    found[name,] = [stored_source(nearest)]
        return found

    def _files(self, stage: Stage, key: Key, pattern: str, fetch: bool) -> list[Source]:
        if not pattern.startswith(PREFIX):
            return [file_source(self.store, path) for path in self.recipe.files(stage, key, pattern)]
        try:
            return hub_sources(pattern, split=key[0], fetch=fetch)
        except UserError as error:
            raise self.recipe.error(stage, key, str(error)) from None

    def _outside(self, stage: Stage, key: Key, text: str, mark: Input, fetch: bool) -> Source:
        try:
            if mark.external:
                source = model_source(self.store, text, self.recipe.folder, weights=fetch and key != ("tokenizer",))
            else:
                source = stored_source(self.store.resolve(text))
        except UserError as error:
            stages = [name for name, other in self.recipe.stages.items() if other.kind in mark.kinds and other != stage]
            hint = f" In this recipe: {', '.join(stages)}." if stages and isinstance(error, NotFound) else ""
            raise self.recipe.error(stage, key, f"{error}{hint}") from None
        if source.kind not in (None, *mark.kinds):
            raise self.recipe.error(
                stage, key, f"'{text}' is of kind {source.kind}, and this takes {' or '.join(mark.kinds)}."
            )
        if source.stored:
            require_intact(self.store, source.stored)
        return source

    def _awaited_checkpoints(self, stage: Stage) -> set[str]:
        """`name@stepN` needs the stage `name` only while that checkpoint does not exist."""
        awaited = set()
        for _, text, _ in stage.marked(Input):
            ref = REF.fullmatch(text)
            if ref and ref["step"] and not ref["version"] and ref["name"] in self.recipe.stages.keys() - {stage.name}:
                try:
                    self.store.resolve(text)
                except NotFound:
                    awaited.add(ref["name"])
        return awaited

    def _objection(self, build: Build, earlier: Artifact | Work | None, reason: str) -> str | None:
        if build.stage.kind != "pretrain" or not earlier or earlier.record["seconds"] <= COSTLY_SECONDS:
            return None
        branched = build.sources.get(("resume_from",))
        if branched and branched[0].path.is_relative_to(earlier.folder):
            return None
        name, steps = build.stage.name, list(kept_checkpoints(earlier.folder))
        pin = earlier.ref if isinstance(earlier, Artifact) else f"{name}@step{steps[-1]}" if steps else None
        users = [
            (other.name, key[0])
            for other in self.recipe.stages.values()
            for key, text, _ in other.marked(Input)
            if text == name
        ]
        command = " ".join([*(user for user, _ in users), *(f"--set {user}.{key}={pin}" for user, key in users)])
        remedy = f" To keep using it, pin {pin} where it is an input" + (f": run RECIPE {command}" if users else ".")
        return (
            f"{name} would be pretrained again from the start, though {earlier.ref} took "
            f"{clock(earlier.record['seconds'])}: {reason}.\n"
            f"Undo the change, or pass --yes to go ahead.{remedy if pin else ''}"
        )


def _contents(inputs: dict[str, list[dict[str, Any]]]) -> dict[str, list[str]]:
    return {key: list(map(_content, records)) for key, records in inputs.items()}


def _content(record: dict[str, Any]) -> str:
    """With the conventions that a folder's name chooses, since they change what is read of its files."""
    conventions = conventions_of(Path(record.get("folder", "")))
    return record["content"] + ("" if conventions == "none" else f" {conventions}")


def _flattened(values: dict[str, Any], ignored: set[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if key in ignored:
            continue
        if isinstance(value, dict):
            yield from _flattened(value, set(), f"{prefix}{key}.")
        else:
            yield prefix + key, value
