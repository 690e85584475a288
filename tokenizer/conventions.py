"""The cleaning that other tweet encoders expect of their callers, as steps inside their tokenizers."""

import json
import re
from pathlib import Path

from tokenizers import Regex, Tokenizer, normalizers
from transformers import PreTrainedTokenizerFast

from ..core.files import read_json
from ..core.progress import say
from . import robertuito
from .loading import load_tokenizer

Steps = list[tuple[str, str]]


def _cardiffnlp() -> Steps:
    return [(r"@[A-Za-z0-9_]{1,15}", "@user"), (r"(?i)https?://\S+", "http")]


# For each: its steps, and the words that those leave in place of others.
CONVENTIONS = {
    "robertuito": (robertuito.steps, ("@usuario", "url", "hashtag", "emoji")),
    "cardiffnlp": (_cardiffnlp, ("@user", "http")),
}
_ORIGINS = {"robertuito": "robertuito", "cardiffnlp": r"cardiffnlp.*twitter|twitter-(xlm-)?roberta"}
_APPLIED = "tweet_conventions"


def with_conventions(folder: Path, name: str = "auto") -> PreTrainedTokenizerFast:
    """The folder's tokenizer. A model that we trained has settled the matter, whatever it was made from."""
    tokenizer = load_tokenizer(folder)
    applied = tokenizer.init_kwargs.get(_APPLIED)
    if applied in CONVENTIONS or (applied and name in ("auto", "none")):
        return tokenizer
    if name == "auto":
        if (name := _expected(folder, tokenizer)) == "none":
            return tokenizer
        name = "none" if _is_stored(folder) else name
    if name == "none":
        tokenizer.init_kwargs[_APPLIED] = name
        return tokenizer
    say(f"Adding the {name} conventions to the tokenizer")
    steps, placeholders = CONVENTIONS[name]
    description = json.loads(tokenizer.backend_tokenizer.to_str())
    # Placeholders now appear during normalisation, so they must be looked for after it.
    for token in description["added_tokens"]:
        if token["content"] in placeholders:
            token |= {"normalized": True, "special": False}
    cleaning = normalizers.Sequence([normalizers.Replace(Regex(pattern), text) for pattern, text in steps()])
    ours, theirs = json.loads(cleaning.__getstate__())["normalizers"], description["normalizer"]
    description["normalizer"] = {"type": "Sequence", "normalizers": [*ours, *filter(None, [theirs])]}
    roles = {role: token for role, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
    # The generic class, because a model's own would rebuild its normaliser on loading.
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(description)),
        model_input_names=tokenizer.model_input_names,
        **roles | {_APPLIED: name},
    )


def carry_conventions(source: Path, copy: Path) -> None:
    """A copy does not show where it came from, so its tokenizer must hold the choice. It may be made of links."""
    if any(source.glob("token*.json")) and _expected(source, load_tokenizer(source)) != "none":
        for path in [*copy.glob("token*.json"), *copy.glob("special_tokens_map.json")]:
            path.unlink()
        with_conventions(source).save_pretrained(copy)


def _expected(folder: Path, tokenizer: PreTrainedTokenizerFast) -> str:
    """The conventions that the model's files show it to have been trained with."""
    backend = tokenizer.backend_tokenizer
    masks_mentions = backend.normalizer and "@ana" not in backend.normalizer.normalize_str("@ana").lower()
    if masks_mentions:
        return "none"
    if set(CONVENTIONS["robertuito"][1]) <= tokenizer.get_vocab().keys():
        return "robertuito"
    # cardiffnlp's models keep the vocabulary that they started from, so only their recorded origin tells them.
    files = [path for path in (folder / "config.json", folder / "tokenizer_config.json") if path.exists()]
    origins = [str(read_json(path).get(key)) for path in files for key in ("_name_or_path", "name_or_path")]
    if folder.parent.name == "snapshots":  # the hub's cache has the repository's name two folders up
        origins.append(folder.parent.parent.name)
    return next((name for name, pattern in _ORIGINS.items() if re.search(pattern, "\n".join(origins).lower())), "none")


def _is_stored(folder: Path) -> bool:
    """Whether it is an artifact, or within one as a checkpoint or a member."""
    records = (each / name for each in (folder, *folder.parents[:2]) for name in ("manifest.json", "run.json"))
    return any(path.is_file() and b'"fingerprint"' in path.read_bytes() for path in records)
