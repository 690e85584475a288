"""An export, read back from its files, beside its source on the same texts."""

from pathlib import Path

import numpy as np

from ...core.arrow import Rows
from ...core.errors import Failure
from ...core.progress import warn
from ...core.stage import Metrics
from ...corpus.settings import WHOLE_SPLIT
from ...finetune.evaluation import Evaluator, learnt_rows, task_summary
from ...finetune.exposure import Exposure
from ...finetune.splits import Columns, Splits, load_split, task_of_dataset
from ...inference.classifier import Classifier
from ...inference.embedder import Embedder
from ...inference.exported import ExportedEmbedder
from ...inference.loading import load_classifier
from ...scoring.metrics import LOWER_IS_BETTER, title
from ...tasks.task import Task
from ..usage import AWKWARD_TWEETS
from .settings import ExportSettings

SAMPLED_TWEETS = 1000
USUAL_LOSS, TEXTS_FORGIVEN = 1.5, 3


def check_classifier(source: Classifier, settings: ExportSettings, folder: Path, seen: Exposure) -> Metrics:
    export, task, (name, split) = load_classifier(folder), source.task, _texts(settings)
    before, after = (task.predictions(each.logits(split["text"], split.get("context"))) for each in (source, export))
    check = _agreement(name, len(before), task.agreement(before, after), settings)
    metrics = task_summary(task) | {"check": check}
    if name != "dev":
        return metrics
    if not _is_labelled_for(task, settings):
        warn("the dataset is not labelled as the model answers, so only their agreement is checked.")
        return metrics
    splits = Splits(settings.data or "")
    evaluator = Evaluator(task, splits, {}, learnt_rows(splits, {}, [seen]))
    if ours := evaluator.scores("dev", after):
        theirs = evaluator.scores("dev", before)[WHOLE_SPLIT]
        check |= _loss(task.metric, theirs, ours[WHOLE_SPLIT], settings)
        check |= {"source": theirs[task.metric], "export": ours[WHOLE_SPLIT][task.metric]}
        metrics["dev"] = ours
    else:  # rows that it has learnt can compare the two, but judge neither
        check |= _loss(task.metric, task.scores(before, split["label"]), task.scores(after, split["label"]), settings)
    if "test" in splits and evaluator.evaluation_mask("test").any():
        metrics["test"] = evaluator.scores(
            "test", export.predict(splits["test"]["text"], splits["test"].get("context"))
        )
    return metrics | {"leaks": {name: {"train": len(rows)} for name, rows in evaluator.left_out.items()}}


def _is_labelled_for(task: Task, settings: ExportSettings) -> bool:
    truths = [each for each in load_split(settings.data or "", "dev").get("label", []) if each is not None]
    same_task = task_of_dataset(settings.data or "") == task.name
    return same_task and bool(truths) and {name for each in truths for name in task.names_in(each)} <= {*task.names}


def check_encoder(source: Embedder, settings: ExportSettings, folder: Path) -> Metrics:
    name, split = _texts(settings)
    before, after = source.embed(split["text"]), ExportedEmbedder(folder).embed(split["text"])
    cosines = (before * after).sum(axis=1) / np.linalg.norm(before, axis=1) / np.linalg.norm(after, axis=1)
    return {"check": _agreement(name, len(cosines), cosines.mean(), settings)}


def _texts(settings: ExportSettings) -> tuple[str, Columns]:
    if not (folder := settings.data or settings.corpus):
        warn("there is no dataset to check the export on, so a few tweets will do. Name one with `data`.")
        return "examples", {"text": list(AWKWARD_TWEETS)}
    if Path(folder, "dev").is_dir():
        return "dev", load_split(folder, "dev")
    corpus = Rows(folder)
    step = max(1, len(corpus) // SAMPLED_TWEETS)
    texts = (text for batch in corpus.batches() for text in batch["text"][::step].to_pylist())
    return "corpus", {"text": list(texts)[:SAMPLED_TWEETS]}


def _agreement(name: str, rows: int, share: float, settings: ExportSettings) -> Metrics:
    agreement = round(100 * float(share), 4)
    if not agreement >= settings.min_agreement:  # written so that NaN fails too
        problem = f"its agreement with its source is {agreement:.1f}, and min_agreement is {settings.min_agreement:g}"
        raise _refusal(problem, settings)
    return {"texts": name, "rows": rows, "agreement": agreement}


def _loss(metric: str, theirs: Metrics, ours: Metrics, settings: ExportSettings) -> Metrics:
    source, export, usual = theirs[metric], ours[metric], max(USUAL_LOSS, 100 * TEXTS_FORGIVEN / ours["rows"])
    allowed = round(usual, 2) if settings.max_loss is None else settings.max_loss
    # An error is in the labels' own scale, so its points are hundredths of the source's.
    loss = round(100 * (export - source) / (source or 1) if metric in LOWER_IS_BETTER else source - export, 4)
    if not loss <= allowed:
        problem = f"its dev {title(metric)} is worse than its source's by {loss:.1f}, past max_loss, {allowed:g}"
        raise _refusal(problem, settings)
    return {"metric": metric, "loss": loss, "max_loss": allowed}


def _refusal(problem: str, settings: ExportSettings) -> Failure:
    remedies = ["a larger corpus or none"] * bool(settings.corpus) + ["precision: fp32"] * (
        settings.precision != "fp32"
    )
    return Failure(f"The export was not kept: {problem}. Try {', or '.join([*remedies, 'another limit'])}.")
