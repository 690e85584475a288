"""The export stage: write the graph and its tokenizer, and then judge the written files."""

from pathlib import Path
from typing import Any

import onnx
import torch
from tokenizers import Tokenizer
from torch import nn

from ...core.arrow import Rows
from ...core.errors import UserError
from ...core.progress import say
from ...core.stage import Context, Metrics
from ...finetune.exposure import Exposure
from ...inference.embedder import Embedder
from ...inference.exported import EMBEDDING, LOGITS, STATES, VECTORS
from ...inference.formats import GRAPH, format_of, role_of
from ...inference.loading import load_classifier
from ...inference.neural import NeuralClassifier
from ..card import Card
from ..privacy import copy_domain, require_no_personal_tokens
from .check import check_classifier, check_encoder
from .description import describe
from .encoder import Batch
from .graph import Graph
from .heads import depths_of, reading_of
from .int8 import quantize
from .settings import ExportSettings
from .vocabulary import cut, pieces_to_keep

LARGEST_FILE = 2**31 - 2**20  # that protobuf can write
Source = NeuralClassifier | Embedder


def run(settings: ExportSettings, context: Context) -> Metrics:
    folder, output = Path(settings.model), context.output
    # Cutting the vocabulary alters the model, so the check opens the source anew.
    facts = _write(_opened(folder), folder, settings, output)
    (output / "README.md").write_text(
        str(Card(output, role_of(output) or "encoder", context.name, [], "unknown", "")), "utf-8"
    )
    say(f"{context.name}: checking the export against its source")
    source = _opened(folder)
    scores = (
        check_encoder(source, settings, output)
        if isinstance(source, Embedder)
        else check_classifier(source, settings, output, Exposure.of(folder, context))
    )
    return facts | scores | {"bytes": sum(path.stat().st_size for path in [output / GRAPH, *output.glob("*.json")])}


def _opened(folder: Path) -> Source:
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
    tokenizer, pieces = source.encoder.backend, source.encoder.backend.get_vocab_size()
    if settings.corpus:
        batches = (batch["text"].to_pylist() for batch in Rows(settings.corpus).batches())
        kept = pieces_to_keep(source.encoder, batches, source.tokenizer.all_special_ids)
        tokenizer, table = cut(tokenizer, kept), _word_table(model)
        table.weight = nn.Parameter(table.weight[kept])
    require_no_personal_tokens(tokenizer, folder)
    graph = Graph()
    _add_outputs(source, model, Batch(graph, _separator(tokenizer) if source.encoder.marks_segments else None))
    if settings.precision == "int8":
        quantize(graph)
    _save(graph.model(), output / GRAPH)
    describe(folder, source.tokenizer, tokenizer, source.max_length, settings.precision, output)
    copy_domain(folder, output)
    return {"vocab_size": tokenizer.get_vocab_size(), "source_vocab_size": pieces}


def _word_table(model: nn.Module) -> Any:
    """Every architecture makes it first."""
    return next(each for each in model.modules() if isinstance(each, nn.Embedding))


def _separator(tokenizer: Tokenizer) -> int | None:
    pair = tokenizer.encode("a", "a")
    return pair.ids[pair.type_ids.index(1) - 1] if 1 in pair.type_ids else None


def _add_outputs(source: Source, model: Any, batch: Batch) -> None:
    if isinstance(source, Embedder):
        states = depths_of(model.encoder, batch)[-1]
        batch.graph.output(STATES, states, "batch", "length", source.width)
        batch.graph.output(EMBEDDING, batch.mean(states), "batch", source.width)
        return
    reading = reading_of(model, batch)
    batch.graph.output(LOGITS, reading.logits, "batch", *["length"] * source.network.per_token, len(source.labels))
    if source.domain and source.domain.centres:
        batch.graph.output(VECTORS, reading.vectors, "batch", len(source.domain.centres[0]))


def _save(model: onnx.ModelProto, path: Path) -> None:
    if sum(len(each.raw_data) for each in model.graph.initializer) > LARGEST_FILE:
        raise UserError("model: an ONNX file holds at most 2 GB. Set precision: int8, or cut it to a corpus.")
    path.parent.mkdir()
    onnx.save(model, path)
