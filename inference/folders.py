"""Reading and writing `transformers` folders. Ours are read with the installed classes, never with the code in them."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import (
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForMaskedLM,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerFast,
    logging,
)

from ..core import migrations
from ..core.errors import UserError
from ..core.files import read_json, write_json
from ..core.privacy import without_paths
from ..modeling.config import EncoderConfig
from ..modeling.encoder import Encoder
from ..modeling.portable import TuitbertConfig, TuitbertForMaskedLM, TuitbertForSequenceClassification
from ..modeling.stock import stock_name
from ..tokenizer.serialization import save_pretrained_tokenizer
from .formats import (
    CONFIG,
    ENCODER_SHARD,
    HEAD_SHARD,
    ORIGINAL_WEIGHTS,
    SHARD_INDEX,
    WEIGHTS,
    config_of,
    is_export,
    model_type,
)

PACKAGE = Path(__file__).parents[1]


def load_config(folder: str | Path) -> PreTrainedConfig:
    """Return a folder's configuration, without running any code from it."""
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
    """Return whether this is an early `frozen` or `prototypes` classifier, whose last layer only pools."""
    with suppress(OSError, SafetensorError), safe_open(Path(folder) / WEIGHTS, "pt") as file:
        return migrations.ends_in_pooling_layer(config_of(Path(folder)), file)
    return False


def backbone_config(folder: str | Path) -> PreTrainedConfig:
    """Return the configuration of a model's encoder, without any last layer that only pools."""
    config = load_config(folder)
    if has_unmarked_pooling_layer(folder):
        config.num_hidden_layers -= 1
    return config


def load_pretrained(auto: Any, folder: str | Path, fresh_head: bool = False, **options: Any) -> PreTrainedModel:
    """Load a model with an `Auto*` class, and refuse it if a weight is missing or has the wrong shape.

    transformers would initialise such a weight at random. With `fresh_head`, that is allowed outside the base model.
    """
    return _load_checked(auto, folder, fresh_head, options)[0]


def trained_weights(auto: Any, folder: Path) -> dict[str, Tensor]:
    """Return the state dict of a model, without the weights of any head that its folder lacks."""
    model, initialised = _load_checked(auto, folder, True, {})
    return {name: tensor for name, tensor in model.state_dict().items() if name not in initialised}


def load_masked_lm(folder: Path) -> PreTrainedModel | None:
    """Load an encoder with its masked-word head, or return None if it has none."""
    config = load_config(folder)
    if is_export(folder):
        return None
    if isinstance(config, TuitbertConfig):
        ours = TuitbertForMaskedLM(config)
        ours.model.load_state_dict(native_weights(folder))
        return ours
    if type(config) not in MODEL_FOR_MASKED_LM_MAPPING:
        return None
    model, initialised = _load_checked(AutoModelForMaskedLM, folder, True, {"config": config})
    return None if initialised else model


def _load_checked(auto: Any, folder: str | Path, fresh_head: bool, options: dict) -> tuple[PreTrainedModel, set[str]]:
    """Return the model, and the names of the weights that were initialised at random."""
    if fresh_head and "config" not in options and has_unmarked_pooling_layer(folder):
        raise UserError(
            f"{folder} is a frozen or prototypes classifier, whose last layer is no part of its encoder. "
            "Name the encoder that it was made from."
        )
    try:
        with _silence_transformers():
            options |= {"dtype": torch.float32, "weights_only": True, "ignore_mismatched_sizes": True}
            model, report = auto.from_pretrained(folder, output_loading_info=True, **options)
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(f"{folder} holds no model that transformers can load: {error}") from error
    initialised = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    body = "" if model.base_model is model else f"{model.base_model_prefix}."
    if required := {name for name in initialised if not fresh_head or (name.startswith(body) and "pooler" not in name)}:
        raise UserError(f"{folder}: the weight {min(required)} is missing, or does not fit its config.json.")
    return model, initialised


@contextmanager
def _silence_transformers() -> Iterator[None]:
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


def stored_weights(folder: Path) -> dict[str, Tensor]:
    """Return a model's tensors as they were saved, in one file or in shards."""
    is_sharded = (folder / SHARD_INDEX).exists() and not (folder / WEIGHTS).exists()
    files = set(read_json(folder / SHARD_INDEX)["weight_map"].values()) if is_sharded else [WEIGHTS]
    return {name: tensor for file in files for name, tensor in load_file(folder / file).items()}


def native_weights(folder: Path) -> dict[str, Tensor]:
    """Return the weights of a model with a `TuitbertConfig`, also if it was saved in the form of a stock one."""
    stored = stored_weights(folder)
    if not (folder / ORIGINAL_WEIGHTS).exists():
        return migrations.renamed_weights(stored)
    original = read_json(folder / ORIGINAL_WEIGHTS)
    unchanged = {ours: stored[theirs] for ours, theirs in original["names"].items()}
    altered = {name: torch.tensor(values) for name, values in original["weights"].items()}
    return migrations.renamed_weights(unchanged | altered)


