"""The planner, which decides for each stage whether to reuse, resume or run it, and says why."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ...core import migrations
from ...core.errors import UserError
from ...core.progress import format_duration
from ...core.settings import Files, Input, flattened, with_defaults
from ...pretrain.checkpoint_index import list_checkpoints
from ..hooks import InvalidSetting, PlannedInput
from ..hub import PREFIX
from ..kinds import KINDS
from ..store.integrity import lacks_optimizer_state, require_intact
from ..store.lineage import nearest_ancestor
from ..store.store import REF, Artifact, Checkpoint, NotFound, Store, Work, readable
from .build import Build
from .document import Key
from .inputs import Record, Source, file_source, hub_sources, model_source, recorded_instead, stored_source
from .plugins import PLUGINS, Plugins
from .recipe import MissingFiles, Recipe, Stage, in_order

COSTLY_SECONDS = 3600


@dataclass(frozen=True)
class Decision:
    """What to do with one stage: reuse the artifact in `reuse`, or else run the build."""

    build: Build
    reason: str
    reuse: Artifact | None = None
    restart: bool = False  # whether to discard unfinished work instead of resuming it
    needs_consent: str | None = None  # why this needs --yes, if it does
    new_probes: tuple[Source, ...] = ()  # those that are still to be scored on `reuse`

    @property
    def has_work(self) -> bool:
        return not self.reuse or bool(self.new_probes)


class Plan:
    """The stages of a recipe that the targets need, in order, set against what a store holds."""

    def __init__(self, recipe: Recipe, store: Store, targets: Sequence[str] = (), force: bool = False) -> None:
        recipe.keep_datasets_excluded(store)
        self.recipe, self.store, self.plugins = recipe, store, Plugins(recipe)
        self.needs = {name: self._needs(stage) for name, stage in recipe.stages.items()}
        self.stages = in_order(recipe, self.needs, targets)
        self.forced = set(targets or recipe.stages) if force else set()

    def preview(self, fetch: bool) -> list[Decision]:
        """Decide on every stage without running any. It resolves the inputs that exist, so mistakes show up now."""
        done: dict[str, Artifact] = {}
        decisions = []
        for stage in self.stages:
            decisions.append(self.decide(stage, done, fetch))
            if artifact := decisions[-1].reuse:
                done[stage.name] = artifact
        return decisions

    def decide(self, stage: Stage, done: dict[str, Artifact], fetch: bool = True) -> Decision:
        """Decide on one stage, given the artifacts of the stages before it. `fetch` allows downloads."""
        try:
            decision = self._decide(self._build(stage, done, fetch), done, fetch)
        except MissingFiles:
            if stage.name in self.forced or not (decision := self._reuse_without_files(stage, done, fetch)):
                raise
        for source in [] if decision.reuse else decision.build.sources.get(("resume_from",), []):
            if source.stored and lacks_optimizer_state(source.stored):
                problem = f"gc has dropped the optimizer's state of {source.label}. Take its weights with init instead."
                raise self.recipe.error(stage, ("resume_from",), problem)
        return decision

    def _reuse_without_files(self, stage: Stage, done: dict[str, Artifact], fetch: bool) -> Decision | None:
        """Find a version that this stage built from files that are not here, as in a store that was handed on."""
        for run in self.store.runs(stage.name):
            if isinstance(run, Artifact) and run.record["kind"] == stage.kind:
                with suppress(MissingFiles):
                    if found := self._find_run(self._build(stage, done, fetch, run.record), [run]):
                        return replace(
                            found, reason=f"{found.reason}; its files are not here, so they were not compared"
                        )
        return None

    def _decide(self, build: Build, done: dict[str, Artifact], fetch: bool) -> Decision:
        stage, runs = build.stage, self.store.runs(build.stage.name)
        try:
            build = self._with_inherited_settings(build, done, fetch)
        except UserError:  # a run that an earlier release began inherits nothing, so it can still be resumed
            if stage.name in self.forced or not self._find_run(build, runs):
                raise
        earlier = next(iter(runs), None)
        if stage.name in self.forced:
            warning = self._cost_warning(build, earlier, "--force was given")
            return Decision(build, "forced", restart=True, needs_consent=warning)
        if found := self._find_run(build, runs):
            return found
        changes = self._with_defaults_of(earlier, build).changes_since(earlier.record) if earlier else []
        if build.waiting:
            reason = "; ".join([*changes, f"waits for {', '.join(build.waiting)}"])
            warning = self._cost_warning(build, earlier, "; ".join(changes)) if changes else None
            return Decision(build, reason, needs_consent=warning)
        if current := self.store.current(stage.name):
            _ = current.record  # this raises if the manifest is damaged, since it may be this very build
        if self.store.work(stage.name, build.fingerprint).record_file.exists():  # its record is damaged
            return Decision(build, "it was interrupted")
        if not earlier:
            return Decision(build, "not built yet")
        reason = "; ".join(changes) or "this release of tuitbert computes it differently"
        return Decision(build, reason, needs_consent=self._cost_warning(build, earlier, reason))

    def _find_run(self, today: Build, runs: list[Artifact | Work]) -> Decision | None:
        """Find a run of this build to reuse or resume, also one of an earlier release.

        An upgrade must not redo a stage, and all that rests on it, unasked.
        """
        kind, matches = KINDS[today.stage.kind], []
        for run in runs:
            build = today if today.revision_of(run.record) else self._with_defaults_of(run, today)
            oldest = 1 if isinstance(run, Artifact) else kind.resumes_from or kind.revision
            if (revision := build.revision_of(run.record)) >= oldest:
                version = run.version if isinstance(run, Artifact) else 0
                matches.append(((build is today, revision, version), build, run))
        if not matches:
            return None
        (_, revision, _), build, run = max(matches, key=lambda match: match[0])
        remark = _earlier_release_remark(run, build, today) if build is not today or revision < kind.revision else ""
        if isinstance(run, Work):
            resumed = replace(build, resumes=run.record["fingerprint"], begun_with=run.record["begun_with"])
            return Decision(resumed, f"it was interrupted{remark}")
        require_intact(self.store, run)
        scored = {each["content"] for each in (*run.record["inputs"].get("probes", []), *run.late_probes["inputs"])}
        if new := tuple(each for each in build.sources.get(("probes",), []) if each.record["content"] not in scored):
            remark += f"; its kept checkpoints are probed on {', '.join(each.label for each in new)}, without training"
        return Decision(build, f"up to date ({run.ref}){remark}", reuse=run, new_probes=new)

    def _with_defaults_of(self, run: Artifact | Work, build: Build) -> Build:
        """Return the build as the release that began `run` would have read its stage."""
        stage = build.stage
        if not (former := migrations.former_defaults(stage.kind, run.record["begun_with"], dict(stage.settings))):
            return build
        try:
            stage = self.recipe.validated(replace(stage, written=with_defaults(stage.written, former)))
        except UserError:  # that release could not have run it
            return build
        dropped = {key for key, _, _ in build.stage.marked(Input)} - {key for key, _, _ in stage.marked(Input)}
        current = self.store.current(stage.name)
        # A stage that was rebuilt with an input that is now its default never goes back to doing without.
        if current and readable(current) and any(".".join(key) in current.record["inputs"] for key in dropped):
            return build
        sources = {key: group for key, group in build.sources.items() if key not in dropped}
        return Build(stage, sources, sorted(self._needs(stage) & {*build.waiting}))

    def _with_inherited_settings(self, build: Build, done: dict[str, Artifact], fetch: bool) -> Build:
        """Fill the unset settings of a stage with `resume_from` from the run that it continues."""
        stage, origins = build.stage, build.sources.get(("resume_from",))
        if not origins or not (inherit := KINDS[stage.kind].inherit):
            return build
        stored = origins[0].stored
        assert stored
        run = stored.run if isinstance(stored, Checkpoint) else stored
        inherited = inherit(stage.name, stage.written, stored.ref, run.record)
        return self._build(self.recipe.validated(stage, inherited), done, fetch)

    def _needs(self, stage: Stage) -> set[str]:
        return self.recipe.needs(stage) | self._awaited_checkpoints(stage)

    def _build(self, stage: Stage, done: dict[str, Artifact], fetch: bool, earlier: Record | None = None) -> Build:
        """Resolve the stage's files, and those of its inputs that it does not wait for.

        The manifest `earlier` stands in for files that are missing.
        """
        patterns: dict[Key, list[str]] = {}
        for key, pattern, _ in stage.marked(Files):
            patterns.setdefault(key, []).append(pattern)
        sources = {key: self._files_of(stage, key, each, fetch, earlier) for key, each in patterns.items()}
        waiting = sorted(self.needs[stage.name] - done.keys())
        for key, text, mark in stage.marked(Input):
            if self.recipe.whole_of(text).partition("@step")[0] not in waiting:
                source = (
                    stored_source(done[text])
                    if text in self.recipe.stages
                    else self._resolve_external(stage, key, text, mark, fetch)
                )
                sources.setdefault(key, []).append(source)
        sources |= self._inherited_inputs(stage, sources)
        if stage.settings.plugins:
            sources[PLUGINS,] = self.plugins.sources(stage, earlier)
        self._validate(stage, sources)
        return Build(stage, sources, waiting)

    def _validate(self, stage: Stage, sources: dict[Key, list[Source]]) -> None:
        """Let the stage's kind check its settings against what is known of its inputs."""
        if not (validate := KINDS[stage.kind].validate):
            return
        inputs = {}
        for key, text, _ in stage.marked(Input):
            source = next(iter(sources.get(key, [])), None)
            if planned := self.recipe.stages.get(text):
                settings = dict(planned.settings)
            else:
                settings = source.stored.record["settings"] if source and source.stored else None
            inputs.setdefault(key[0], PlannedInput(source.path if source else None, settings))
        try:
            validate(stage.name, stage.settings, inputs)
        except InvalidSetting as error:
            raise self.recipe.error(stage, (error.key,), str(error)) from None
        except UserError as error:
            message = str(error)
            for source in (each for group in sources.values() for each in group if "commit" in each.record):
                message = message.replace(str(source.path), source.label)  # its folder is only the hub's cache
            raise UserError(message) from None

    def _inherited_inputs(self, stage: Stage, sources: dict[Key, list[Source]]) -> dict[Key, list[Source]]:
        """Resolve the unset inputs that are taken from the lineage of another input."""
        found = {}
        for name, field in type(stage.settings).model_fields.items():
            for mark in (each for each in field.metadata if isinstance(each, Input) and each.inherited_from):
                used = [source.record for source in sources.get((mark.inherited_from or "",), [])]
                if not getattr(stage.settings, name) and (nearest := nearest_ancestor(self.store, used, mark.kinds)):
                    require_intact(self.store, nearest)
                    found[name,] = [stored_source(nearest)]
        return found

    def _files_of(
        self, stage: Stage, key: Key, patterns: list[str], fetch: bool, earlier: Record | None
    ) -> list[Source]:
        """Resolve a key's files, or take them from `earlier` if it had these patterns and every file that is here."""
        found, missing = [], None
        for pattern in patterns:
            try:
                found += self._resolve_files(stage, key, pattern, fetch)
            except MissingFiles as error:
                missing = missing or error
        if not missing:
            return found
        name = ".".join(key)
        written = dict(flattened(earlier["settings"])).get(name) or [] if earlier else []
        written = [written] if isinstance(written, str) else written
        is_same = len(written) == len(patterns) and all(map(self.recipe.is_same_pattern, patterns, written))
        return recorded_instead(found, missing, earlier if is_same else None, name)

    def _resolve_files(self, stage: Stage, key: Key, pattern: str, fetch: bool) -> list[Source]:
        if not pattern.startswith(PREFIX):
            return [file_source(self.store, path) for path in self.recipe.files(stage, key, pattern)]
        try:
            return hub_sources(pattern, split=key[0], fetch=fetch)
        except UserError as error:
            raise self.recipe.error(stage, key, str(error)) from None

    def _resolve_external(self, stage: Stage, key: Key, text: str, mark: Input, fetch: bool) -> Source:
        """Resolve an input that is no stage of this recipe: a REF or, where the field allows it, any MODEL."""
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
        """Return the stages named as `name@stepN` whose checkpoint does not exist yet."""
        awaited = set()
        for _, text, _ in stage.marked(Input):
            ref = REF.fullmatch(text)
            if ref and ref["step"] and not ref["version"] and ref["name"] in self.recipe.stages.keys() - {stage.name}:
                try:
                    self.store.resolve(text)
                except NotFound:
                    awaited.add(ref["name"])
        return awaited

    def _cost_warning(self, build: Build, earlier: Artifact | Work | None, reason: str) -> str | None:
        """Explain why redoing a long run needs `--yes`, and how to keep it. Return None if little would be lost."""
        if not KINDS[build.stage.kind].costly or not earlier or earlier.record["seconds"] <= COSTLY_SECONDS:
            return None
        branched = build.sources.get(("resume_from",))
        if branched and branched[0].path.is_relative_to(earlier.folder):
            return None
        name, steps = build.stage.name, list(list_checkpoints(earlier.folder))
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
            f"{format_duration(earlier.record['seconds'])}: {reason}.\n"
            f"Undo the change, or pass --yes to go ahead.{remedy if pin else ''}"
        )


def _earlier_release_remark(run: Artifact | Work, then: Build, today: Build) -> str:
    """Say that an earlier release made this run, and with which former defaults."""
    old, new = (dict(flattened(each.stage.settings.model_dump(mode="json"))) for each in (then, today))
    former = ", ".join(f"{key}: {json.dumps(value)}" for key, value in old.items() if value != new.get(key))
    remark = f", as an earlier release {'computed' if isinstance(run, Artifact) else 'began'} it"
    if former:
        return f"{remark} (with {former}); --force takes the new defaults"
    return f"{remark}; --force rebuilds it"
