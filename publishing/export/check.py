"""The check of an export: load it back from its files, and compare it with its source on the same texts."""

from pathlib import Path

import numpy as np

from ...core import migrations
from ...core.arrow import ArrowShards
from ...core.errors import Failure
from ...core.progress import warn
from ...core.stage import Metrics
from ...corpus.dataset import stored_task
from ...corpus.settings import WHOLE_SPLIT
from ...finetune.contamination import SeenData, contaminated_rows
from ...finetune.evaluation import Evaluator, task_summary
from ...finetune.scores import CROSS_VALIDATION
from ...finetune.splits import Columns, Splits, load_split, manifest_of, rows_of
from ...inference.classifier import Classifier
from ...inference.exported import ExportedEmbedder
from ...inference.loading import load_classifier
from ...inference.neural import Embedder
from ...scoring.metrics import LOWER_IS_BETTER, title
from ...tasks.task import Prediction, Task
from ..usage import AWKWARD_TWEETS
from .settings import ExportSettings

SAMPLED_TWEETS = 1000
# By default the dev score may fall by this many points, or by what this many texts are worth if that is more.
DEFAULT_MAX_LOSS, TOLERATED_TEXTS = 1.5, 3


def check_classifier(source: Classifier, settings: ExportSettings, folder: Path, seen: SeenData) -> Metrics:
    """Return the export's metrics, or raise if it agrees too little with its source or scores too much worse."""
    export, task, (name, split) = load_classifier(folder), source.task, _check_texts(settings)
    before, after = (_predictions(each, split) for each in (source, export))
    compared = before, after
    if name == "dev" and seen.includes_split(settings.data or "", "dev"):
        # Such a dev split is often tiny, and the model has learnt it just as it has learnt train.
        train = load_split(settings.data or "", "train")
        train = rows_of(train, range(len(train["text"]))[:: 1 + len(train["text"]) // SAMPLED_TWEETS])
        compared = before + _predictions(source, train), after + _predictions(export, train)
    check = _check_agreement(name, len(compared[0]), task.agreement(*compared), settings)
    check |= _cross_validated_score(Path(settings.model))
    metrics = task_summary(task) | {"check": check}
    if name != "dev":
        return metrics
    if not _is_labelled_for(task, settings):
        warn("the dataset's labels are not the model's, so only the agreement with the source is checked.")
        return metrics
    splits = Splits(settings.data or "")
    evaluator = Evaluator(task, splits, {}, contaminated_rows(splits, {}, [seen]))
    if of_export := evaluator.scores("dev", after):
        of_source = evaluator.scores("dev", before)[WHOLE_SPLIT]
        check |= _check_loss(task.metric, of_source, of_export[WHOLE_SPLIT], settings)
        check |= {"source": of_source[task.metric], "export": of_export[WHOLE_SPLIT][task.metric]}
        metrics["dev"] = of_export
    else:  # the model was trained on these rows, so they can compare the two but give no score to report
        of_source, of_export = (task.scores(each, split["label"]) for each in (before, after))
        check |= _check_loss(task.metric, of_source, of_export, settings)
    if "test" in splits and evaluator.evaluation_mask("test").any():
        test = splits["test"]
        metrics["test"] = evaluator.scores("test", export.predict(test["text"], test.get("context")))
    return metrics | {"leaks": {name: {"train": len(rows)} for name, rows in evaluator.left_out.items()}}


def _predictions(model: Classifier, rows: Columns) -> list[Prediction]:
    return model.task.predictions(model.logits(rows["text"], rows.get("context")))


def _cross_validated_score(source: Path) -> Metrics:
    """Return the score that the source's manifest holds. The export has learnt the same rows, and can get no other."""
    manifest = manifest_of(source)
    if not (scores := manifest.get("metrics", {}).get(CROSS_VALIDATION)) or migrations.has_unchecked_scores(manifest):
        return {}
    metric = manifest["metrics"]["metric"]
    figures = {"score": scores[metric], "interval": scores["intervals"][metric], "rows": scores["rows"]}
    return {CROSS_VALIDATION: {"metric": metric} | figures}


def _is_labelled_for(task: Task, settings: ExportSettings) -> bool:
    truths = [each for each in load_split(settings.data or "", "dev").get("label", []) if each is not None]
    same_task = stored_task(settings.data or "") == task.name
    return same_task and bool(truths) and {name for each in truths for name in task.names_in(each)} <= {*task.names}


def check_encoder(source: Embedder, settings: ExportSettings, folder: Path) -> Metrics:
    name, split = _check_texts(settings)
    before, after = source.embed(split["text"]), ExportedEmbedder(folder).embed(split["text"])
    cosines = (before * after).sum(axis=1) / np.linalg.norm(before, axis=1) / np.linalg.norm(after, axis=1)
    return {"check": _check_agreement(name, len(cosines), cosines.mean(), settings)}


def _check_texts(settings: ExportSettings) -> tuple[str, Columns]:
    if not (folder := settings.data or settings.corpus):
        warn("there is no dataset to check the export on, so a few example tweets are used. Name one with `data`.")
        return "examples", {"text": list(AWKWARD_TWEETS)}
    if Path(folder, "dev").is_dir():
        return "dev", load_split(folder, "dev")
    corpus = ArrowShards(folder)
    step = max(1, len(corpus) // SAMPLED_TWEETS)
    texts = (text for batch in corpus.batches() for text in batch["text"][::step].to_pylist())
    return "corpus", {"text": list(texts)[:SAMPLED_TWEETS]}


def _check_agreement(name: str, rows: int, share: float, settings: ExportSettings) -> Metrics:
    agreement = round(100 * float(share), 4)
    if not agreement >= settings.min_agreement:  # the negation makes NaN fail too
        problem = f"its agreement with its source is {agreement:.1f}, and min_agreement is {settings.min_agreement:g}"
        raise _rejection(problem, settings)
    return {"texts": name, "rows": rows, "agreement": agreement}


def _check_loss(metric: str, of_source: Metrics, of_export: Metrics, settings: ExportSettings) -> Metrics:
    source, export = of_source[metric], of_export[metric]
    default = max(DEFAULT_MAX_LOSS, 100 * TOLERATED_TEXTS / of_export["rows"])
    allowed = round(default, 2) if settings.max_loss is None else settings.max_loss
    # An error such as RMSE is on the labels' scale, so its loss is a percentage of the source's error.
    loss = round(100 * (export - source) / (source or 1) if metric in LOWER_IS_BETTER else source - export, 4)
    if not loss <= allowed:
        problem = f"its dev {title(metric)} is worse than its source's by {loss:.1f}, past max_loss, {allowed:g}"
        raise _rejection(problem, settings)
    return {"metric": metric, "loss": loss, "max_loss": allowed}


def _rejection(problem: str, settings: ExportSettings) -> Failure:
    remedies = ["a larger corpus or none"] if settings.corpus else []
    if settings.max_vocab:
        remedies.append("a larger max_vocab")
    if settings.precision != "fp32":
        remedies.append("precision: fp32")
    return Failure(f"The export was not kept: {problem}. Try {', or '.join([*remedies, 'another limit'])}.")
