"""Vocabulary trimming: keep the tokens that a corpus uses, so that it is tokenized as before but for personal data."""

import json
from collections.abc import Iterable
from typing import Any

from tokenizers import Tokenizer

from ...core.privacy import MIN_NAME_LENGTH, anonymize
from ...tokenizer.encoding import TextEncoder

TokenizerJson = dict[str, Any]  # as in tokenizer.json


def tokens_to_keep(encoder: TextEncoder, batches: Iterable[list[str]], special: Iterable[int]) -> list[int]:
    """Return the ids of the tokens that the texts use, and of their characters, so that other words can be spelt out.

    A long token that only personal values use is dropped, because its presence would reveal them.
    """
    backend = encoder.backend
    used = {*special, *backend.get_added_tokens_decoder()}
    ordinary = set(used)
    for texts in batches:
        used.update(*encoder.pieces(texts))
        ordinary.update(*encoder.pieces(list(map(anonymize, texts))))
    model, ids = json.loads(backend.to_str())["model"], backend.get_vocab()
    kept = {token for token, number in ids.items() if number in used}
    characters, prefix = set("".join(kept)), model.get("continuing_subword_prefix") or ""
    kept = {token for token in kept if ids[token] in ordinary or len(token.lstrip("#▁Ġ")) < MIN_NAME_LENGTH}
    kept |= characters | {prefix + each for each in characters}
    if model["type"] == "BPE":
        # BPE silently drops an unknown byte, and reaches a token only through the parts that are merged into it.
        kept |= {token for token in ids if len(token) == 1 or token.startswith("<0x")}
        for first, second in sorted(model["merges"], key=lambda parts: -len(_merged(parts, model))):
            if _merged([first, second], model) in kept:
                kept |= {first, second}
    return sorted(ids[token] for token in kept & ids.keys())


def trim_tokenizer(backend: Tokenizer, kept: list[int]) -> Tokenizer:
    """Return a tokenizer with only the ids in `kept`, which is sorted. A token's new id is its index there."""
    description, renumbered = json.loads(backend.to_str()), {old: new for new, old in enumerate(kept)}
    model = description["model"]
    if model["type"] == "Unigram":
        model["vocab"] = [token for number, token in enumerate(model["vocab"]) if number in renumbered]
        model["unk_id"] = renumbered.get(model["unk_id"])
    else:
        model["vocab"] = {token: renumbered[old] for token, old in model["vocab"].items() if old in renumbered}
    if "merges" in model:
        tokens = model["vocab"].keys()
        model["merges"] = [parts for parts in model["merges"] if {*parts, _merged(parts, model)} <= tokens]
    for token in description["added_tokens"]:
        token["id"] = renumbered[token["id"]]
    _renumber_special_tokens(description["post_processor"] or {}, renumbered)
    return Tokenizer.from_str(json.dumps(description))


def _merged(parts: list[str], model: TokenizerJson) -> str:
    return parts[0] + parts[1].removeprefix(model.get("continuing_subword_prefix") or "")


def _renumber_special_tokens(processor: TokenizerJson, renumbered: dict[int, int]) -> None:
    """Renumber the special tokens around a text, in each form in which a post-processor may store them."""
    for token in processor.get("special_tokens", {}).values():
        token["ids"] = [renumbered[each] for each in token["ids"]]
    for role in processor.keys() & {"cls", "sep"}:
        processor[role][1] = renumbered[processor[role][1]]
    for each in processor.get("processors", []):
        _renumber_special_tokens(each, renumbered)
