"""The export stage: write the graph, the tokenizer and the configuration, and then check the written files."""

import json
from pathlib import Path
from typing import Any

import onnx
import torch
from tokenizers import Tokenizer
from torch import nn

from ...core.arrow import ArrowShards
from ...core.errors import UserError
from ...core.files import write_json
from ...core.privacy import without_paths
from ...core.progress import say
from ...core.stage import Context, Metrics
from ...finetune.contamination import SeenData
from ...inference.exported import EMBEDDING, INPUTS, LOGITS, STATES, VECTORS
from ...inference.folders import with_v4_keys
from ...inference.formats import CONFIG, GRAPH, SCRIPT, SPANS_SCRIPT, config_of, format_of, role_of
from ...inference.loading import load_classifier
from ...inference.networks import label_maps
from ...inference.neural import Embedder, NeuralClassifier
from ...modeling.families import FAMILIES, parse_encoder_config
from ...tasks import TASKS, task_from_config
from ...tokenizer.serialization import GENERIC_CLASS, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE
from ...tokenizer.trimming import commonest_tokens, tokens_to_keep, trim_tokenizer
from ..card import Card
from ..licences import UNKNOWN_LICENCE
from ..privacy import copy_domain, require_no_personal_tokens
from ..usage import pinned, usage_of
from .check import check_classifier, check_encoder
from .graph import trace
from .int8 import quantize
from .padded import PaddedModel
from .settings import ExportSettings

MAX_GRAPH_BYTES = 2**31 - 2**20  # protobuf cannot write more
SCRIPT_NEEDS = ("numpy", "onnxruntime", "openpyxl", "tokenizers")
Source = NeuralClassifier | Embedder


def run(settings: ExportSettings, context: Context) -> Metrics:
    folder, output = Path(settings.model), context.output
    # Trimming and tracing alter the model, so the check loads the source again.
    facts = _write(_load_source(folder), folder, settings, output)
    say(f"{context.name}: checking the export against its source")
    source = _load_source(folder)
    if isinstance(source, Embedder):
        scores = check_encoder(source, settings, output)
    else:
        scores = check_classifier(source, settings, output, SeenData.of(folder, context))
        _write_scripts(output, TASKS[source.task.name].per_token)
    card = Card(output, role_of(output) or "encoder", context.name, [], UNKNOWN_LICENCE, "", scores)
    (output / "README.md").write_text(str(card), "utf-8")
    return facts | scores | {"bytes": sum(path.stat().st_size for path in [output / GRAPH, *output.glob("*.json")])}


def _load_source(folder: Path) -> Source:
    if reason := format_of(folder).why_unexportable:
        raise UserError(f"model: {reason}.")
    if role_of(folder) == "encoder":
        return Embedder(folder, "cpu")
    classifier = load_classifier(folder, "cpu")
    assert isinstance(classifier, NeuralClassifier)
    return classifier


@torch.no_grad()
def _write(source: Source, folder: Path, settings: ExportSettings, output: Path) -> Metrics:
    model = source.model if isinstance(source, Embedder) else source.network.model
    source.encoder.backend.no_truncation()
    tokenizer, source_vocab_size = source.encoder.backend, source.encoder.backend.get_vocab_size()
    if kept := _kept_tokens(source, settings):
        tokenizer, table = trim_tokenizer(tokenizer, kept), _word_embeddings(model)
        # The padding id only spares a row its gradient, and may lie beyond the trimmed table.
        table.weight, table.padding_idx = nn.Parameter(table.weight[kept]), None
    require_no_personal_tokens(tokenizer, folder)
    separator = _separator_id(tokenizer) if source.encoder.uses_token_type_ids else None
    graph = trace(PaddedModel(model, _output_names(source), separator))
    if settings.precision == "int8":
        quantize(graph)
    _save_graph(graph.to_onnx(), output / GRAPH)
    _save_tokenizer(source, tokenizer, output)
    export = {"precision": settings.precision, "max_length": source.max_length}
    write_json(output / CONFIG, _export_config(source, folder, tokenizer) | {"export": export})
    copy_domain(folder, output)
    return {"vocab_size": tokenizer.get_vocab_size(), "source_vocab_size": source_vocab_size}


