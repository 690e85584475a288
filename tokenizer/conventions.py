"""The preprocessing that other tweet encoders expect from their callers, added to their tokenizers' normalizers."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tokenizers import Regex, Tokenizer, normalizers
from transformers import PreTrainedTokenizerFast

from ..core.files import read_json
from ..core.progress import say
from . import robertuito
from .serialization import load_tokenizer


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
_CONFIG_KEY = "tweet_conventions"  # in tokenizer_config.json, it records the choice


def load_with_conventions(folder: Path, name: str = "auto") -> PreTrainedTokenizerFast:
    """Load a tokenizer and add the named conventions. Under `auto`, a model that we trained keeps what it has."""
    tokenizer = load_tokenizer(folder)
    applied = tokenizer.init_kwargs.get(_CONFIG_KEY)
    if applied in CONVENTIONS or (applied and name in ("auto", "none")):
        return tokenizer
    if name == "auto":
        if (name := _detect_conventions(folder, tokenizer)) == "none":
            return tokenizer
        name = "none" if _is_artifact(folder) else name
    if name == "none":
        tokenizer.init_kwargs[_CONFIG_KEY] = name
        return tokenizer
    say(f"Adding the {name} conventions to the tokenizer")
    steps, placeholders, _ = CONVENTIONS[name]
    description = json.loads(tokenizer.backend_tokenizer.to_str())
    # Placeholders now appear during normalisation, so they must be looked for after it.
    for token in description["added_tokens"]:
        if token["content"] in placeholders:
            token |= {"normalized": True, "special": False}
    normalizer = normalizers.Sequence([normalizers.Replace(Regex(pattern), text) for pattern, text in steps()])
    ours, theirs = json.loads(normalizer.__getstate__())["normalizers"], description["normalizer"]
    description["normalizer"] = {"type": "Sequence", "normalizers": [*ours, *filter(None, [theirs])]}
    roles = {role: token for role, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
    # The generic class is used because a model's own would rebuild its normalizer on loading.
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(description)),
        model_input_names=tokenizer.model_input_names,
        **roles | {_CONFIG_KEY: name},
    )


def copy_conventions(source: Path, copy: Path) -> None:
    """Record a model's conventions in the tokenizer of its copy, whose path no longer shows where it came from."""
    if any(source.glob("token*.json")) and _detect_conventions(source, load_tokenizer(source)) != "none":
        for path in [*copy.glob("token*.json"), *copy.glob("special_tokens_map.json")]:
            path.unlink()  # it may be a hard link to the source's file
        load_with_conventions(source).save_pretrained(copy)


def _detect_conventions(folder: Path, tokenizer: PreTrainedTokenizerFast) -> str:
    """Return the name of the conventions that the model was trained with, as far as its files show."""
    backend = tokenizer.backend_tokenizer
    masks_mentions = backend.normalizer and "@ana" not in backend.normalizer.normalize_str("@ana").lower()
    if masks_mentions:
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
