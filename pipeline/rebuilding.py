"""Writing the recipe that rebuilds an artifact, from its manifest and those of its ancestors."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from ..core.settings import Files, Input, flattened, with_defaults
from ..finetune.classify.settings import methods_taking
from .hub import PREFIX, DatasetName
from .kinds import KINDS
from .run.inputs import Record
from .run.plugins import PLUGINS
from .run.recipe import matching_files
from .store.lineage import Run, producers
from .store.store import Artifact, Checkpoint, Store


def rebuilding_recipe(found: Artifact | Checkpoint, store: Store, public: bool = False) -> str:
    """Return a recipe with every setting of the run and its ancestors, and with hub inputs pinned to their commits.

    A `public` one has no local path, file name, column or phrase.
    """
    target = found.run if isinstance(found, Checkpoint) else found
    runs = _oldest_first(target, store, {})
    repeats = Counter(run.name for run in runs)
    names = {
        run: run.name if run == target or repeats[run.name] == 1 else f"{run.name}-{run.folder.name}" for run in runs
    }
    header = [f"This recipe rebuilds {found.ref}."]
    if environment := target.record.get("environment"):
        versions = (
            f"{name} {version}" for name, version in environment.items() if name not in ("platform", "processes")
        )
        header += textwrap.wrap(f"That was made with {', '.join(versions)}.", 116)
    if public:
        header.append("Put the data files, which the comments identify by SHA-256, in the folders that it names.")
    stages = (StageWriter(run, names, store, public).text() for run in runs)
    return "".join(f"# {line}\n" for line in header) + "stages:\n" + textwrap.indent("\n".join(stages), "  ")


def _oldest_first(run: Run, store: Store, found: dict[Run, None]) -> dict[Run, None]:
    if run not in found:
        for _, maker in producers(store, run.record["inputs"]):
            if maker != run:
                _oldest_first(maker, store, found)
        found[run] = None
    return found


class StageWriter:
    """Writes one run as a stage. `names` has the name of each run's stage."""

    def __init__(self, run: Run, names: dict[Run, str], store: Store, public: bool) -> None:
        self.record, self.name, self.names, self.store, self.public = run.record, names[run], names, store, public
        self.comments = [f"{run.ref}, with the fingerprint {run.record['fingerprint'][:12]}"]

    def text(self) -> str:
        from ..publishing.privacy import is_shareable, resolved_settings

        kind, settings = self.record["kind"], _essential_settings(self.record)
        fields, values = KINDS[kind].settings.class_for(settings).model_fields, {"kind": kind}
        for key, value in settings.items():
            marks = set(map(type, fields[key].metadata)) if key in fields else set()
            if value and marks & {Files, Input}:
                values[key] = self._rewritten(key, value, Files in marks)
            elif key == "resources":
                values[key] = {
                    name: each for name, each in value.items() if not self.public or is_shareable(name, each)
                }
            elif not self.public or key == "search" or is_shareable(key, value):  # a search has only checked values
                values[key] = value
            else:
                self.comments.append(
                    f"Set {key} yourself. It is left out, since it may name someone or quote the data."
                )
        for module in self.record["inputs"].get(PLUGINS, []):
            self.comments.append(f"It needs the module {module['file']}, with the SHA-256 {module['content']}.")
        written = dict(flattened(settings))
        chosen = with_defaults(
            resolved_settings(self.record), self.record.get("metrics", {}).get("search", {}).get("chosen", {})
        )
        if used := [f"{key}: {value}" for key, value in flattened(chosen) if value != written.get(key)]:
            self.comments.append(f"The run chose {', '.join(used)}.")
        text = yaml.safe_dump({self.name: values}, sort_keys=False, allow_unicode=True, width=110)
        return "".join(f"# {comment}\n" for comment in self.comments) + text

    def _rewritten(self, key: str, value: Any, are_files: bool) -> Any:
        """Return the value of a key that names files or other stages, in the same shape."""
        if isinstance(value, dict):
            return {name: self._rewritten(f"{key}.{name}", each, are_files) for name, each in value.items()}
        texts, sources = [value] if isinstance(value, str) else value, self.record["inputs"].get(key, [])
        if are_files:
            found = self._files(key, texts, sources)
        else:
            found = [self._input(key, *each) for each in enumerate(zip(texts, sources, strict=True))]
        return found[0] if isinstance(value, str) and len(found) == 1 else found

    def _input(self, key: str, number: int, pair: tuple[str, Record]) -> str:
        text, source = pair
        if "hub" in source:
            return f"{PREFIX}{source['hub'].partition('@')[0]}@{source['commit']}"
        if "artifact" not in source:
            self.comments.append(f"{key} was a model folder from outside the store.")
            return f"models/{self.name}/{key}-{number + 1}" if self.public else text
        for ref, maker in producers(self.store, {key: [source]}):
            return self.names[maker] + "".join(ref.partition("@step")[1:])
        self.comments.append(f"{source['artifact']} is no longer in the store, so its stage is missing.")
        return source["artifact"]

    def _files(self, key: str, patterns: list[str], sources: list[Record]) -> list[str]:
        files = [each for each in sources if "file" in each]
        for each in files:
            name = "" if self.public else f"{json.dumps(each['file'], ensure_ascii=False)}, "
            self.comments.append(f"{key}: {name}{each['size']:,} bytes, SHA-256 {each['content']}")
        if self.public and files:
            return self._public_files(key, sources)
        if len(files) == len(sources):
            return self._local_files(patterns, [each["file"] for each in files])
        return [_at_its_commit(pattern, sources) if pattern.startswith(PREFIX) else pattern for pattern in patterns]

    def _public_files(self, key: str, sources: list[Record]) -> list[str]:
        """Return a folder for the files, or one for each if a folder would give them in another order."""
        folder, names = f"data/{self.name}/{key}", [each.get("file", "") for each in sources]
        if all(names) and names == sorted(set(names)):
            return [folder]
        return [f"{folder}/{number}" if "file" in each else _hub_file(each) for number, each in enumerate(sources, 1)]

    def _local_files(self, patterns: list[str], names: list[str]) -> list[str]:
        """Return the patterns, or the files themselves if the patterns would not give just those from here."""
        for folder in (Path.cwd(), *(recipe.parent for recipe in self.store.recipes())):
            paths = [path for pattern in patterns for path in matching_files(folder, pattern)]
            if [path.name for path in paths if path.name in names] != names:
                continue
            if len(paths) == len(names) and folder == Path.cwd():
                break
            return [
                str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
                for path in paths
                if path.name in names
            ]
        return patterns


