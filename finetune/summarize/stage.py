"""The summarize stage."""

import json
from pathlib import Path

import torch

from ...core.errors import UserError
from ...core.progress import say, warn
from ...core.ranks import joined
from ...core.stage import Context, Metrics
from ...inference.coverage import CoverageSummarizer
from ...inference.folders import encoder_config, encoder_weights
from ...inference.generative.writer import Writer
from ...inference.selection import Lead, Reading, Summarizing
from ...inference.summarizer import Summarizer
from ...inference.summarizer_folder import load_summarizer
from ...inference.surface import word_rarity
from ...modeling.hierarchy import Hierarchy, HierarchyShape, PretrainedWords, TransformerLevel
from ...modeling.stock import shape_of
from ...modeling.word_chances import WordChances
from ...scoring.overlap import Reference, words_of
from ...scoring.rouge import SummaryScores
from ...tokenizer.documents import split_reference
from ...tokenizer.loading import load_tokenizer
from ..evaluation import is_constant, learnt_rows
from ..exposure import Exposure
from ..loop import Tuning, fit
from ..splits import Columns, load_splits, rows_by_variant, scored_rows
from . import abstractive
from .coverage import WordLabelling
from .objectives import PairMatching, Pairs, SentenceLabelling, Summarization
from .settings import SummarizeSettings

FRESH_LAYERS_LR, COVERAGE_LR = 1e-3, 5e-3


def run(settings: SummarizeSettings, context: Context) -> Metrics:
    splits = load_splits(settings.data, "summary")
    left_out = learnt_rows(splits, {}, [Exposure.of(settings.encoder, context)])
    with joined(context, settings.resources) as hardware:
        torch.manual_seed(settings.seed)
        if context.leads:
            say(f"{context.name}: reading {len(splits['train']['text']) + len(splits['dev']['text']):,} documents")
        prepare = {"coverage": _coverage, "abstractive": _abstractive}.get(settings.method, _hierarchy)
        summarizer, objective, lr = prepare(settings, splits, hardware.device)
        metrics = fit(
            summarizer,
            objective,
            Tuning(lr, context.work / "snapshot.safetensors", context.output),
            settings,
            context,
            hardware,
        )
    if not context.leads:
        return {}
    lead = objective.best_lead()
    metrics |= objective.save(context.output) | {"lead_k": lead.reading.k, "lead_max_words": lead.reading.max_words}

    # Scored from the saved files, so the figures are those of the model that ships.
    shipped = load_summarizer(context.output, str(hardware.device))
    for name in sorted(splits.keys() - {"train"}):
        chosen = shipped.summarize(splits[name]["text"])
        _write(chosen, name, splits[name], context.output / "predictions")
        if scores := _scores(chosen, shipped, lead, splits[name], left_out[name]):
            metrics[name] = scores
        if name == "dev" and is_constant(chosen, splits[name]["summary"]):
            metrics["constant"] = True
    # Dev chose the epoch and the length, so test has the last word.
    for name in [each for each in ("test", "dev") if each in metrics][:1]:
        scores = metrics[name]["all"]
        if behind := [kind for kind in ("rouge1", "rouge2") if scores[kind] <= scores["lead"][kind]]:
            warn(f"{context.name}: on {name} it does not beat the best lead in {' or '.join(behind)}.")
    return metrics | {"leaks": {name: {"train": len(rows)} for name, rows in left_out.items()}}


def _coverage(
    settings: SummarizeSettings, splits: dict[str, Columns], device: torch.device
) -> tuple[CoverageSummarizer, Summarization, float]:
    reading = Reading(settings.language, block_trigrams=settings.block_trigrams)
    summarizer = CoverageSummarizer(WordChances(), reading)
    summarizer.model.word_rarity.copy_(torch.from_numpy(word_rarity(splits["train"]["text"])))
    train, dev = (Pairs(splits[name], summarizer, frozen=False) for name in ("train", "dev"))
    objective = WordLabelling(summarizer, train, dev, settings)
    return summarizer.to(device), objective, settings.lr or COVERAGE_LR


