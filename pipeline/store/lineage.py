"""Lineage: the runs that an artifact was made from."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...core.errors import Failure
from ...pretrain.checkpoint_index import CHECKPOINTS
from .store import Artifact, Checkpoint, Store, Work

Inputs = dict[str, list[dict[str, Any]]]
Run = Artifact | Work


def producers(store: Store, inputs: Inputs) -> Iterator[tuple[str, Run]]:
    """Yield each input's REF with the run that produced it, unless that is gone or its record is damaged."""
    for used in (each for group in inputs.values() for each in group if "artifact" in each):
        ref = used["artifact"].partition("@step")[0]
        name = ref.partition("@")[0]
        for run in [*store.versions(name), *store.unfinished(name)]:
            with suppress(Failure):
                # A checkpoint read before its run had finished carries no version, only the run's fingerprint.
                if ref in (run.ref, name) and run.record["fingerprint"] == used["fingerprint"]:
                    yield used["artifact"], run


def ancestors(store: Store, inputs: Inputs) -> list[Run | Checkpoint]:
    """Return all that these inputs were made from, nearest first. A checkpoint stands for its run while it is kept."""
    found: dict[str, Run | Checkpoint] = {}
    waiting = [inputs]
    while waiting:
        for ref, run in producers(store, {key: used for key, used in waiting.pop(0).items() if key != "exclude"}):
            if ref not in found:
                found[ref] = _checkpoint_of(run, ref) or run
                waiting.append(run.record["inputs"])
    return list(found.values())


def nearest_ancestor(store: Store, used: list[dict[str, Any]], kinds: tuple[str, ...]) -> Artifact | None:
    """Return the nearest ancestor of the first of these kinds that has any."""
    found = [each for each in ancestors(store, {"": used}) if isinstance(each, Artifact)]
    return next((each for kind in kinds for each in found if each.record["kind"] == kind), None)


def unscreened_corpora(store: Store, inputs: Inputs) -> list[Run | Checkpoint]:
    """Return the corpora in the lineage of these inputs that did not exclude the dataset in `data`."""
    data = {source["content"] for source in inputs.get("data", [])}
    return [
        each
        for each in ancestors(store, inputs)
        if each.record["kind"] == "corpus"
        and data.isdisjoint(source["content"] for source in each.record["inputs"].get("exclude", []))
    ]


def _checkpoint_of(run: Run, ref: str) -> Checkpoint | None:
    folder = run.folder / CHECKPOINTS / ref.rpartition("@")[2]
    return Checkpoint(run, folder) if folder.is_dir() else None
