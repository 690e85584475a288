"""Reading and writing `transformers` folders. Ours are read with the installed classes, never with copied code."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerFast, logging

from ..core import migrations
from ..core.errors import UserError
from ..core.files import read_json, write_json
from ..core.privacy import without_paths
from ..modeling.encoder import Encoder
from ..modeling.portable import TuitbertConfig, TuitbertForSequenceClassification
from ..modeling.shape import Shape
from ..modeling.stock import stock_name
from ..tokenizer.saving import save_beside_model
from .formats import CONFIG, UNDOING, WEIGHTS, config_of, model_type

PACKAGE = Path(__file__).parents[1]
_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]+\.)?(\w+) import", re.MULTILINE)


def load_config(folder: str | Path) -> PreTrainedConfig:
    if (positions := config_of(Path(folder)).get("position_embedding_type")) in ("relative_key", "relative_key_query"):
        raise UserError(
            f"{folder} has {positions} positions, which transformers 5 ignores, so its states would be wrong. "
            "Choose another encoder."
        )
    try:
        if model_type(Path(folder)) == TuitbertConfig.model_type:
            return TuitbertConfig(**config_of(Path(folder)))
        return AutoConfig.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UserError(f"{folder} holds no model that transformers can load: {error}") from error


def has_unmarked_pooling_layer(folder: str | Path) -> bool:
    with suppress(OSError, SafetensorError), safe_open(Path(folder) / WEIGHTS, "pt") as file:
        return migrations.ends_in_pooling_layer(config_of(Path(folder)), file)
    return False


def encoder_config(folder: str | Path) -> PreTrainedConfig:
    """The configuration without a last layer that only pools."""
    config = load_config(folder)
    if has_unmarked_pooling_layer(folder):
        config.num_hidden_layers -= 1
    return config


def load_pretrained(auto: Any, folder: str | Path, fresh_head: bool = False, **options: Any) -> PreTrainedModel:
    """Through a stock `auto` class, which would make up in silence any weight that is missing or does not fit."""
    return _loaded(auto, folder, fresh_head, options)[0]


def trained_weights(auto: Any, folder: Path) -> dict[str, Tensor]:
    """Without those of a head that the model lacks."""
    model, made_up = _loaded(auto, folder, True, {})
    return {name: tensor for name, tensor in model.state_dict().items() if name not in made_up}


def _loaded(auto: Any, folder: str | Path, fresh_head: bool, options: dict) -> tuple[PreTrainedModel, set[str]]:
    if fresh_head and "config" not in options and has_unmarked_pooling_layer(folder):
        raise UserError(
            f"{folder} is a frozen or prototypes classifier, whose last layer is no part of its encoder. "
            "Name the encoder that it was made from."
        )
    try:
        with _quietly():
            options |= {"dtype": torch.float32, "weights_only": True, "ignore_mismatched_sizes": True}
            model, report = auto.from_pretrained(folder, output_loading_info=True, **options)
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(f"{folder} holds no model that transformers can load: {error}") from error
    made_up = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    body = "" if model.base_model is model else f"{model.base_model_prefix}."
    if needed := {name for name in made_up if not fresh_head or (name.startswith(body) and "pooler" not in name)}:
        raise UserError(f"{folder}: the weight {min(needed)} is missing, or does not fit its config.json.")
    return model, made_up


@contextmanager
def _quietly() -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_weights(path: Path) -> dict[str, Tensor]:
    """Read a safetensors file that any release wrote, under today's parameter names."""
    return migrations.renamed_weights(load_file(path))


def own_weights(folder: Path) -> dict[str, Tensor]:
    """Of a model that a `TuitbertConfig` describes."""
    weights = load_weights(folder / WEIGHTS)
    if not (folder / UNDOING).exists():
        return weights
    original = read_json(folder / UNDOING)
    renamed = {ours: weights[theirs] for ours, theirs in original["names"].items()}
    return renamed | {name: torch.tensor(values) for name, values in original["weights"].items()}


