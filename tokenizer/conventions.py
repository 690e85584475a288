"""Tweet cleaning inside a public tokenizer: what its model expects from its callers, or else our own."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer, normalizers
from transformers import PreTrainedTokenizerFast

from ..core.files import read_json
from ..core.progress import say
from . import robertuito
from .normalizer import build_normalizer, replace
from .serialization import CONVENTIONS_KEY, load_tokenizer, with_backend


class Conventions(NamedTuple):
    steps: Callable[[], robertuito.Steps]
    placeholders: tuple[str, ...]  # the words that the steps put in place of others
    origin: str  # a pattern for the names of the models that were trained with them


def _cardiffnlp_steps() -> robertuito.Steps:
    return [(r"@[A-Za-z0-9_]{1,15}", "@user"), (r"(?i)https?://\S+", "http")]


CONVENTIONS = {
    "robertuito": Conventions(robertuito.normalizer_steps, ("@usuario", "url", "hashtag", "emoji"), "robertuito"),
    "cardiffnlp": Conventions(_cardiffnlp_steps, ("@user", "http"), r"cardiffnlp.*twitter|twitter-(xlm-)?roberta"),
}


def load_with_conventions(folder: Path, name: str = "auto") -> PreTrainedTokenizerFast:
    """Load a tokenizer and add the named conventions. Under `auto`, a model that we trained keeps what it has."""
    tokenizer = load_tokenizer(folder)
    applied = tokenizer.init_kwargs.get(CONVENTIONS_KEY)
    if applied in CONVENTIONS or (applied and name in ("auto", "none")):
        return tokenizer
    if name == "auto":
        if (name := _detect_conventions(folder, tokenizer)) == "none":
            return tokenizer
        name = "none" if _is_artifact(folder) else name
    if name == "none":
        tokenizer.init_kwargs[CONVENTIONS_KEY] = name
        return tokenizer
    say(f"Adding the {name} conventions to the tokenizer")
    return _with_conventions(tokenizer, name)


def load_with_cleaning(folder: Path) -> PreTrainedTokenizerFast:
    """Load a tokenizer that cleans tweets: as it does already, by its model's conventions, or else as ours do."""
    tokenizer = load_tokenizer(folder)
    if _masks_mentions(tokenizer):
        return tokenizer
    if (name := _detect_conventions(folder, tokenizer)) in CONVENTIONS:
        return _with_conventions(tokenizer, name)
    # Ours put spaces around a placeholder, and a byte-level vocabulary would spend a piece on each.
    steps = [build_normalizer(lowercase=False), replace(" {2,}", " "), normalizers.Strip()]
    return _with_normalizers(tokenizer, steps, ())


def _with_conventions(tokenizer: PreTrainedTokenizerFast, name: str) -> PreTrainedTokenizerFast:
    steps, placeholders, _ = CONVENTIONS[name]
    tokenizer.init_kwargs[CONVENTIONS_KEY] = name
    return _with_normalizers(tokenizer, [replace(*step) for step in steps()], placeholders)


def _with_normalizers(
    tokenizer: PreTrainedTokenizerFast, steps: list[normalizers.Normalizer], placeholders: tuple[str, ...]
) -> PreTrainedTokenizerFast:
    """Return the tokenizer with these steps in front of its own."""
    description = json.loads(tokenizer.backend_tokenizer.to_str())
    # Placeholders now appear during normalisation, so they must be looked for after it.
    for token in description["added_tokens"]:
        if token["content"] in placeholders:
            token |= {"normalized": True, "special": False}
    ours, theirs = json.loads(normalizers.Sequence(steps).__getstate__())["normalizers"], description["normalizer"]
    description["normalizer"] = {"type": "Sequence", "normalizers": [*ours, *filter(None, [theirs])]}
    return with_backend(tokenizer, Tokenizer.from_str(json.dumps(description)))


def _masks_mentions(tokenizer: PreTrainedTokenizerFast) -> bool:
    normalizer = tokenizer.backend_tokenizer.normalizer
    return bool(normalizer) and "@ana" not in normalizer.normalize_str("@ana").lower()


def copy_conventions(source: Path, copy: Path) -> None:
    """Record a model's conventions in the tokenizer of its copy, whose path no longer shows where it came from."""
    if any(source.glob("token*.json")) and _detect_conventions(source, load_tokenizer(source)) != "none":
        for path in [*copy.glob("token*.json"), *copy.glob("special_tokens_map.json")]:
            path.unlink()  # it may be a hard link to the source's file
        load_with_conventions(source).save_pretrained(copy)


def _detect_conventions(folder: Path, tokenizer: PreTrainedTokenizerFast) -> str:
    """Return the name of the conventions that the model was trained with, as far as its files show."""
    if _masks_mentions(tokenizer):
        return "none"
    if set(CONVENTIONS["robertuito"].placeholders) <= tokenizer.get_vocab().keys():
        return "robertuito"
    # cardiffnlp's models keep the vocabulary that they started from, so only their recorded origin identifies them.
    files = [path for path in (folder / "config.json", folder / "tokenizer_config.json") if path.exists()]
    origins = [str(read_json(path).get(key)) for path in files for key in ("_name_or_path", "name_or_path")]
    if folder.parent.name == "snapshots":  # the hub's cache has the repository's name two folders up
        origins.append(folder.parent.parent.name)
    names = "\n".join(origins).lower()
    return next((name for name, conventions in CONVENTIONS.items() if re.search(conventions.origin, names)), "none")


def _is_artifact(folder: Path) -> bool:
    """Return whether the folder is an artifact, or a checkpoint or an ensemble member inside one."""
    records = (each / name for each in (folder, *folder.parents[:2]) for name in ("manifest.json", "run.json"))
    return any(path.is_file() and b'"fingerprint"' in path.read_bytes() for path in records)
