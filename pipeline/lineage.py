"""What an artifact was made from."""

from typing import Any

from ..core.errors import Failure
from .store import Artifact, Checkpoint, Store

Inputs = dict[str, list[dict[str, Any]]]


def ancestors(store: Store, inputs: Inputs) -> list[Artifact | Checkpoint]:
    """The artifacts behind these inputs, nearest first, as far as the store still holds them."""
    found: dict[str, Artifact | Checkpoint] = {}
    waiting = [inputs]
    while waiting:
        for key, sources in waiting.pop(0).items():
            for source in (source for source in sources if "artifact" in source and key != "exclude"):
                try:
                    each = store.resolve(source["artifact"])
                    same = each.record["fingerprint"] == source["fingerprint"]
                except Failure:  # gone, or damaged: `verify` is the place to say so
                    continue
                if same and each.ref not in found:
                    found[each.ref] = each
                    waiting.append(each.record["inputs"])
    return list(found.values())


def unscreened_corpora(store: Store, inputs: Inputs) -> list[Artifact | Checkpoint]:
    """The corpora behind these inputs that may hold the dev and test texts of the input `data`."""
    data = {source["content"] for source in inputs.get("data", [])}
    return [
        each
        for each in ancestors(store, inputs)
        if each.record["kind"] == "corpus"
        and data.isdisjoint(source["content"] for source in each.record["inputs"].get("exclude", []))
    ]
