"""Embedding transfer to another vocabulary: each new piece gets the mean of the old pieces that spell it."""

import torch
from emoji import EMOJI_DATA, config
from tokenizers import decoders
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from ..tokenizer.encoding import TextEncoder
from ..tokenizer.serialization import continuation_mask
from ..tokenizer.trimming import BYTE_TOKENS


def source_pieces(new: PreTrainedTokenizerFast, old: PreTrainedTokenizerFast) -> tuple[list[list[int]], list[int]]:
    """Return the old ids that spell each new piece, or none if they cannot, and the new ids that have no exact twin."""
    known = old.get_vocab()
    if known == new.get_vocab():
        return [[index] for index in range(len(new))], []
    (texts, continuing), (old_texts, old_continuing) = _piece_texts(new), _piece_texts(old)
    inside = {text: index for index, text in enumerate(old_texts) if old_continuing[index]}
    word_initial = {text: index for index, text in enumerate(old_texts) if not old_continuing[index]}
    # A byte-level vocabulary knows the start of a word by the space before it.
    encoder, sources, lacking = TextEncoder(old), [], set()
    spellings = encoder.pieces([f" {text}" for text in texts])
    config.load_language("es")
    for index, (text, continues, spelling) in enumerate(zip(texts, continuing, spellings, strict=True)):
        twin = known.get(piece := new.backend_tokenizer.id_to_token(index) or "")
        if twin is None or (old_texts[twin], old_continuing[twin]) != (text, continues):
            twin = (inside if continues else word_initial).get(text)
        if twin is not None:
            sources.append([twin])
            continue
        lacking.add(index)
        if piece in BYTE_TOKENS:
            spelling = []
        elif old.unk_token_id in spelling and "es" in EMOJI_DATA.get(text, {}):  # its name is the next best thing
            [spelling] = encoder.pieces([EMOJI_DATA[text]["es"].strip(":").replace("_", " ")])
        elif continues:
            spelling = _as_continuation(text, inside) or spelling
        sources.append([each for each in spelling if each != old.unk_token_id and old_texts[each]])
    for role in ("pad", "unk", "cls", "sep", "mask"):
        ours, theirs = getattr(new, f"{role}_token_id"), getattr(old, f"{role}_token_id")
        if ours is not None and theirs is not None:
            sources[ours] = [theirs]
            lacking.discard(ours)
    return sources, sorted(lacking)


def _piece_texts(tokenizer: PreTrainedTokenizerFast) -> tuple[list[str], list[bool]]:
    """Return the text of each piece without its subword marker, and whether each continues a word."""
    pieces = [piece or "" for piece in tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))]
    continuing = continuation_mask(tokenizer)
    if isinstance(decoder := tokenizer.backend_tokenizer.decoder, decoders.ByteLevel):
        return [decoder.decode([piece]).strip() for piece in pieces], continuing
    marks = ("##" if continues else "▁" for continues in continuing)
    return [piece.removeprefix(mark) for piece, mark in zip(pieces, marks, strict=True)], continuing


def _as_continuation(text: str, inside: dict[str, int]) -> list[int]:
    """Spell the inside of a word by greedy longest match. The tokenizer would treat it as the start of a word."""
    ids = []
    while text:
        length = next((length for length in range(len(text), 0, -1) if text[:length] in inside), None)
        if length is None:
            return []
        ids.append(inside[text[:length]])
        text = text[length:]
    return ids


def transfer_embeddings(rows: Tensor, sources: list[list[int]]) -> Tensor:
    """Return the mean of each new piece's source rows, or the mean of all the rows if it has none."""
    unknown = rows.mean(dim=0)
    return torch.stack([rows[ids].mean(dim=0) if ids else unknown for ids in sources])
