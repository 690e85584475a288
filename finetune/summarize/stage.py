"""The summarize stage: train a summarizer, then score the saved model against the lead baseline and the oracle."""

import shutil
from pathlib import Path
from pkgutil import resolve_name
from statistics import fmean, stdev

import torch

from ...core.distributed import Hardware, init_distributed
from ...core.progress import batches_with_progress, say, warn
from ...core.stage import Context, Metrics
from ...inference.summarizers.base import Lead, Summarizer
from ...inference.summarizers.loading import load_summarizer
from ...scoring.rouge import KINDS, SummaryScores
from ...tokenizer.documents import split_reference
from ..contamination import SeenData, contaminated_rows
from ..evaluation import PREDICTIONS, is_constant, seed_folder
from ..loop import FitOptions, fit
from ..splits import Columns, Splits, load_splits, scored_rows
from ..tracking import track_scores
from .data import oracle_summary, write_predictions
from .method import SummarizationMethod
from .settings import METHODS, SummarizeSettings


def run(settings: SummarizeSettings, context: Context) -> Metrics:
    splits = load_splits(settings.data, "summary")
    left_out = contaminated_rows(splits, {}, [SeenData.of(settings.encoder, context)])
    seeds, output = list(range(settings.seed, settings.seed + settings.seeds)), context.output
    folders = {seed: seed_folder(output, seed) if settings.seeds > 1 else output for seed in seeds}
    with init_distributed(context, settings.resources) as hardware:
        runs = {seed: _train(settings, seed, splits, folders[seed], context, hardware) for seed in seeds}
    if not context.is_main_process:
        return {}
    best = max(seeds, key=lambda seed: runs[seed].get("dev_score", 0))
    metrics, held_out = runs[best], sorted(splits.keys() - {"train"})

    # Each model is loaded again, so that the scores are those of the saved files.
    if settings.seeds > 1:
        by_seed = []
        for seed, folder in folders.items():
            summarizer, predictions = (
                load_summarizer(folder, str(hardware.device)),
                seed_folder(output / PREDICTIONS, seed),
            )
            chosen = {name: _predict(summarizer, name, splits[name], predictions) for name in held_out}
            by_seed.append({name: _reports(chosen[name], splits[name], left_out[name], settings) for name in held_out})
        metrics["seeds"] = {"seeds": seeds, "chosen": best} | _seed_statistics(by_seed)
        shutil.copytree(folders[best], output, dirs_exist_ok=True)
        for folder in folders.values():
            shutil.rmtree(folder)
    saved = load_summarizer(output, str(hardware.device))
    lead = Lead(settings.language, metrics["lead_k"], metrics["lead_max_words"])
    for name in held_out:
        chosen = _predict(saved, name, splits[name], output / PREDICTIONS)
        if scores := _with_baselines(chosen, saved, lead, splits[name], left_out[name], settings):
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


def _train(
    settings: SummarizeSettings, seed: int, splits: Splits, folder: Path, context: Context, hardware: Hardware
) -> Metrics:
    """Train with one seed, and save the summarizer in `folder`."""
    settings, suffix = settings.model_copy(update={"seed": seed}), f"seed-{seed}" if settings.seeds > 1 else ""
    torch.manual_seed(seed)
    if context.is_main_process:
        count = len(splits["train"]["text"]) + len(splits["dev"]["text"])
        say(f"{context.name}: reading {count:,} documents{f' for seed {seed}' if suffix else ''}")
        for each in (folder, context.work / suffix):
            each.mkdir(exist_ok=True)
    trainer = resolve_name(f"{__package__}.{METHODS[settings.method].trainer}")
    method: SummarizationMethod = trainer(settings, splits, hardware.device)
    options = FitOptions(method.peak_lr, context.work / suffix / "snapshot.safetensors", folder)
    metrics = fit(method.summarizer, method, options, settings, context, hardware)
    if not context.is_main_process:
        return {}
    if suffix:
        metrics["dev_score"] = method.dev_score(method.summarizer)
    lead = method.best_lead().options
    return metrics | method.save(folder) | {"lead_k": lead.k, "lead_max_words": lead.max_words}


def _predict(summarizer: Summarizer, name: str, split: Columns, folder: Path) -> list[list[str]]:
    """Summarize a split's documents, and store the summaries."""
    batches = batches_with_progress(split["text"], f"Summarizing {name}")
    chosen = [summary for batch in batches for summary in summarizer.summarize(batch)]
    write_predictions(chosen, name, split, folder)
    return chosen


def _reports(chosen: list[list[str]], split: Columns, left_out: list[int], settings: SummarizeSettings) -> Metrics:
    """Return the ROUGE report of each variant that has references."""
    references = [split_reference(summary or "", settings.language) for summary in split["summary"]]
    scores = SummaryScores(chosen, references, split["text"], settings.language, stem=settings.stem)
    return {variant: scores.report(rows) for variant, rows in scored_rows(split, "summary", left_out).items()}


def _with_baselines(
    chosen: list[list[str]],
    summarizer: Summarizer,
    lead: Lead,
    split: Columns,
    left_out: list[int],
    settings: SummarizeSettings,
) -> Metrics:
    pairs = zip(split["text"], split["summary"], strict=True)
    oracle = [oracle_summary(summarizer.sentences(text), summary or "") for text, summary in pairs]
    of_model, of_lead, of_oracle = (
        _reports(system, split, left_out, settings) for system in (chosen, lead.summarize(split["text"]), oracle)
    )
    return {name: scores | {"lead": of_lead[name], "oracle": of_oracle[name]} for name, scores in of_model.items()}


def _seed_statistics(by_seed: list[Metrics]) -> Metrics:
    """Return, for each split and variant, every seed's scores and the mean and standard deviation of ROUGE-1."""
    statistics: Metrics = {}
    for name, variants in by_seed[0].items():
        for variant in variants:
            values = {kind: [each[name][variant][kind] for each in by_seed] for kind in KINDS}
            spread = {"mean": round(fmean(values["rouge1"]), 4), "std": round(stdev(values["rouge1"]), 4)}
            statistics.setdefault(name, {})[variant] = spread | values
    return statistics