def encoder_weights(folder: str | Path, shape: Shape) -> dict[str, Tensor]:
    """What an `Encoder` of this shape loads, from a pretrained model or a classifier."""
    with torch.device("meta"):
        names = list(Encoder(shape).state_dict())
    if model_type(Path(folder)) == TuitbertConfig.model_type:
        weights = own_weights(Path(folder))
        return {name: weights[f"encoder.{name}"] for name in names}
    weights = load_pretrained(AutoModel, folder, fresh_head=True, config=encoder_config(folder)).state_dict()
    return {name: weights[stock_name(f"encoder.{name}", shape).partition(".")[2]] for name in names}


def save_weights(model: nn.Module | Mapping[str, Tensor], folder: Path) -> None:
    tensors = model.state_dict() if isinstance(model, nn.Module) else model
    copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    save_file(copies, folder / WEIGHTS, {"format": "pt"})


def with_older_keys(config: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 leaves out the keys from which 4 reads a ModernBERT's positions, and 4 would assume others."""
    if foreign := (config.get("classifier") or {}).get("foreign"):
        return config | {"classifier": config["classifier"] | {"foreign": with_older_keys(foreign)}}
    if config.get("model_type") == "encoder-decoder":
        return config | {"encoder": with_older_keys(config["encoder"])}
    if config.get("model_type") != "modernbert" or "rope_parameters" not in config:
        return config
    bases = {"global_rope_theta": "full_attention", "local_rope_theta": "sliding_attention"}
    every = [*config["layer_types"], "full_attention"].index("full_attention", 1)
    older = {key: config["rope_parameters"][kind]["rope_theta"] for key, kind in bases.items()}
    return config | older | {"global_attn_every_n_layers": every}


def save_config(config: PreTrainedConfig, folder: Path) -> None:
    config.save_pretrained(folder)
    write_json(folder / CONFIG, without_paths(with_older_keys(config_of(folder))))
    if isinstance(config, TuitbertConfig):
        copy_code("modeling/portable.py", folder)


def save_tokenizer(tokenizer: PreTrainedTokenizerFast, max_length: int, folder: Path) -> None:
    """With the settings that make stock transformers read a text exactly as training did."""
    tokenizer.model_max_length = max_length
    tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = True
    save_beside_model(tokenizer, folder)


def save_stock(model: PreTrainedModel, folder: Path) -> None:
    model.save_pretrained(folder)
    write_json(folder / CONFIG, without_paths(with_older_keys(config_of(folder))))


def save_classifier(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerFast, max_length: int, reads_context: bool, folder: Path
) -> None:
    if reads_context or hasattr(model.config, "reads_context"):
        model.config.update({"reads_context": reads_context})
    if isinstance(model, TuitbertForSequenceClassification):
        save_config(model.config, folder)
        save_weights(model.model, folder)
    else:
        save_stock(model, folder)
    save_tokenizer(tokenizer, max_length, folder)


def copy_code(module: str, folder: Path) -> None:
    """Copy a module and all that it imports. transformers wants them side by side, so imports lose their folder."""
    waiting, copied = [PACKAGE / module], set()
    while waiting:
        if (path := waiting.pop()) not in copied:
            copied.add(path)
            source = path.read_text("utf-8")
            (folder / path.name).write_text(_RELATIVE_IMPORT.sub(r"from .\3 import", source), "utf-8")
            for dots, packages, name in _RELATIVE_IMPORT.findall(source):
                waiting.append(path.parents[len(dots) - 1].joinpath(*packages.split("."), f"{name}.py"))
    entry = folder / Path(module).name
    lines = sorted(f"from .{path.stem} import __name__ as _\n" for path in copied if path.name != entry.name)
    with entry.open("a", encoding="utf-8") as file:
        file.writelines(
            ["\n\n# From a local folder, transformers 4 takes only the modules that this one names.\n", *lines]
        )
