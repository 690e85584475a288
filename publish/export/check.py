"""An export, read back from its files, beside its source on the same texts."""

from pathlib import Path

import numpy as np

from ...core.arrow import Rows
from ...core.errors import Failure
from ...core.progress import warn
from ...core.stage import Metrics
from ...corpus.settings import WHOLE_SPLIT
from ...finetune.classify.results import evaluate, scores_by_variant
from ...finetune.predictions import PREDICTIONS
from ...finetune.splits import Columns, has_learnt_dev, load_split
from ...inference.classifier import Classifier
from ...inference.embedder import Embedder
from ...inference.exported import ExportedEmbedder
from ...inference.loading import load_classifier
from ..usage import AWKWARD_TWEETS
from .settings import ExportSettings

SAMPLED_TWEETS = 1000
USUAL_LOSS, TEXTS_FORGIVEN = 1.5, 3


def check_classifier(source: Classifier, settings: ExportSettings, folder: Path) -> Metrics:
    export, (name, split) = load_classifier(folder), _texts(settings)
    before, after = (each.predict(split["text"], split.get("context")) for each in (source, export))
    check = _agreement(name, np.equal(before, after), settings)
    if not {*source.labels} >= {*split.get("label", ["none"])} - {None} or not any(split.get("label", [])):
        return {"labels": export.labels, "check": check}
    theirs, ours = (scores_by_variant(source.task, each, split) for each in (before, after))
    check |= _loss(theirs[WHOLE_SPLIT]["macro_f1"], ours[WHOLE_SPLIT]["macro_f1"], check["rows"], settings)
    metrics = {"labels": export.labels, "check": check}
    # On texts that the source learnt from, the two can be compared, but neither is judged.
    for name in ["dev"] * (not has_learnt_dev(Path(settings.model))) + ["test"]:
        if Path(settings.data or "", name).is_dir() and (
            scores := evaluate(export, name, load_split(settings.data or "", name), folder / PREDICTIONS)
        ):
            metrics[name] = scores
    return metrics


def check_encoder(source: Embedder, settings: ExportSettings, folder: Path) -> Metrics:
    name, split = _texts(settings)
    before, after = source.embed(split["text"]), ExportedEmbedder(folder).embed(split["text"])
    cosines = (before * after).sum(axis=1) / np.linalg.norm(before, axis=1) / np.linalg.norm(after, axis=1)
    return {"check": _agreement(name, cosines, settings)}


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


def _agreement(name: str, by_text: np.ndarray, settings: ExportSettings) -> Metrics:
    agreement = round(100 * float(by_text.mean()), 4)
    if not agreement >= settings.min_agreement:  # written so that NaN fails too
        problem = f"its agreement with its source is {agreement:.1f}, and min_agreement is {settings.min_agreement:g}"
        raise _refusal(problem, settings)
    return {"texts": name, "rows": len(by_text), "agreement": agreement}


def _loss(source: float, export: float, rows: int, settings: ExportSettings) -> Metrics:
    allowed = round(max(USUAL_LOSS, 100 * TEXTS_FORGIVEN / rows), 2) if settings.max_loss is None else settings.max_loss
    if (loss := round(source - export, 4)) > allowed:
        problem = f"its dev macro-F1 is {export:.1f} and its source's {source:.1f}, a loss past max_loss, {allowed:g}"
        raise _refusal(problem, settings)
    return {"metric": "macro_f1", "source": source, "export": export, "loss": loss, "max_loss": allowed}


def _refusal(problem: str, settings: ExportSettings) -> Failure:
    remedies = ["a larger corpus or none"] * bool(settings.corpus) + ["precision: fp32"] * (
        settings.precision != "fp32"
    )
    return Failure(f"The export was not kept: {problem}. Try {', or '.join([*remedies, 'another limit'])}.")
