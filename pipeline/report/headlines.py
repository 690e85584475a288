"""Each kind of result in one line."""

from functools import partial
from typing import Any

from ...finetune.scores import ONE_ANSWER, UNSCORED, caveats, scores_in
from ...scoring.metrics import figure, title
from ..store.scores import checked_record
from ..store.store import Artifact, Checkpoint

SMALL_SPLIT = 3000  # below which an interval is about two points either way, or more


def headline(found: Artifact | Checkpoint) -> str:
    record = checked_record(found)
    return f"{ONE_ANSWER}; {_result(record)}" if record.get("metrics", {}).get("constant") else _result(record)


def _result(record: dict[str, Any]) -> str:
    metrics = record.get("metrics", {})
    match record["kind"]:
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
            return _classifier(record)
        case "summarize":
            return "; ".join(_beside_lead(record, split) for split in ("test", "dev") if split in metrics) or UNSCORED
        case "explain":
            gains = ", ".join(f"{method} {each['gain']:+.1f}" for method, each in metrics["faithfulness"].items())
            return f"{metrics['rows']:,} texts; faithfulness over random: {gains or 'not measured'}"
        case "export":
            check, size = metrics["check"], f"{metrics['bytes'] / 1e6:.1f} MB"
            scores = "".join(
                f"; {name} {figure(check[name], check['metric'])}" for name in ("export", "source") if name in check
            )
            return f"{size} in {record['settings']['precision']}{scores}; agreement {check['agreement']:.1f}"
        case _:
            return ""


def _classifier(record: dict[str, Any]) -> str:
    metrics = record["metrics"]
    if "data" not in record["inputs"]:
        return "from phrases alone, and not scored"
    scores = [_beside_baselines(record, *split) for split in scores_in(metrics).items()]
    return f"{title(metrics['metric'])}: {', '.join(scores)}{_chosen_class(record)}" if scores else UNSCORED


def _beside_lead(record: dict[str, Any], split: str) -> str:
    metrics, notes = record["metrics"], "; ".join(caveats(record, split))
    scores = metrics[split]["all"]
    model, lead = (f"{each['rouge1']:.1f}/{each['rouge2']:.1f}" for each in (scores, scores["lead"]))
    length = f" with k = {metrics['k']}" if "k" in metrics else ""  # one that writes has no set length
    return f"{split} ROUGE-1/2 {model}{length}{f' ({notes})' if notes else ''}, where the best lead has {lead}"


def _chosen_class(record: dict[str, Any]) -> str:
    """A task that is judged on one class would otherwise have its macro-F1 taken for that."""
    label = (record["settings"]["select_by"] or "").partition("f1:")[2]
    scores = [
        f"{split.replace('_', '-')} {classes[label]['f1']:.1f}"
        for split, variants in scores_in(record["metrics"]).items()
        if label in (classes := variants["all"].get("classes", {}))
    ]
    return f"; F1 of {label}: {', '.join(scores)}" if scores else ""


def _beside_baselines(record: dict[str, Any], split: str, variants: dict[str, Any]) -> str:
    metrics, scores, notes = record["metrics"], variants["all"], []
    metric = metrics["metric"]
    shown = partial(figure, metric=metric)
    if "intervals" in scores and scores["rows"] < SMALL_SPLIT:
        notes.append("95%: {} to {}".format(*map(shown, scores["intervals"][metric])))
    notes += caveats(record, split)
    if seeds := metrics.get("seeds", {}).get(split):
        notes.append(f"seeds {shown(seeds['all']['mean'])} ± {shown(seeds['all']['std'])}")
    notes += [f"{name} {shown(each[split]['all'][metric])}" for name, each in metrics["baselines"].items()]
    return f"{split.replace('_', '-')} {shown(scores[metric])}" + (f" ({'; '.join(notes)})" if notes else "")
