"""Each kind of result in one line."""

from typing import Any

from ...finetune.scores import scores_in
from ..store.store import Artifact, Checkpoint

SMALL_SPLIT = 3000  # below which an interval is about two points either way, or more


def headline(found: Artifact | Checkpoint) -> str:
    metrics = found.record.get("metrics", {})
    match found.record["kind"]:
        case "dataset":
            return ", ".join(f"{split} {counts['all']['rows']:,}" for split, counts in metrics.items())
        case "corpus":
            return f"{metrics['tweets']:,} tweets of {metrics['read']:,} read, {metrics['pairs']:,} reply pairs"
        case "tokenizer":
            return f"{metrics['vocab_size']:,} pieces, {metrics['pieces_per_word']} a word"
        case "encode":
            shares = ", ".join(f"{share:.0%} {kind}" for kind, share in metrics["train"]["shares"].items())
            return f"{metrics['train']['tokens']:,} tokens; {shares}"
        case "vectors":
            return f"{metrics['words']:,} words of width {metrics['width']}"
        case "pretrain" if "heldout_masked_loss" in metrics:
            pairs = (
                f", pair accuracy {metrics['heldout_pair_accuracy']:.1f}" if "heldout_pair_accuracy" in metrics else ""
            )
            return f"held-out masked loss {metrics['heldout_masked_loss']:.3f}{pairs}"
        case "classify":
            scores = [_beside_baselines(found.record, *split) for split in scores_in(metrics).items()]
            return f"macro-F1: {', '.join(scores)}" if scores else "from phrases alone, and not scored"
        case "summarize":
            dev = metrics["dev"]["all"]
            model, lead = (f"{each['rouge1']:.1f}/{each['rouge2']:.1f}" for each in (dev, dev["lead"]))
            return f"dev ROUGE-1/2 {model} with k = {metrics['k']}; the best lead has {lead}"
        case "explain":
            gains = ", ".join(f"{method} {each['gain']:+.1f}" for method, each in metrics["faithfulness"].items())
            return f"{metrics['rows']:,} texts; faithfulness over random: {gains or 'not measured'}"
        case "export":
            check, size = metrics["check"], f"{metrics['bytes'] / 1e6:.1f} MB"
            scores = "; dev {export:.1f}, its source {source:.1f}".format(**check) if "source" in check else ""
            return f"{size} in {found.record['settings']['precision']}{scores}; agreement {check['agreement']:.1f}"
        case _:
            return ""


def _beside_baselines(record: dict[str, Any], split: str, variants: dict[str, Any]) -> str:
    metrics, scores, notes = record["metrics"], variants["all"], []
    if "intervals" in scores and scores["rows"] < SMALL_SPLIT:
        notes.append("95%: {:.1f} to {:.1f}".format(*scores["intervals"]["macro_f1"]))
    if split == "dev" and ("best_epoch" in metrics or "search" in metrics or record["settings"].get("tune_bias")):
        notes.append("optimistic, since dev chose the model")
    if seeds := metrics.get("seeds"):
        notes.append("seeds {mean:.1f} ± {std:.1f}".format(**seeds[split]["all"]))
    notes += [f"{name} {each[split]['all']['macro_f1']:.1f}" for name, each in metrics.get("baselines", {}).items()]
    return f"{split.replace('_', '-')} {scores['macro_f1']:.1f}" + (f" ({'; '.join(notes)})" if notes else "")
