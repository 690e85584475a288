"""A recipe: named stages with checked settings."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, TypeVar

from ...core.errors import UserError, did_you_mean
from ...core.settings import Files, Input, Names, Seed, Settings, StageSettings, with_defaults
from ...corpus.readers.archives import data_files
from ...corpus.readers.documents import annotations_of
from ...slurm.site import Site
from ..hooks import needs_refit
from ..hub import PREFIX
from ..kinds import KINDS
from ..store.store import NAME, Store
from .document import Document, Key

BUNDLED = Path(__file__).parents[1] / "recipes"
DATA_FOLDER, ENCODER = "TUITBERT_DATA", "$ENCODER"
VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)\}?(?=/)")
Marker = TypeVar("Marker", Files, Input)


class MissingFiles(UserError):
    """A path or a glob of a recipe matches no file."""


class RecipeFile(Settings):
    """The top level of a recipe."""

    seed: Seed | None = None
    encoders: Names | dict[str, str] | None = None  # a stage whose encoder is ENCODER is repeated for each
    stages: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Stage:
    """One named stage of a recipe."""

    name: str
    kind: str
    settings: StageSettings
    written: dict[str, Any] = field(default_factory=dict)  # the keys that are set, before any default
    implied: dict[str, Any] = field(default_factory=dict)  # the defaults that follow from the rest of the recipe
    encoder: str | None = None  # for a repeated stage, the name of its encoder
    copy_of: str | None = None  # for the refitted copy of an ensemble's member, that member's name in the file

    @property
    def values(self) -> dict[str, Any]:
        """The keys that the recipe sets, with the defaults that follow from its other stages."""
        return with_defaults(self.written, self.implied)

    @property
    def stated(self) -> StageSettings:
        """The settings, without those inherited from a checkpoint."""
        return type(self.settings).model_validate(self.values)

    @property
    def written_as(self) -> str:
        """The stage's name in the file, before it was repeated for each encoder."""
        return self.name.removesuffix(f"-{self.encoder}") if self.encoder else self.copy_of or self.name

    def marked(self, marker: type[Marker]) -> Iterator[tuple[Key, str, Marker]]:
        """Yield each string in the fields that carry this marker, with the key of the value or list that holds it."""
        for name, info in type(self.settings).model_fields.items():
            for mark in (mark for mark in info.metadata if isinstance(mark, marker)):
                value = getattr(self.settings, name)
                groups = (
                    {(name, key): texts for key, texts in value.items()}
                    if isinstance(value, dict)
                    else {(name,): value}
                )
                for key, texts in groups.items():
                    for text in [texts] if isinstance(texts, str) else texts or []:
                        yield key, text, mark


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.yaml"))


def matching_files(folder: Path, pattern: str) -> list[Path]:
    """Return the data files that a path or a glob matches, where `folder` is the recipe's."""
    expanded = Path(pattern).expanduser()
    # pathlib's glob takes neither absolute patterns nor a folder whose own name holds brackets.
    matches = glob.iglob(str(expanded), root_dir=folder, recursive=True)  # noqa: PTH207
    paths = [expanded] if (folder / expanded).exists() else sorted(matches)
    found = (file for path in paths for file in data_files(folder / path))
    return list(dict.fromkeys(each for file in found for each in (file, *annotations_of(file))))


def _short_name(model: str) -> str:
    """Name an encoder after its path. An artifact's folder is NAME/vN, so both parts are needed."""
    path = Path(model)
    return "-".join(path.parts[-2:]) if re.fullmatch(r"v\d+", path.name) else path.name


