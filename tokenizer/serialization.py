"""Loads and saves the tokenizer of a `transformers` folder.

Our own tokenizers are saved without `transformers`, which takes seconds to import.
"""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from ..core.errors import UserError
from ..core.files import read_json, write_json
from ..core.privacy import without_paths

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

TOKENIZER_FILE, TOKENIZER_CONFIG_FILE = "tokenizer.json", "tokenizer_config.json"
GENERIC_CLASS = "PreTrainedTokenizerFast"  # transformers 5 reads this name too, but writes TokenizersBackend
CONVENTIONS_KEY = "tweet_conventions"  # in tokenizer_config.json, it records which cleaning was added
SPECIAL_TOKENS = {
    "pad_token": "[PAD]",
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "mask_token": "[MASK]",
}
CONFIG = {
    "backend": "tokenizers",
    "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
    "model_max_length": int(1e30),  # this is how transformers says that there is no limit
    # BertTokenizer would rebuild its own normalizer on loading, and give other ids.
    "tokenizer_class": "TokenizersBackend",
    **SPECIAL_TOKENS,
}


def load_tokenizer(folder: str | Path) -> "PreTrainedTokenizerFast":
    """Load the fast tokenizer of any model's folder, without running its code or using the network."""
    from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerFast

    try:
        # transformers would warn that it does not know our own types of model, which the tokenizer does not depend on.
        kind = PreTrainedConfig.get_config_dict(folder, local_files_only=True)[0].get("model_type", "")
        config = PreTrainedConfig() if kind.startswith("tuitbert") else None
        tokenizer = AutoTokenizer.from_pretrained(folder, config=config, local_files_only=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UserError(f"{folder} holds no tokenizer that transformers can load: {error}") from error
    # Given only a config.json, transformers makes up a tokenizer of nothing but special tokens.
    if not isinstance(tokenizer, PreTrainedTokenizerFast) or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"{folder} holds no fast tokenizer. Save one beside the model with save_pretrained.")
    return tokenizer


def with_backend(tokenizer: "PreTrainedTokenizerFast", backend: Tokenizer) -> "PreTrainedTokenizerFast":
    """Return a tokenizer like this one around another backend, in the generic class that does not rebuild it."""
    from transformers import PreTrainedTokenizerFast

    kept = {role: token for role, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}
    kept |= {key: value for key, value in tokenizer.init_kwargs.items() if key == CONVENTIONS_KEY}
    return PreTrainedTokenizerFast(tokenizer_object=backend, model_input_names=tokenizer.model_input_names, **kept)


def continuation_mask(tokenizer: "PreTrainedTokenizerFast") -> list[bool]:
    """Return, for each id, whether its piece continues the word before it, as `##ción` does."""
    pieces = [piece or "" for piece in tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))]
    if prefix := getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None):
        return [piece.startswith(prefix) for piece in pieces]
    # SentencePiece and byte-level vocabularies mark the start of a word instead.
    return [not piece.startswith(("▁", "Ġ")) for piece in pieces]


def save_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    """Write the files that `save_pretrained` would write for one of our WordPiece tokenizers."""
    tokenizer.save(str(folder / TOKENIZER_FILE))
    _write_config(CONFIG, folder)


def save_pretrained_tokenizer(tokenizer: "PreTrainedTokenizerFast", folder: Path) -> None:
    """Save a model's tokenizer so that transformers 4 and 5 load it alike."""
    tokenizer.save_pretrained(folder)
    config = without_paths(read_json(folder / TOKENIZER_CONFIG_FILE)) | {
        "model_input_names": tokenizer.model_input_names
    }
    if config["tokenizer_class"] == CONFIG["tokenizer_class"]:
        config["tokenizer_class"] = GENERIC_CLASS
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    _write_config(config, folder)


def copy_if_ours(source: Path, folder: Path) -> bool:
    """Copy the result of a tokenizer stage as `save_for_pretraining` would save it. Return False for any other."""
    if is_ours := (source / TOKENIZER_CONFIG_FILE).exists() and read_json(source / TOKENIZER_CONFIG_FILE) == CONFIG:
        shutil.copyfile(source / TOKENIZER_FILE, folder / TOKENIZER_FILE)
        _write_config(CONFIG | {"is_local": True, "local_files_only": True}, folder)
    return is_ours


def save_for_pretraining(tokenizer: "PreTrainedTokenizerFast", folder: Path) -> None:
    """Save any model's tokenizer so that `tokenizer.json` alone gives its ids."""
    if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id):
        raise UserError("tokenizer: that one lacks a CLS, SEP or MASK token. Use a BERT's.")
    tokenizer.save_pretrained(folder)
    _write_config(without_paths(read_json(folder / TOKENIZER_CONFIG_FILE)), folder)


def _write_config(config: dict[str, Any], folder: Path) -> None:
    write_json(folder / TOKENIZER_CONFIG_FILE, dict(sorted(config.items())))
