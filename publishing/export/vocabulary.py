"""Cutting a tokenizer to the pieces that a corpus uses. Its personal values aside, it is then split as before."""

import json
from collections.abc import Iterable
from typing import Any

from tokenizers import Tokenizer

from ...core.privacy import SHORTEST_NAME, anonymous
from ...tokenizer.encoding import TextEncoder

Description = dict[str, Any]  # as in tokenizer.json


def pieces_to_keep(encoder: TextEncoder, batches: Iterable[list[str]], special: Iterable[int]) -> list[int]:
    """With their characters, so that a word which the corpus lacks is spelt out rather than unknown.

    A long piece that only personal values use is left out, or its presence would tell of them."""
    backend = encoder.backend
    used = {*special, *backend.get_added_tokens_decoder()}
    harmless = set(used)
    for texts in batches:
        used.update(*encoder.pieces(texts))
        harmless.update(*encoder.pieces(list(map(anonymous, texts))))
    model, ids = json.loads(backend.to_str())["model"], backend.get_vocab()
    kept = {piece for piece, number in ids.items() if number in used}
    characters, prefix = set("".join(kept)), model.get("continuing_subword_prefix") or ""
    kept = {piece for piece in kept if ids[piece] in harmless or len(piece.lstrip("#▁Ġ")) < SHORTEST_NAME}
    kept |= characters | {prefix + each for each in characters}
    if model["type"] == "BPE":
        # It drops an unknown byte in silence, and reaches a piece only through the parts that were merged into it.
        kept |= {piece for piece in ids if len(piece) == 1 or piece.startswith("<0x")}
        for first, second in sorted(model["merges"], key=lambda parts: -len(_merged(parts, model))):
            if _merged([first, second], model) in kept:
                kept |= {first, second}
    return sorted(ids[piece] for piece in kept & ids.keys())


def cut(backend: Tokenizer, kept: list[int]) -> Tokenizer:
    """`kept` ascends, and each piece's new id is its place there."""
    description, renumbered = json.loads(backend.to_str()), {old: new for new, old in enumerate(kept)}
    model = description["model"]
    if model["type"] == "Unigram":
        model["vocab"] = [piece for number, piece in enumerate(model["vocab"]) if number in renumbered]
        model["unk_id"] = renumbered.get(model["unk_id"])
    else:
        model["vocab"] = {piece: renumbered[old] for piece, old in model["vocab"].items() if old in renumbered}
    if "merges" in model:
        pieces = model["vocab"].keys()
        model["merges"] = [parts for parts in model["merges"] if {*parts, _merged(parts, model)} <= pieces]
    for token in description["added_tokens"]:
        token["id"] = renumbered[token["id"]]
    _renumber_marks(description["post_processor"] or {}, renumbered)
    return Tokenizer.from_str(json.dumps(description))


def _merged(parts: list[str], model: Description) -> str:
    return parts[0] + parts[1].removeprefix(model.get("continuing_subword_prefix") or "")


def _renumber_marks(processor: Description, renumbered: dict[int, int]) -> None:
    """Those that open and close a text, in each of the forms that a post-processor holds them."""
    for token in processor.get("special_tokens", {}).values():
        token["ids"] = [renumbered[each] for each in token["ids"]]
    for role in processor.keys() & {"cls", "sep"}:
        processor[role][1] = renumbered[processor[role][1]]
    for each in processor.get("processors", []):
        _renumber_marks(each, renumbered)
