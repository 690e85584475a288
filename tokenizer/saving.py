"""Writing the folder that `transformers` would write for our tokenizer, without the seconds it takes to import."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from ..core.errors import UserError
from ..core.files import read_json, write_json
from ..core.privacy import without_paths
from .vocabulary import SPECIAL

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

BACKEND_FILE, CONFIG_FILE = "tokenizer.json", "tokenizer_config.json"
GENERIC_CLASS = "PreTrainedTokenizerFast"  # transformers 5 reads this name too, but writes TokenizersBackend
CONFIG = {
    "backend": "tokenizers",
    "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
    "model_max_length": int(1e30),  # the library's word for none
    # The generic class, because BertTokenizer rebuilds its own normaliser on loading and gives other ids.
    "tokenizer_class": "TokenizersBackend",
    **SPECIAL,
}


def save_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    tokenizer.save(str(folder / BACKEND_FILE))
    _write_config(CONFIG, folder)


def save_beside_model(tokenizer: "PreTrainedTokenizerFast", folder: Path) -> None:
    """In terms that transformers 4 reads as 5 does."""
    tokenizer.save_pretrained(folder)
    config = without_paths(read_json(folder / CONFIG_FILE)) | {"model_input_names": tokenizer.model_input_names}
    if config["tokenizer_class"] == CONFIG["tokenizer_class"]:
        config["tokenizer_class"] = GENERIC_CLASS
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    _write_config(config, folder)


def copy_for_pretraining(source: Path, folder: Path) -> None:
    """Save the tokenizer of any model's folder so that `tokenizer.json` alone gives its ids."""
    if (source / CONFIG_FILE).exists() and read_json(source / CONFIG_FILE) == CONFIG:
        shutil.copyfile(source / BACKEND_FILE, folder / BACKEND_FILE)
        _write_config(CONFIG | {"is_local": True, "local_files_only": True}, folder)
        return
    from .loading import load_tokenizer

    tokenizer = load_tokenizer(source)
    if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id):
        raise UserError(f"The tokenizer in {source} lacks a CLS, SEP or MASK token. Use a BERT's.")
    tokenizer.save_pretrained(folder)
    _write_config(without_paths(read_json(folder / CONFIG_FILE)), folder)


def _write_config(config: dict[str, Any], folder: Path) -> None:
    write_json(folder / CONFIG_FILE, dict(sorted(config.items())))
