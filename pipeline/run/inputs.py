"""A stage's inputs, resolved to paths and identified by their content."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.errors import UserError, did_you_mean
from ...core.files import json_digest
from ...inference.formats import GRAPH, is_export, variant_folders
from ..hub import PREFIX, DatasetName, data_snapshot, model_snapshot
from ..store.integrity import sha256_of
from ..store.store import REF, Artifact, Checkpoint, NotFound, Store, manifest_in

Record = dict[str, Any]


@dataclass(frozen=True)
class Source:
    """One resolved input: an artifact, a checkpoint, a file, a model folder, a module or something from the hub."""

    label: str
    path: Path
    record: dict[str, Any]  # for the manifest; its `content` is what the fingerprint covers
    stored: Artifact | Checkpoint | None = None
    pin: str | None = None  # for a hub data set, its label with the commit
    code: str = ""  # for a plug-in's module, its text

    @property
    def kind(self) -> str | None:
        return self.stored.record["kind"] if self.stored else None


def stored_source(found: Artifact | Checkpoint) -> Source:
    record = {"artifact": found.ref, "fingerprint": found.record["fingerprint"], "content": found.content}
    return Source(found.ref, found.folder, record, found)


def file_source(store: Store, path: Path) -> Source:
    return Source(path.name, path, {"file": path.name, "size": path.stat().st_size, "content": sha256_of(store, path)})


def hub_sources(text: str, split: str, fetch: bool) -> list[Source]:
    """Resolve the files of a hub data set. A commit and a name fix their content, so planning needs no download."""
    name = DatasetName.parse(text)
    folder, files = data_snapshot(name, split, fetch)
    commit = folder.name
    return [
        Source(
            text,
            folder / file,
            {"hub": f"{name.repo}/{file}", "commit": commit, "content": json_digest([commit, file])},
            pin=name.at(commit),
        )
        for file in files
    ]


def model_source(store: Store, text: str, base: Path, weights: bool = True) -> Source:
    """Resolve a MODEL: a REF, one variant's model in a track, a folder (relative to `base`) or a hub name."""
    if text.startswith(PREFIX):
        folder = model_snapshot(text, weights)
        record = {"hub": text.removeprefix(PREFIX), "commit": folder.name, "content": folder.name}
        return Source(f"{text} at commit {folder.name[:8]}", folder, record)
    folder = base / Path(text).expanduser()
    try:
        return stored_source(store.resolve(text))
    except NotFound:
        if not folder.exists():
            folder = _variant_folder(store, text) or folder
        if folder.is_file():
            raise NotFound(
                f"{text} is a file, not a model. Name the model first; `lead` summarizes without training."
            ) from None
        if not folder.is_dir():
            if REF.fullmatch(text):
                raise
            raise NotFound(f"There is no folder {folder}. A model on the hub is written hub:{text}.") from None
    paths = sorted(folder.iterdir())
    if is_export(folder):
        paths.append(folder / GRAPH)
    files = {path.name: sha256_of(store, path) for path in paths if path.is_file()}
    if not {"config.json", "tokenizer.json"} & files.keys():
        raise UserError(f"{folder} is not a transformers folder: it has no config.json.")
    record: dict[str, Any] = {"folder": folder.name, "content": json_digest(files)}
    if artifact := manifest_in(folder):  # this keeps its lineage, and so its training rows, known
        path = os.path.relpath(folder.resolve(), store.root.resolve())
        record["origin"] = {"fingerprint": artifact.record["fingerprint"], "path": path}
    return Source(text, folder, record)


def _variant_folder(store: Store, text: str) -> Path | None:
    """Return the folder that `REF/VARIANT` names, or None if that REF is no track."""
    ref, _, variant = text.rpartition("/")
    try:
        folders = variant_folders(store.resolve(ref).folder)
    except NotFound:
        return None
    if folders and variant not in folders:
        raise UserError(f"{ref} has no model for '{variant}'. {did_you_mean(variant, folders)}")
    return folders.get(variant)


def recorded_instead(found: list[Source], missing: UserError, earlier: Record | None, key: str) -> list[Source]:
    """Return a key's files as a manifest records them, if they include all that were found. Else raise `missing`."""
    recorded = earlier["inputs"].get(key, []) if earlier else []
    if not recorded or not {each.record["content"] for each in found} <= {each["content"] for each in recorded}:
        raise missing
    return [Source(key, Path(), each) for each in recorded]