def _kept_tokens(source: Source, settings: ExportSettings) -> list[int] | None:
    """Return the ids to trim the vocabulary to, or None to keep it whole."""
    special = source.tokenizer.all_special_ids
    if settings.corpus:
        batches = (batch["text"].to_pylist() for batch in ArrowShards(settings.corpus).batches())
        return tokens_to_keep(source.encoder, batches, special)
    if settings.max_vocab and settings.max_vocab < source.encoder.backend.get_vocab_size():
        return commonest_tokens(source.encoder, settings.max_vocab, special)
    return None


def _write_scripts(output: Path, is_tagger: bool) -> None:
    """Write the script that labels a sheet. It pins, as PEP 723 says, the versions that the export was checked with."""
    needs = json.dumps(list(map(pinned, SCRIPT_NEEDS)))
    header = f'# /// script\n# requires-python = ">=3.11"\n# dependencies = {needs}\n# ///\n'
    (output / SCRIPT).write_text(header + Path(__file__).with_name(SCRIPT).read_text("utf-8"), "utf-8")
    if is_tagger:
        (output / SPANS_SCRIPT).write_text(usage_of(output, "classifier", "").setup, "utf-8")


def _word_embeddings(model: nn.Module) -> Any:
    """Return the word embeddings, which are the first embedding table in every architecture."""
    return next(each for each in model.modules() if isinstance(each, nn.Embedding))


def _separator_id(tokenizer: Tokenizer) -> int | None:
    pair = tokenizer.encode("a", "a")
    return pair.ids[pair.type_ids.index(1) - 1] if 1 in pair.type_ids else None


def _output_names(source: Source) -> list[str]:
    if isinstance(source, Embedder):
        return [STATES, EMBEDDING]
    return [LOGITS, VECTORS] if source.domain and source.domain.centres else [LOGITS]


def _save_graph(model: onnx.ModelProto, path: Path) -> None:
    if sum(len(each.raw_data) for each in model.graph.initializer) > MAX_GRAPH_BYTES:
        raise UserError("model: an ONNX file holds at most 2 GB. Set precision: int8, or trim its vocabulary.")
    path.parent.mkdir()
    onnx.save(model, path)


def _save_tokenizer(source: Source, tokenizer: Tokenizer, output: Path) -> None:
    """Save it set to truncate and pad, for callers that have only the `tokenizers` library."""
    roles = {role: token for role, token in source.tokenizer.special_tokens_map.items() if isinstance(token, str)}
    padding = roles.setdefault("pad_token", tokenizer.id_to_token(0) or "")
    saved = Tokenizer.from_str(tokenizer.to_str())
    saved.enable_truncation(source.max_length)
    saved.enable_padding(pad_id=tokenizer.token_to_id(padding), pad_token=padding)
    saved.save(str(output / TOKENIZER_FILE), pretty=False)
    options = {"model_input_names": INPUTS, "model_max_length": source.max_length, "split_special_tokens": True}
    write_json(output / TOKENIZER_CONFIG_FILE, {"tokenizer_class": GENERIC_CLASS} | options | roles)


def _export_config(source: Source, folder: Path, tokenizer: Tokenizer) -> dict[str, Any]:
    """Return the source's config.json as Optimum reads it, with the ids of `tokenizer`, which may be trimmed."""
    config = without_paths(_as_stock_config(with_v4_keys(config_of(folder))))
    for key, number in config.items():
        if key.endswith("_token_id") and isinstance(number, int):
            config[key] = tokenizer.token_to_id(source.tokenizer.backend_tokenizer.id_to_token(number) or "")
    if role_of(folder) == "classifier":
        task = task_from_config(config)
        config |= task.config() | label_maps(task.labels)
    return config | {"vocab_size": tokenizer.get_vocab_size()}


def _as_stock_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return a config that asks for no remote code, since the graph needs none."""
    if config["model_type"] != "tuitbert":
        return config
    if not (body := (config.get("classifier") or {}).get("foreign")):
        encoder = parse_encoder_config(config)
        sizes = {theirs: getattr(encoder, ours) for ours, theirs in FAMILIES[encoder.architecture].keys.items()}
        body = sizes | {"model_type": encoder.architecture}
    rest = {key: value for key, value in config.items() if key not in ("encoder", "classifier", "auto_map")}
    prefix = FAMILIES.get(body["model_type"], FAMILIES["bert"]).class_prefix
    names = [name.replace("Tuitbert", prefix) for name in config["architectures"]]
    return body | rest | {"model_type": body["model_type"], "architectures": names}
