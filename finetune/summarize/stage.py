"""The summarize stage: train a summarizer, then score the saved model against the lead baseline and the oracle."""

import json
from pathlib import Path
from pkgutil import resolve_name

import torch

from ...core.distributed import init_distributed
from ...core.progress import say, warn
from ...core.stage import Context, Metrics
from ...inference.summarizers.base import Lead, Summarizer
from ...inference.summarizers.loading import load_summarizer
from ...scoring.overlap import words_of
from ...scoring.rouge import SummaryScores
from ...tokenizer.documents import split_reference
from ..contamination import SeenData, contaminated_rows
from ..evaluation import is_constant
from ..loop import FitOptions, fit
from ..splits import Columns, load_splits, rows_by_variant, scored_rows
from ..tracking import track_scores
from .data import Reference
from .method import SummarizationMethod
from .settings import METHODS, SummarizeSettings


def run(settings: SummarizeSettings, context: Context) -> Metrics:
    splits = load_splits(settings.data, "summary")
    left_out = contaminated_rows(splits, {}, [SeenData.of(settings.encoder, context)])
    with init_distributed(context, settings.resources) as hardware:
        torch.manual_seed(settings.seed)
        if context.is_main_process:
            say(f"{context.name}: reading {len(splits['train']['text']) + len(splits['dev']['text']):,} documents")
        trainer = resolve_name(f"{__package__}.{METHODS[settings.method].trainer}")
        method: SummarizationMethod = trainer(settings, splits, hardware.device)
        options = FitOptions(method.peak_lr, context.work / "snapshot.safetensors", context.output)
        metrics = fit(method.summarizer, method, options, settings, context, hardware)
    if not context.is_main_process:
        return {}
    lead = method.best_lead()
    metrics |= method.save(context.output) | {"lead_k": lead.options.k, "lead_max_words": lead.options.max_words}

    # The model is loaded again, so that the scores are those of the saved files.
    saved = load_summarizer(context.output, str(hardware.device))
    for name in sorted(splits.keys() - {"train"}):
        chosen = saved.summarize(splits[name]["text"])
        _write_predictions(chosen, name, splits[name], context.output / "predictions")
        if scores := _scores_by_variant(chosen, saved, lead, splits[name], left_out[name]):
            metrics[name] = scores
        if name == "dev" and is_constant(chosen, splits[name]["summary"]):
            metrics["constant"] = True
    # Dev chose the epoch and the length, so the comparison uses test if there is one.
    for name in [each for each in ("test", "dev") if each in metrics][:1]:
        scores = metrics[name]["all"]
        if behind := [kind for kind in ("rouge1", "rouge2") if scores[kind] <= scores["lead"][kind]]:
            warn(f"{context.name}: on {name} it does not beat the best lead in {' or '.join(behind)}.")
    track_scores(metrics, settings, context)
    return metrics | {"leaks": {name: {"train": len(rows)} for name, rows in left_out.items()}}


def _write_predictions(chosen: list[list[str]], name: str, split: Columns, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for variant, rows in rows_by_variant(split).items():
        lines = (
            {"id": split["id"][row] or str(number), "sentences": chosen[row]} for number, row in enumerate(rows, 1)
        )
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        (folder / f"{name}.{variant}.jsonl").write_text(text, encoding="utf-8")


def _scores_by_variant(
    chosen: list[list[str]], summarizer: Summarizer, lead: Lead, split: Columns, left_out: list[int]
) -> Metrics:
    """Return the ROUGE report of each variant that has references, with those of lead and the oracle."""
    documents, references = split["text"], [summary or "" for summary in split["summary"]]
    sentences = list(map(summarizer.sentences, documents))
    oracle = [
        [each[index] for index in Reference(reference).oracle(list(map(words_of, each)))]
        for each, reference in zip(sentences, references, strict=True)
    ]
    split_references = [split_reference(reference, summarizer.language) for reference in references]
    of_model, of_lead, of_oracle = (
        SummaryScores(system, split_references, documents, summarizer.language)
        for system in (chosen, lead.summarize(documents), oracle)
    )
    return {
        variant: of_model.report(rows) | {"lead": of_lead.report(rows), "oracle": of_oracle.report(rows)}
        for variant, rows in scored_rows(split, "summary", left_out).items()
    }