class Recipe:
    """A recipe file, or a bundled recipe, with its `--set` overrides applied and its stages validated."""

    def __init__(
        self,
        source: str | Path,
        overrides: Sequence[str] = (),
        folder: Path | None = None,
        data_folder: str | None = None,
    ) -> None:
        path = Path(source)
        if not path.is_file() and str(source) in bundled_names():
            path = BUNDLED / f"{source}.yaml"
        elif not path.exists():
            raise UserError(f"There is no file {source}, and the bundled recipes are: {', '.join(bundled_names())}.")
        self.document, self.folder = Document(path), folder or path.absolute().parent
        self.data_folder = data_folder or os.environ.get(DATA_FOLDER)
        self._after_variable: dict[str, str] = {}  # for each path that began with a variable, what followed it
        for override in overrides:
            self._override(override)
        top_level = self.document.validate(RecipeFile, self.document.values)
        self.stages: dict[str, Stage] = {}
        for name, values in top_level.stages.items():
            for stage in self._repeat_for_encoders(self._parse_stage(name, values, top_level.seed), top_level.encoders):
                if self.stages.setdefault(stage.name, stage) is not stage:
                    problem = f"two stages would be called {stage.name}. Name the encoders, as in {{mine: MODEL}}."
                    raise self.error(stage, (), problem)
        for stage in self.stages.values():
            self._check_inputs(stage)
        for stage in list(self.stages.values()):
            self.stages[stage.name] = self._with_refitted_members(stage)
        for stage in [each for each in self.stages.values() if each.kind == "corpus"]:
            self.stages[stage.name] = self.validated(replace(stage, implied={"exclude": self._datasets()}))

    def validated(self, stage: Stage, inherited: dict[str, Any] | None = None) -> Stage:
        """Return the stage with its settings validated anew, taking unset keys from `inherited`."""
        values, at = with_defaults(stage.values, inherited or {}), ("stages", stage.written_as)
        return replace(stage, settings=self.document.validate(type(stage.settings), values, at))

    def take_default_resources(self, site: Site) -> None:
        """Fill in the resources that each stage leaves unset from a site file."""
        for name, stage in self.stages.items():
            if defaults := site.default_resources(stage.settings.resources, stage.settings.trains_a_network):
                self.stages[name] = self.validated(replace(stage, implied=stage.implied | {"resources": defaults}))

    def keep_datasets_excluded(self, store: Store) -> None:
        """Add the datasets to each `exclude` that names only older corpora, which must not let test tweets in."""
        for name, stage in self.stages.items():
            named = [text for key, text, _ in stage.marked(Input) if key == ("exclude",)]
            if named and all(self._kind_of(text, store) == "corpus" for text in named):
                written = stage.written | {"exclude": [*self._datasets(), *named]}
                self.stages[name] = self.validated(replace(stage, written=written))

    def error(self, stage: Stage, key: Key, problem: str) -> UserError:
        """Return an error that points at a key of a stage."""
        return self.document.error(("stages", stage.written_as, *key), problem)

    def files(self, stage: Stage, key: Key, pattern: str) -> list[Path]:
        """Return the data files that a path or glob matches. Raise `MissingFiles` if there are none."""
        if files := matching_files(self.folder, pattern):
            return files
        problem = f"no file matches {pattern}. Paths are relative to {self.folder}."
        if variable := VARIABLE.match(pattern):
            problem = f"set {variable[1]} to the folder that holds {pattern[variable.end() + 1 :]}."
        elif "$" in pattern:
            problem += " A variable is expanded only as a path's first folder, as in $SCRATCH/tweets."
        raise MissingFiles(str(self.error(stage, key, problem)))

    def require_files(self) -> None:
        """Check that the files of every stage are there. A plan needs only those of the stages that it may run."""
        for stage in self.stages.values():
            for key, pattern, _ in stage.marked(Files):
                if not pattern.startswith(PREFIX):
                    self.files(stage, key, pattern)

    def is_same_pattern(self, pattern: str, recorded: str) -> bool:
        """Return whether a manifest's pattern is this one. A variable may have named another folder then."""
        return pattern == recorded or (
            pattern in self._after_variable and recorded.endswith(self._after_variable[pattern])
        )

    def needs(self, stage: Stage) -> set[str]:
        """Return the stages of this recipe that a stage takes as inputs."""
        return {self.whole_of(text) for _, text, _ in stage.marked(Input)} & self.stages.keys()

    def whole_of(self, text: str) -> str:
        """Return the track that an input such as `mono/es` is part of, and any other input as it is."""
        track = self.stages.get(text.partition("/")[0])
        return track.name if track and getattr(track.settings, "per_variant", None) else text

    def _kind_of(self, text: str, store: Store) -> str | None:
        """Return the kind of a stage or a REF. The planner reports one that does not resolve, with its place."""
        try:
            return self.stages[text].kind if text in self.stages else store.resolve(text).record["kind"]
        except UserError:
            return None

    def _datasets(self) -> list[str]:
        """Return the datasets that the recipe builds, and those that it takes from the store."""
        stages = self.stages.values()
        named = {text for stage in stages for _, text, mark in stage.marked(Input) if mark.kinds == ("dataset",)}
        return sorted(named | {stage.name for stage in stages if stage.kind == "dataset"})

    def _override(self, override: str) -> None:
        target, equals, value = override.partition("=")
        name, *keys = target.split(".")
        origin, stages = f"--set {override}", self.document.values.get("stages") or {}
        if not equals or (not keys and name not in ("seed", "encoders")):
            raise UserError(f"{origin}: write it as stage.key=value.")
        if keys and name not in stages:
            raise UserError(f"{origin}: there is no stage '{name}'. {did_you_mean(name, stages)}")
        self.document.override(("stages", name, *keys) if keys else (name,), value, origin)

    def _parse_stage(self, name: str, values: dict[str, Any], seed: int | None) -> Stage:
        at = ("stages", name)
        if not re.fullmatch(NAME, name):
            raise self.document.error(at, "a stage's name is made of letters, digits, '-' and '_'.")
        values = self._expand_variables(values)
        kind = str(values.pop("kind", ""))
        if kind not in KINDS:
            problem = f"there is no kind '{kind}'." if kind else "this key is required."
            raise self.document.error((*at, "kind"), f"{problem} {did_you_mean(kind, KINDS)}")
        model = KINDS[kind].settings
        if seed is not None and "seed" in model.model_fields:
            values.setdefault("seed", seed)
        return Stage(name, kind, self.document.validate(model, values, at), values)

    def _repeat_for_encoders(self, stage: Stage, encoders: list[str] | dict[str, str] | None) -> Iterator[Stage]:
        """Yield the stage, or one copy for each of the recipe's encoders if its encoder is `$ENCODER`."""
        if getattr(stage.settings, "encoder", None) != ENCODER:
            yield stage
            return
        if not encoders:
            raise self.error(stage, ("encoder",), f"{ENCODER} needs a list of encoders at the top of the recipe.")
        named = encoders.items() if isinstance(encoders, dict) else ((_short_name(each), each) for each in encoders)
        for name, model in ((re.sub(r"[^\w-]+", "-", name), model) for name, model in named):
            written = stage.written | {"encoder": model}
            yield self.validated(replace(stage, name=f"{stage.name}-{name}", written=written, encoder=name))

    def _with_refitted_members(self, stage: Stage, within: tuple[str, ...] = ()) -> Stage:
        """Point an ensemble with `refit` at a refitted copy, NAME-refit, of each member that has not learnt dev."""
        members = list(getattr(stage.settings, "members", []))
        if not members or not getattr(stage.settings, "refit", False):
            return stage
        for index, member in enumerate(map(self.stages.get, members)):
            if not member or member.name in within or not needs_refit(member.settings, stage.settings):
                continue
            members[index] = name = f"{member.name}-refit"
            if name in self.stages and self.stages[name].copy_of != member.written_as:
                problem = f"the refitted copy of {member.name} would be called {name}. Name that stage as the member."
                raise self.error(stage, ("members",), problem)
            copy = Stage(
                name, member.kind, member.settings, member.written | {"refit": True}, copy_of=member.written_as
            )
            self.stages[name] = self._with_refitted_members(self.validated(copy), (*within, member.name))
        return self.validated(replace(stage, written=stage.written | {"members": members}))

    def _expand_variables(self, value: Any) -> Any:
        """Expand an environment variable at the start of every path."""
        if isinstance(value, dict):
            return {key: self._expand_variables(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._expand_variables, value))
        if not isinstance(value, str) or not (variable := VARIABLE.match(value)):
            return value
        folder, rest = (
            self.data_folder if variable[1] == DATA_FOLDER else os.environ.get(variable[1]),
            value[variable.end() :],
        )
        # Only a folder is taken, so that someone else's recipe cannot copy a token into a manifest.
        if folder and os.path.isdir(path := Path(folder).expanduser().absolute()):  # noqa: PTH112
            value = glob.escape(str(path)) + rest
        self._after_variable[value] = rest
        return value

    def _check_inputs(self, stage: Stage) -> None:
        """Check that each input is of the right kind."""
        for key, text, mark in stage.marked(Input):
            if text in self.stages and (kind := self.stages[text].kind) not in mark.kinds:
                raise self.error(stage, key, f"'{text}' is of kind {kind}, and this takes {' or '.join(mark.kinds)}.")


def in_order(recipe: Recipe, needs: dict[str, set[str]], targets: Sequence[str]) -> list[Stage]:
    """Return the targets (by default every stage) and all that they need, in topological order."""
    for target in targets:
        if target not in recipe.stages:
            raise UserError(f"{recipe.document.path} has no stage '{target}'. {did_you_mean(target, recipe.stages)}")
    sorter = TopologicalSorter(needs)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1]
        raise recipe.document.error(("stages", cycle[0]), f"it needs itself: {' <- '.join(reversed(cycle))}.") from None
    by_cost = sorted(recipe.stages, key=lambda name: list(KINDS).index(recipe.stages[name].kind))
    order, ready = [], set()
    while sorter.is_active():
        ready.update(sorter.get_ready())
        order.append(min(ready, key=by_cost.index))
        ready.remove(order[-1])
        sorter.done(order[-1])
    wanted = set(targets or order)
    for name in reversed(order):
        if name in wanted:
            wanted |= needs[name]
    return [recipe.stages[name] for name in order if name in wanted]
