"""The table of encoder families, with the names that `transformers` gives their sizes and weights.

This module does not import torch, so the planner can read it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .config import Architecture, EncoderConfig

StoredConfig = Mapping[str, Any]  # the content of a config.json
ACTIVATION_NAMES = ("gelu", "gelu_new", "relu")


@dataclass(frozen=True)
class Family:
    """How one `model_type` of `transformers` maps onto our encoder."""

    architecture: Architecture  # ours that computes the same function, and under whose name a model is saved
    class_prefix: str
    pretraining_task: str
    keys: dict[str, str]  # their configuration key for each of our fields
    assumed: dict[str, Any]  # their options that our encoder supports only at this value
    weights: dict[str, str]  # their name for each of our modules and parameters outside the layers
    layer: str  # their name for a layer, with a place for its index
    within_layer: dict[str, str]  # their name for each module of a layer
    default_sizes: Callable[[int], dict[str, Any]] = lambda hidden: {}
    # These two convert whatever `keys` cannot express.
    read_extra: Callable[[StoredConfig], dict[str, Any]] = lambda config: {}
    write_extra: Callable[[EncoderConfig], dict[str, Any]] = lambda config: {}
    # The poolings that its stock classifier offers, each with the configuration that selects it.
    poolings: dict[str, dict[str, str]] = field(default_factory=lambda: {"first": {}})
    positions_follow_padding_id: bool = False

    def weight_name(self, name: str) -> str | None:
        """Return the stock name of one of our parameters, or None if the stock model has no place for it."""
        if name in self.weights:
            return self.weights[name]
        match name.split("."):
            case ["encoder", "layers", depth, module, leaf]:
                return f"{self.layer.format(depth)}.{self.within_layer[module]}.{leaf}"
            case [*path, leaf] if module := self.weights.get(".".join(path)):
                return f"{module}.{leaf}"
        return None


_SIZES = {
    "vocab_size": "vocab_size",
    "positions": "max_position_embeddings",
    "layers": "num_hidden_layers",
    "hidden": "hidden_size",
    "heads": "num_attention_heads",
    "feed_forward": "intermediate_size",
    "pad_id": "pad_token_id",
}
_BERT_KEYS = _SIZES | {
    "activation": "hidden_act",
    "norm_eps": "layer_norm_eps",
    "segments": "type_vocab_size",
    "dropout": "hidden_dropout_prob",
}
_BERT_ASSUMED = {"is_decoder": False, "position_embedding_type": "absolute"}
_BERT_LAYER = {
    **{name: f"attention.self.{name}" for name in ("query", "key", "value")},
    "out_proj": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up_proj": "intermediate.dense",
    "down_proj": "output.dense",
    "output_norm": "output.LayerNorm",
}


def _embeddings(prefix: str) -> dict[str, str]:
    theirs = {"words": "word", "positions": "position", "segments": "token_type"}
    tables = {f"encoder.embeddings.{ours}": f"{prefix}.embeddings.{name}_embeddings" for ours, name in theirs.items()}
    return tables | {"encoder.embeddings.norm": f"{prefix}.embeddings.LayerNorm", "classifier": "classifier"}


def _read_modern(config: StoredConfig) -> dict[str, Any]:
    """Read ModernBERT's sliding windows and rotary bases, from the keys of transformers 4 or 5."""
    depths, rotary = range(config["num_hidden_layers"]), config.get("rope_parameters") or {}
    every = config.get("global_attn_every_n_layers", 3)
    kinds = config.get("layer_types") or ["sliding_attention" if depth % every else "" for depth in depths]
    if any(each.get("rope_type", "default") != "default" for each in rotary.values()):
        raise ValueError("its rotary positions are rescaled")
    return {
        "segments": 0,
        "position_encoding": "rotary",
        "reach": config.get("local_attention", 128) // 2,
        "local_layers": tuple(depth for depth in depths if kinds[depth] == "sliding_attention"),
        "rotary_base": rotary.get("full_attention", {}).get("rope_theta") or config.get("global_rope_theta", 160_000.0),
        "local_rotary_base": rotary.get("sliding_attention", {}).get("rope_theta")
        or config.get("local_rope_theta", 10_000.0),
    }


def _write_modern(config: EncoderConfig) -> dict[str, Any]:
    bases = {"full_attention": config.rotary_base, "sliding_attention": config.local_rotary_base}
    depths = range(config.layers)
    kinds = ["sliding_attention" if depth in config.local_layers else "full_attention" for depth in depths]
    return {
        "layer_types": kinds,
        "local_attention": 2 * config.reach,
        "classifier_pooling": "mean",
        "rope_parameters": {kind: {"rope_type": "default", "rope_theta": base} for kind, base in bases.items()},
        "global_attn_every_n_layers": [*kinds, "full_attention"].index("full_attention", 1),
        "global_rope_theta": config.rotary_base,
        "local_rope_theta": config.local_rotary_base,
        **dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id")),
    }


