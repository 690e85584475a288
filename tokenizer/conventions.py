"""The cleaning that other tweet encoders expect of their callers, as steps inside their tokenizers."""

import json
from pathlib import Path

from tokenizers import Regex, Tokenizer, normalizers
from transformers import PreTrainedTokenizerFast

from ..core.progress import say
from . import robertuito
from .loading import load_tokenizer
from .naming import conventions_of

Steps = list[tuple[str, str]]


def _cardiffnlp() -> Steps:
    return [(r"@[A-Za-z0-9_]{1,15}", "@user"), (r"(?i)https?://\S+", "http")]


# For each: its steps, and the words that those leave in place of others.
CONVENTIONS = {
    "robertuito": (robertuito.steps, ("@usuario", "url", "hashtag", "emoji")),
    "cardiffnlp": (_cardiffnlp, ("@user", "http")),
}
_APPLIED = "tweet_conventions"


def with_conventions(folder: Path, name: str = "auto") -> PreTrainedTokenizerFast:
    """The folder's tokenizer. One that we saved has settled the matter, whatever its folder is now called."""
    tokenizer = load_tokenizer(folder)
    applied = tokenizer.init_kwargs.get(_APPLIED)
    if name == "none" and not applied:
        tokenizer.init_kwargs[_APPLIED] = name
    if name == "auto":
        name = "none" if applied else conventions_of(folder)
    if name == "none" or applied in CONVENTIONS:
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
    """A copy loses the name that chose its conventions, so its tokenizer must hold them. It may be made of links."""
    if conventions_of(source) != "none":
        for path in [*copy.glob("token*.json"), *copy.glob("special_tokens_map.json")]:
            path.unlink()
        with_conventions(source).save_pretrained(copy)
