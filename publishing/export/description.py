"""The files beside the graph, as `tokenizers`, `transformers` and Optimum read them."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from ...core.files import write_json
from ...core.privacy import without_paths
from ...inference.encoders import label_names
from ...inference.exported import INPUTS
from ...inference.folders import with_older_keys
from ...inference.formats import CONFIG, config_of, role_of
from ...modeling.families import FAMILIES, shape_in
from ...tasks import task_of
from ...tokenizer.saving import BACKEND_FILE, CONFIG_FILE, GENERIC_CLASS


def describe(
    source: Path, original: PreTrainedTokenizerFast, backend: Tokenizer, max_length: int, precision: str, output: Path
) -> None:
    """`backend` may have fewer pieces than `original`."""
    roles = {role: token for role, token in original.special_tokens_map.items() if isinstance(token, str)}
    padding = roles.setdefault("pad_token", backend.id_to_token(0) or "")
    saved = Tokenizer.from_str(backend.to_str())
    saved.enable_truncation(max_length)
    saved.enable_padding(pad_id=backend.token_to_id(padding), pad_token=padding)
    saved.save(str(output / BACKEND_FILE), pretty=False)
    reading = {"model_input_names": INPUTS, "model_max_length": max_length, "split_special_tokens": True}
    write_json(output / CONFIG_FILE, {"tokenizer_class": GENERIC_CLASS} | reading | roles)

    config = without_paths(_in_stock_terms(with_older_keys(config_of(source))))
    for key, number in config.items():
        if key.endswith("_token_id") and isinstance(number, int):
            config[key] = backend.token_to_id(original.backend_tokenizer.id_to_token(number) or "")
    if role_of(source) == "classifier":
        task = task_of(config)
        config |= task.config() | label_names(task.labels)
    export = {"precision": precision, "max_length": max_length}
    write_json(output / CONFIG, config | {"vocab_size": backend.get_vocab_size(), "export": export})


def _in_stock_terms(config: dict[str, Any]) -> dict[str, Any]:
    """The graph needs no code of ours, so its description must not ask for any."""
    if config["model_type"] != "tuitbert":
        return config
    if not (body := (config.get("classifier") or {}).get("foreign")):
        shape = shape_in(config)
        sizes = {theirs: getattr(shape, ours) for ours, theirs in FAMILIES[shape.architecture].keys.items()}
        body = sizes | {"model_type": shape.architecture}
    rest = {key: value for key, value in config.items() if key not in ("encoder", "classifier", "auto_map")}
    prefix = FAMILIES.get(body["model_type"], FAMILIES["bert"]).class_prefix
    names = [name.replace("Tuitbert", prefix) for name in config["architectures"]]
    return body | rest | {"model_type": body["model_type"], "architectures": names}
