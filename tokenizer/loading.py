"""Opening the tokenizer of a transformers folder, ours or anyone's."""

from pathlib import Path

from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerFast

from ..core.errors import UserError


def load_tokenizer(folder: str | Path) -> PreTrainedTokenizerFast:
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


def continues_word(tokenizer: PreTrainedTokenizerFast) -> list[bool]:
    """For each id, whether its piece continues the word before it."""
    pieces = [piece or "" for piece in tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))]
    if prefix := getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None):
        return [piece.startswith(prefix) for piece in pieces]
    # SentencePiece and byte-level vocabularies mark the start of a word instead.
    return [not piece.startswith(("▁", "Ġ")) for piece in pieces]