def encoder_weights(folder: str | Path, config: EncoderConfig) -> dict[str, Tensor]:
    """Return the state dict for an `Encoder` with this configuration, from a pretrained model or a classifier."""
    with torch.device("meta"):
        names = list(Encoder(config).state_dict())
    if model_type(Path(folder)) == TuitbertConfig.model_type:
        weights = native_weights(Path(folder))
        return {name: weights[f"encoder.{name}"] for name in names}
    weights = load_pretrained(AutoModel, folder, fresh_head=True, config=backbone_config(folder)).state_dict()
    return {name: weights[stock_name(f"encoder.{name}", config).partition(".")[2]] for name in names}


def save_weights(model: nn.Module | Mapping[str, Tensor], folder: Path) -> None:
    tensors = model.state_dict() if isinstance(model, nn.Module) else model
    copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    save_file(copies, folder / WEIGHTS, {"format": "pt"})


def split_off_head(folder: Path) -> None:
    """Divide a saved classifier into two shards, so that the encoder's has the same bytes under any head."""
    tensors = load_file(folder / WEIGHTS)
    shards = {name: HEAD_SHARD if "classifier" in name else ENCODER_SHARD for name in sorted(tensors)}
    for shard in (ENCODER_SHARD, HEAD_SHARD):
        save_file({name: tensors[name] for name in shards if shards[name] == shard}, folder / shard, {"format": "pt"})
    size = sum(tensor.nbytes for tensor in tensors.values())
    write_json(folder / SHARD_INDEX, {"metadata": {"total_size": size}, "weight_map": shards})
    (folder / WEIGHTS).unlink()


def with_v4_keys(config: dict[str, Any]) -> dict[str, Any]:
    """Add the keys from which transformers 4 reads a ModernBERT's positions, which version 5 does not write."""
    if foreign := (config.get("classifier") or {}).get("foreign"):
        return config | {"classifier": config["classifier"] | {"foreign": with_v4_keys(foreign)}}
    if config.get("model_type") == "encoder-decoder":
        return config | {"encoder": with_v4_keys(config["encoder"])}
    if config.get("model_type") != "modernbert" or "rope_parameters" not in config:
        return config
    bases = {"global_rope_theta": "full_attention", "local_rope_theta": "sliding_attention"}
    every = [*config["layer_types"], "full_attention"].index("full_attention", 1)
    older = {key: config["rope_parameters"][kind]["rope_theta"] for key, kind in bases.items()}
    return config | older | {"global_attn_every_n_layers": every}


def save_config(config: PreTrainedConfig, folder: Path) -> None:
    """Write config.json, and the modelling code if no stock class computes the model."""
    config.save_pretrained(folder)
    write_json(folder / CONFIG, without_paths(with_v4_keys(config_of(folder))))
    if isinstance(config, TuitbertConfig):
        write_modeling_file("modeling/portable.py", folder)


def save_tokenizer(tokenizer: PreTrainedTokenizerFast, max_length: int, folder: Path) -> None:
    """Save a tokenizer with the settings that make stock transformers encode a text exactly as training did."""
    tokenizer.model_max_length = max_length
    tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = True
    save_pretrained_tokenizer(tokenizer, folder)


def save_stock(model: PreTrainedModel, folder: Path) -> None:
    model.save_pretrained(folder)
    write_json(folder / CONFIG, without_paths(with_v4_keys(config_of(folder))))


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


def write_modeling_file(module: str, folder: Path) -> None:
    """Write a module and all the project's code that it imports as one self-contained file, for `trust_remote_code`."""
    (folder / Path(module).name).write_text(_self_contained_source(PACKAGE / module), "utf-8")


@cache
def _self_contained_source(entry: Path) -> str:
    """Join the modules in dependency order, without their relative imports.

    They come to share one namespace, so no two may give one name different meanings. A test holds that.
    """
    sections: dict[Path, str] = {}

    def add(path: Path) -> None:
        if path in sections:
            return
        lines = path.read_text("utf-8").split("\n")
        for node in reversed(ast.parse("\n".join(lines)).body):
            if isinstance(node, ast.ImportFrom) and node.level and node.module:
                add(path.parents[node.level - 1].joinpath(*node.module.split(".")).with_suffix(".py"))
                aliases = [
                    f"{each.asname} = {each.name}" for each in node.names if each.asname not in (None, each.name)
                ]
                lines[node.lineno - 1 : node.end_lineno] = aliases
        sections[path] = "\n".join([f"# From {path.relative_to(PACKAGE).as_posix()} in tuitbert.", *lines])

    add(entry)
    return "\n\n".join(sections.values())
