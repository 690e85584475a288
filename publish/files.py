"""Choosing the files that go up. They are listed by name, so predictions, logs and manifests never do."""

import shutil
from fnmatch import fnmatch
from pathlib import Path

from ..core.errors import UserError
from ..core.files import read_json, write_json
from ..inference.formats import CONFIG, DOMAIN, SUMMARIZER, Role, config_of, format_of, role_of
from .compatibility import scrubbed

WEIGHT_FILES = ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json")
TOKENIZER_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "*.model"),
)


def is_model_file(name: str) -> bool:
    return "/" not in name and any(fnmatch(name, pattern) for pattern in (*WEIGHT_FILES, *TOKENIZER_FILES, DOMAIN))


def publishable_role(folder: Path, label: str) -> Role:
    role = role_of(folder)
    if role is None:
        raise UserError(f"{label} is not a model. Name a classifier, a summarizer or a pretrained encoder.")
    if reason := format_of(folder).why_unpublishable:
        raise UserError(f"{label} cannot be published: {reason}.")
    if not any(folder.glob("model*.safetensors")):
        raise UserError(f"{label} cannot be published: its weights are not safetensors. Save it with save_pretrained.")
    return role


def gather(source: Path, target: Path, trusts_code: bool) -> None:
    """A stored model takes the code that trained it. Any other folder's code is replaced by the installed one."""
    for path in source.iterdir():
        if path.name in (CONFIG, "tokenizer_config.json"):
            write_json(target / path.name, scrubbed(read_json(path)))
        elif is_model_file(path.name):
            (target / path.name).symlink_to(path.resolve())
        elif trusts_code and path.suffix == ".py":
            shutil.copyfile(path, target / path.name)
    from ..inference.folders import copy_code
    from ..inference.summarizer_folder import attach_code
    from ..tokenizer.conventions import carry_conventions

    if role_of(source) == "classifier":
        carry_conventions(source, target)
    if any(target.glob("*.py")):
        return
    if (kind := config_of(target).get("model_type")) == SUMMARIZER:
        attach_code(target)
    elif kind == "tuitbert":
        copy_code("modeling/portable.py", target)
