"""What an artifact was made from."""

from collections.abc import Iterable
from typing import Any

from .store import Artifact, Checkpoint, NotFound, Store


def ancestors(
    store: Store, inputs: dict[str, list[dict[str, Any]]], ignored: Iterable[str] = ("exclude",)
) -> list[Artifact | Checkpoint]:
    """The artifacts behind these inputs, nearest first, as far as the store still holds them."""
    found: dict[str, Artifact | Checkpoint] = {}
    waiting = [inputs]
    while waiting:
        for key, sources in waiting.pop(0).items():
            for source in (source for source in sources if "artifact" in source and key not in ignored):
                try:
                    each = store.resolve(source["artifact"])
                except NotFound:
                    continue
                if each.ref not in found and each.record["fingerprint"] == source["fingerprint"]:
                    found[each.ref] = each
                    waiting.append(each.record["inputs"])
    return list(found.values())