def _abstractive(
    settings: SummarizeSettings, splits: dict[str, Columns], device: torch.device
) -> tuple[Writer, Summarization, float]:
    writer = abstractive.untrained(settings).to(device)
    train, dev = (Pairs(splits[name], writer, frozen=False) for name in ("train", "dev"))
    objective = abstractive.Writing(writer, train, dev, settings)
    return writer, objective, settings.peak_lr(writer.model.get_encoder().config.hidden_size)


def _hierarchy(
    settings: SummarizeSettings, splits: dict[str, Columns], device: torch.device
) -> tuple[Summarizer, Summarization, float]:
    summarizer = _untrained(settings, splits["train"]["text"]).to(device)
    pretrained = isinstance(summarizer.model.words, PretrainedWords)
    frozen = pretrained and settings.freeze_encoder
    if frozen:
        summarizer.model.words.requires_grad_(False)
    train, dev = (Pairs(splits[name], summarizer, frozen) for name in ("train", "dev"))
    objective = (SentenceLabelling if settings.method == "supervised" else PairMatching)(train, dev, settings)
    hidden = summarizer.model.shape.encoder.hidden
    return (
        summarizer,
        objective,
        settings.peak_lr(hidden) if pretrained and not frozen else settings.lr or FRESH_LAYERS_LR,
    )


def _untrained(settings: SummarizeSettings, documents: list[str]) -> Summarizer:
    assert settings.encoder and settings.method not in ("coverage", "abstractive")
    config = encoder_config(settings.encoder)
    if (encoder := shape_of(config)) is None:
        raise UserError(f"encoder: a summarizer needs a standard BERT or ALBERT, and this is a '{config.model_type}'.")
    model = Hierarchy(HierarchyShape(settings.method, encoder, settings.positions, settings.head, settings.dropout))
    if isinstance(level := model.sentences, TransformerLevel) and (settings.head or 0) >= level.shape.heads:
        raise UserError(f"head: the heads are numbered from 0 to {level.shape.heads - 1}.")
    if isinstance(model.words, PretrainedWords):
        model.words.encoder.load_state_dict(encoder_weights(settings.encoder, encoder))
    elif settings.method == "sha-nn":
        vectors = encoder_weights(settings.encoder, encoder)["embeddings.words.weight"]
        model.words.embeddings.requires_grad_(False).weight.copy_((vectors - vectors.mean(dim=0)) / vectors.std())
    if settings.method == "supervised":
        model.word_rarity.copy_(torch.from_numpy(word_rarity(documents)))
    max_length = min(settings.max_length, encoder.positions)
    reading = Reading(settings.language, settings.window, max_length, settings.block_trigrams)
    return Summarizer(model, load_tokenizer(settings.encoder), reading)


def _write(chosen: list[list[str]], name: str, split: Columns, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for variant, rows in rows_by_variant(split).items():
        lines = (
            {"id": split["id"][row] or str(number), "sentences": chosen[row]} for number, row in enumerate(rows, 1)
        )
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        (folder / f"{name}.{variant}.jsonl").write_text(text, encoding="utf-8")


def _scores(
    chosen: list[list[str]], summarizer: Summarizing, lead: Lead, split: Columns, left_out: list[int]
) -> Metrics:
    """Of each variant with references, beside lead and the oracle."""
    documents, references = split["text"], [summary or "" for summary in split["summary"]]
    sentences = list(map(summarizer.sentences, documents))
    oracle = [
        [each[index] for index in Reference(reference).oracle(list(map(words_of, each)))]
        for each, reference in zip(sentences, references, strict=True)
    ]
    split_references = [split_reference(reference, summarizer.language) for reference in references]
    ours, first, best = (
        SummaryScores(system, split_references, documents, summarizer.language)
        for system in (chosen, lead.summarize(documents), oracle)
    )
    return {
        variant: ours.report(rows) | {"lead": first.report(rows), "oracle": best.report(rows)}
        for variant, rows in scored_rows(split, "summary", left_out).items()
    }