def _at_its_commit(pattern: str, sources: list[Record]) -> str:
    name = DatasetName.parse(pattern)
    return name.at(next(each["commit"] for each in sources if each.get("hub", "").startswith(f"{name.repo}/")))


def _hub_file(source: Record) -> str:
    owner, repo, path = source["hub"].split("/", 2)
    return DatasetName(f"{owner}/{repo}", None, path).at(source["commit"])


def _essential_settings(record: Record) -> Record:
    """Return a run's settings, without the empty ones and the resources that mean the same when they are left out."""
    settings = record["settings"]
    if record["kind"] == "classify":  # an earlier release recorded the keys of every method
        methods = settings["search"].get("method", [settings["method"]])
        settings = {key: value for key, value in settings.items() if {*methods} & {*methods_taking(key)}}
    model = KINDS[record["kind"]].settings
    with suppress(ValidationError):
        stated = model.model_validate(settings)
        short = dict(_filled(settings | {"resources": stated.resources.model_dump(mode="json", exclude_defaults=True)}))
        whole, implied = stated.model_dump(mode="json"), model.model_validate(short).model_dump(mode="json")
        return short | {key: value for key, value in whole.items() if value != implied[key]}
    return settings


def _filled(values: Record) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if (value := dict(_filled(value)) if isinstance(value, dict) else value) not in (None, [], {}):
            yield key, value
