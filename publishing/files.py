"""Preparing the files to upload. They are listed by name, so predictions, logs and manifests are never published."""

from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

from tokenizers import Tokenizer

from ..core.errors import UserError
from ..core.files import read_json, write_json
from ..core.privacy import without_paths
from ..inference.formats import (
    CONFIG,
    DOMAIN,
    GRAPH,
    ORIGINAL_WEIGHTS,
    SUMMARIZER,
    Role,
    config_of,
    format_of,
    is_export,
    role_of,
)
from ..tasks import task_from_config
from ..tokenizer.serialization import TOKENIZER_CONFIG_FILE, TOKENIZER_FILE, save_pretrained_tokenizer

WEIGHT_FILES = ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json")
TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "*.model"),
)
GENERATION = "generation_config.json"


def is_model_file(name: str) -> bool:
    patterns = (*WEIGHT_FILES, *TOKENIZER_FILES, DOMAIN, ORIGINAL_WEIGHTS, GENERATION)
    return name == GRAPH or ("/" not in name and any(fnmatch(name, pattern) for pattern in patterns))


def publishable_role(folder: Path, label: str) -> Role:
    """Return the model's role, or raise with the reason why it cannot be published."""
    role = role_of(folder)
    if role is None:
        raise UserError(f"{label} is not a model. Name a classifier, a summarizer or a pretrained encoder.")
    if reason := format_of(folder).why_unpublishable:
        raise UserError(f"{label} cannot be published: {reason}.")
    if not is_export(folder) and not any(folder.glob("model*.safetensors")):
        raise UserError(f"{label} cannot be published: its weights are not safetensors. Save it with save_pretrained.")
    return role


def prepare_upload(source: Path, target: Path) -> None:
    """Fill `target` with the files to publish.

    The configuration, tokenizer and remote code are written again, because an older release's need transformers 5.
    """
    from .privacy import copy_domain, require_no_personal_tokens

    if (source / TOKENIZER_FILE).exists():
        require_no_personal_tokens(Tokenizer.from_file(str(source / TOKENIZER_FILE)), source)
    copy_domain(source, target)
    if is_export(source):
        _link(source, target, [GRAPH, TOKENIZER_FILE])
        _copy_settings(source, target, [CONFIG, TOKENIZER_CONFIG_FILE])
        return
    _copy_settings(source, target, [GENERATION])
    if any(any(source.glob(pattern)) for pattern in TOKENIZER_FILES):
        _save_tokenizer(source, target)
    _save_model(source, target)


def _save_model(source: Path, target: Path) -> None:
    from ..finetune.stock_form import has_stock_form, save_stock_form
    from ..inference.folders import load_config, native_weights, save_weights, with_v4_keys, write_modeling_file
    from ..inference.networks import load_classifier_model
    from ..inference.summarizers.loading import add_remote_code

    config = without_paths(with_v4_keys(config_of(source)))
    if role_of(source) == "classifier":
        # Without these keys, the stock pipeline would put a regression value through a sigmoid.
        config |= task_from_config(config).config()
    if has_stock_form(config):
        save_stock_form(load_classifier_model(source, load_config(source)).model, config, target)
        return
    write_json(target / CONFIG, config)
    if config["model_type"] not in (SUMMARIZER, "tuitbert"):
        _link(source, target, WEIGHT_FILES)
        return
    # Today's code is published with it, so the weights must have today's names.
    save_weights(native_weights(source), target)
    if config["model_type"] == SUMMARIZER:
        add_remote_code(target)
    else:
        write_modeling_file("modeling/portable.py", target)


def _link(source: Path, target: Path, patterns: Iterable[str]) -> None:
    for path in (path for pattern in patterns for path in source.glob(pattern)):
        (link := target / path.relative_to(source)).parent.mkdir(exist_ok=True)
        link.symlink_to(path.resolve())


def _copy_settings(source: Path, target: Path, names: Iterable[str]) -> None:
    for name in (name for name in names if (source / name).exists()):
        write_json(target / name, without_paths(read_json(source / name)))


def _save_tokenizer(source: Path, target: Path) -> None:
    from ..inference.folders import save_tokenizer
    from ..tokenizer.conventions import load_with_conventions
    from ..tokenizer.serialization import load_tokenizer

    if role_of(source) == "classifier":
        # Users will give it raw tweets, so its tokenizer must include any preprocessing that the model expects.
        tokenizer = load_with_conventions(source)
        save_tokenizer(tokenizer, tokenizer.model_max_length, target)
    else:
        save_pretrained_tokenizer(load_tokenizer(source), target)
