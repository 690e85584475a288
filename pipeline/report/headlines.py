"""Summarizes each kind of result in one line, for `ls`, `run` and the report."""

from functools import partial
from statistics import fmean, stdev
from typing import Any

from ...corpus.settings import WHOLE_SPLIT
from ...finetune.scores import CONSTANT_PREDICTIONS, UNSCORED, caveats, mean_scores, scores_in, shown_variants
from ...pretrain import verdict
from ...scoring.metrics import format_score, title
from ..store.scores import checked_record
from ..store.store import Artifact, Checkpoint

SMALL_SPLIT = 3000  # rows; below this an interval is about two points either way or more, and is shown


def headline(stored: Artifact | Checkpoint) -> str:
    """Return the main figures of a result, with their caveats. It is empty if there are none."""
    record = checked_record(stored)
    if record.get("metrics", {}).get("constant"):
        return f"{CONSTANT_PREDICTIONS}; {_describe(record)}"
    return _describe(record)


def _describe(record: dict[str, Any]) -> str:
    metrics = record.get("metrics", {})
    match record["kind"]:
        case "dataset":
            sizes = ", ".join(f"{split} {counts['all']['rows']:,}" for split, counts in metrics.items())
            if "dev" in metrics and not record["settings"]["dev"]:
                sizes += f" ({sum(metrics[split]['all']['rows'] for split in ('train', 'dev')):,} to cross-validate)"
            if agreement := metrics["train"]["all"].get("agreement"):
                return f"{sizes}; the annotators' agreement (alpha) is {agreement['alpha']:.1f}"
            return sizes
        case "corpus":
            return f"{metrics['tweets']:,} tweets of {metrics['read']:,} read, {metrics['pairs']:,} reply pairs"
        case "tokenizer":
            return f"{metrics['vocab_size']:,} pieces, {metrics['pieces_per_word']} a word"
        case "encode":
            shares = ", ".join(f"{share:.0%} {kind}" for kind, share in metrics["train"]["shares"].items())
            return f"{metrics['train']['tokens']:,} tokens; {shares}"
        case "vectors":
            return f"{metrics['words']:,} words of width {metrics['width']}"
        case "pretrain":
            scores = verdict.describe(metrics)
            if "heldout_pair_accuracy" in metrics:
                scores.insert(1, f"pair accuracy {metrics['heldout_pair_accuracy']:.1f}")
            return ", ".join(scores)
        case "classify":
            return _describe_classifier(record)
        case "summarize":
            splits = [split for split in ("test", "dev") if split in metrics]
            return "; ".join(_rouge_with_lead(record, split) for split in splits) or UNSCORED
        case "explain":
            gains = ", ".join(f"{method} {each['gain']:+.1f}" for method, each in metrics["faithfulness"].items())
            return f"{metrics['rows']:,} texts; faithfulness over random: {gains or 'not measured'}"
        case "export":
            check, size = metrics["check"], f"{metrics['bytes'] / 1e6:.1f} MB"
            scores = "".join(
                f"; {name} {format_score(check[name], check['metric'])}"
                for name in ("export", "source")
                if name in check
            )
            if folds := check.get("cross_validation"):
                score, low, high = (
                    format_score(each, folds["metric"]) for each in (folds["score"], *folds["interval"])
                )
                scores += f"; its source's cross-validation {score} (95%: {low} to {high})"
            return f"{size} in {record['settings']['precision']}{scores}; agreement {check['agreement']:.1f}"
        case _:
            return ""


def _describe_classifier(record: dict[str, Any]) -> str:
    metrics = record["metrics"]
    if "data" not in record["inputs"]:
        return "from phrases alone, and not scored"
    scores = [_score_with_baselines(record, *split) for split in scores_in(metrics).items()]
    return f"{title(metrics['metric'])}: {', '.join(scores)}" if scores else UNSCORED


def _rouge_with_lead(record: dict[str, Any], split: str) -> str:
    metrics, notes = record["metrics"], "; ".join(caveats(record, split))
    scores = metrics[split]["all"]
    model, lead = (f"{each['rouge1']:.1f}/{each['rouge2']:.1f}" for each in (scores, scores["lead"]))
    length = f" with k = {metrics['k']}" if "k" in metrics else ""  # an abstractive model has no set length
    return f"{split} ROUGE-1/2 {model}{length}{f' ({notes})' if notes else ''}, where the best lead has {lead}"


def _score_with_baselines(record: dict[str, Any], split: str, by_variant: dict[str, Any]) -> str:
    metrics, variants, notes = record["metrics"], shown_variants(record, split), []
    metric = metrics["metric"]
    show, mean = partial(format_score, metric=metric), partial(mean_scores, variants=variants, metric=metric)
    scores = mean(by_variant)
    if "intervals" in scores and scores["rows"] < SMALL_SPLIT:
        notes.append("95%: {} to {}".format(*map(show, scores["intervals"][metric])))
    notes += caveats(record, split)
    if seeds := metrics.get("seeds", {}).get(split):
        by_seed = list(map(fmean, zip(*(seeds[variant][metric] for variant in variants), strict=True)))
        notes.append(f"seeds {show(fmean(by_seed))} ± {show(stdev(by_seed))}")
    notes += [f"{name} {show(mean(each[split])[metric])}" for name, each in metrics["baselines"].items()]
    part = "" if variants == [WHOLE_SPLIT] else f" {'on' if len(variants) == 1 else 'over'} {'/'.join(variants)}"
    score = f"{split.replace('_', '-')} {show(scores[metric])}{part}"
    return f"{score} ({'; '.join(notes)})" if notes else score