_ROBERTA = Family(
    "bert",
    "Roberta",
    "MaskedLM",
    _BERT_KEYS,
    _BERT_ASSUMED,
    _embeddings("roberta")
    | {"word_transform": "lm_head.dense", "word_norm": "lm_head.layer_norm", "word_bias": "lm_head.bias"},
    "roberta.encoder.layer.{}",
    _BERT_LAYER,
    positions_follow_padding_id=True,
)
FAMILIES = {
    "bert": Family(
        "bert",
        "Bert",
        "PreTraining",
        _BERT_KEYS,
        _BERT_ASSUMED,
        _embeddings("bert")
        | {
            "pooler": "bert.pooler.dense",
            "pair_head": "cls.seq_relationship",
            "word_transform": "cls.predictions.transform.dense",
            "word_norm": "cls.predictions.transform.LayerNorm",
            "word_bias": "cls.predictions.bias",
        },
        "bert.encoder.layer.{}",
        _BERT_LAYER,
        write_extra=lambda config: {"attention_probs_dropout_prob": 0.0},
    ),
    "albert": Family(
        "albert",
        "Albert",
        "PreTraining",
        _BERT_KEYS | {"embedding": "embedding_size"},
        _BERT_ASSUMED | {"num_hidden_groups": 1, "inner_group_num": 1},
        _embeddings("albert")
        | {
            "encoder.embeddings.widen": "albert.encoder.embedding_hidden_mapping_in",
            "pooler": "albert.pooler",
            "pair_head": "sop_classifier.classifier",
            "word_transform": "predictions.dense",
            "word_norm": "predictions.LayerNorm",
            "word_bias": "predictions.bias",
        },
        "albert.encoder.albert_layer_groups.0.albert_layers.{}",
        {
            **{name: f"attention.{name}" for name in ("query", "key", "value")},
            "out_proj": "attention.dense",
            "attention_norm": "attention.LayerNorm",
            "up_proj": "ffn",
            "down_proj": "ffn_output",
            "output_norm": "full_layer_layer_norm",
        },
        default_sizes=lambda hidden: {"embedding": min(128, hidden)},
        write_extra=lambda config: {"attention_probs_dropout_prob": 0.0},
    ),
    "modernbert": Family(
        "modernbert",
        "ModernBert",
        "MaskedLM",
        _SIZES | {"activation": "hidden_activation", "norm_eps": "norm_eps", "dropout": "mlp_dropout"},
        dict.fromkeys(("norm_bias", "attention_bias", "mlp_bias", "classifier_bias"), False)
        | {"decoder_bias": True, "hidden_activation": "gelu", "classifier_activation": "gelu", "rope_scaling": None},
        {
            "encoder.embeddings.words": "model.embeddings.tok_embeddings",
            "encoder.embeddings.norm": "model.embeddings.norm",
            "encoder.norm": "model.final_norm",
            "word_transform": "head.dense",
            "word_norm": "head.norm",
            "word_bias": "decoder.bias",
            "classifier": "classifier",
        },
        "model.layers.{}",
        {
            "projections": "attn.Wqkv",
            "out_proj": "attn.Wo",
            "attention_norm": "attn_norm",
            "up_proj": "mlp.Wi",
            "down_proj": "mlp.Wo",
            "output_norm": "mlp_norm",
        },
        # A gated block has three matrices to BERT's two, so 8/3 of the hidden size costs what BERT's 4 does.
        default_sizes=lambda hidden: {
            "feed_forward": 32 * max(1, round(hidden / 12)),
            "segments": 0,
            "position_encoding": "rotary",
            "norm_eps": 1e-5,
        },
        read_extra=_read_modern,
        write_extra=_write_modern,
        poolings={"first": {"classifier_pooling": "cls"}, "mean": {"classifier_pooling": "mean"}},
    ),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}


def parse_encoder_config(config: StoredConfig) -> EncoderConfig:
    """Return the encoder that a config.json describes, or raise a ValueError that says why ours cannot compute it."""
    if ours := config.get("encoder") or (config.get("classifier") or {}).get("body"):
        return EncoderConfig.from_dict(ours)
    if not (family := FAMILIES.get(config.get("model_type", ""))):
        raise ValueError(f"it is a '{config.get('model_type')}' model, and not one of {', '.join(FAMILIES)}")
    for key, value in family.assumed.items():
        if config.get(key, value) != value:
            raise ValueError(f"its {key} is {config[key]}")
    sizes = {ours: config[theirs] for ours, theirs in family.keys.items() if config.get(theirs) is not None}
    if missing := [theirs for ours, theirs in _SIZES.items() if ours not in sizes and ours != "pad_id"]:
        raise ValueError(f"its configuration lacks {missing[0]}")
    if sizes.get("activation", "gelu") not in ACTIVATION_NAMES:
        raise ValueError(f"its activation is {sizes['activation']}")
    if family.positions_follow_padding_id:
        sizes |= {"positions": sizes["positions"] - sizes.get("pad_id", 1) - 1}
    return EncoderConfig(family.architecture, **{"embedding": sizes["hidden"]} | sizes | family.read_extra(config))
