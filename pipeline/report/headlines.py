"""Each kind of result in one line."""

from functools import partial
from typing import Any

from ...finetune.scores import chief_metric, scores_in
from ...scoring.metrics import figure, title
from ..store.store import Artifact, Checkpoint

SMALL_SPLIT = 3000  # below which an interval is about two points either way, or more


def headline(found: Artifact | Checkpoint) -> str:
    metrics = found.record.get("metrics", {})
    match found.record["kind"]:
        case "dataset":
            sizes = ", ".join(f"{split} {counts['all']['rows']:,}" for split, counts in metrics.items())
            votes = metrics["train"]["all"].get("agreement")
            return sizes + (f"; the annotators' agreement (alpha) is {votes['alpha']:.1f}" if votes else "")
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
            return (
                f"{title(chief_metric(metrics))}: {', '.join(scores)}{_chosen_class(found.record)}"
                if scores
                else "from phrases alone, and not scored"
            )
        case "summarize":
            dev = metrics["dev"]["all"]
            model, lead = (f"{each['rouge1']:.1f}/{each['rouge2']:.1f}" for each in (dev, dev["lead"]))
            length = f" with k = {metrics['k']}" if "k" in metrics else ""  # one that writes has no set length
            return f"dev ROUGE-1/2 {model}{length}; the best lead has {lead}"
        case "explain":
            gains = ", ".join(f"{method} {each['gain']:+.1f}" for method, each in metrics["faithfulness"].items())
            return f"{metrics['rows']:,} texts; faithfulness over random: {gains or 'not measured'}"
        case "export":
            check, size = metrics["check"], f"{metrics['bytes'] / 1e6:.1f} MB"
            scores = "".join(
                f"; {name} {figure(check[name], check['metric'])}" for name in ("export", "source") if name in check
            )
            return f"{size} in {found.record['settings']['precision']}{scores}; agreement {check['agreement']:.1f}"
        case _:
            return ""


def _chosen_class(record: dict[str, Any]) -> str:
    """A task that is judged on one class would otherwise have its macro-F1 taken for that."""
    label = record["settings"].get("select_by", "").partition("f1:")[2]
    scores = [
        f"{split.replace('_', '-')} {classes[label]['f1']:.1f}"
        for split, variants in scores_in(record["metrics"]).items()
        if label in (classes := variants["all"].get("classes", {}))
    ]
    return f"; F1 of {label}: {', '.join(scores)}" if scores else ""


def _beside_baselines(record: dict[str, Any], split: str, variants: dict[str, Any]) -> str:
    metrics, scores, notes = record["metrics"], variants["all"], []
    metric = chief_metric(metrics)
    shown = partial(figure, metric=metric)
    if "intervals" in scores and scores["rows"] < SMALL_SPLIT:
        notes.append("95%: {} to {}".format(*map(shown, scores["intervals"][metric])))
    chosen = {"best_epoch", "search", "thresholds"} & metrics.keys() or record["settings"].get("tune_bias")
    if split == "dev" and chosen:
        notes.append("optimistic, since dev chose the model")
    if seeds := metrics.get("seeds"):
        notes.append(f"seeds {shown(seeds[split]['all']['mean'])} ± {shown(seeds[split]['all']['std'])}")
    notes += [f"{name} {shown(each[split]['all'][metric])}" for name, each in metrics.get("baselines", {}).items()]
    return f"{split.replace('_', '-')} {shown(scores[metric])}" + (f" ({'; '.join(notes)})" if notes else "")
