"""From raw Spanish tweets to pretrained and fine-tuned BERT models.

Each function does what the command of its name does, and returns a typed result. Every submodule is private. These
arguments mean the same wherever they appear:

    model: A REF such as `tass@v2`, a folder, `hub:org/name`, or what `load`, `run`, `train` or `export` returned.
    files: One file or folder, or several. They are read by `columns`, as in `{"text": "texto"}`, `sheet`, `encoding`,
        `quotes` and `repair`. A pandas or Polars frame may take their place, and the result is then a frame too.
    output, force: A file is replaced only if it is tuitbert's own unchanged output, or with `force`.
    store: The artifact store. Default: the model's own, else TUITBERT_STORE, else ./artifacts.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.errors import Failure, Stopped, UserError
from .scoring.evaluate_modules import metric_path

if TYPE_CHECKING:
    from .labelling.shares import Share, Shares
    from .pipeline.api.cluster import Submission, SubmittedJob, submit
    from .pipeline.api.comparing import compare
    from .pipeline.api.exporting import export
    from .pipeline.api.labelling import LabelIssue, Suggestion, Suggestions, TrainedModel, sample, suggest, train
    from .pipeline.api.models import Export, Model, Prediction, Result, Span, Summary, load
    from .pipeline.api.predicting import OutputFile, predict, summarize
    from .pipeline.api.publishing import Publication, publish
    from .pipeline.api.recipes import PlannedStage, run
    from .pipeline.api.scoring import Scores, score
    from .pipeline.api.shares import shares
    from .pretrain.objectives import LossTerm
    from .pretrain.zero.optimizer import Optimizer
    from .scoring.tables import Comparison, ComparisonRow, SuiteComparison

__version__ = "0.2.0"
__all__ = [  # noqa: RUF022
    "compare", "export", "load", "metric_path", "predict", "publish", "run", "sample", "score", "shares", "submit",
    "suggest", "summarize", "train",
    "Comparison", "ComparisonRow", "Export", "LabelIssue", "Model", "OutputFile", "PlannedStage", "Prediction",
    "Publication", "Result", "Scores", "Share", "Shares", "Span", "Submission", "SubmittedJob", "Suggestion",
    "Suggestions", "SuiteComparison", "Summary", "TrainedModel",
    "LossTerm", "Optimizer",
    "Failure", "Stopped", "UserError",
]  # fmt: skip

# The names that are imported on first use, by their module.
_MODULES = {
    "labelling.shares": ("Share", "Shares"),
    "pipeline.api.cluster": ("Submission", "SubmittedJob", "submit"),
    "pipeline.api.comparing": ("compare",),
    "pipeline.api.exporting": ("export",),
    "pipeline.api.labelling": ("LabelIssue", "Suggestion", "Suggestions", "TrainedModel", "sample", "suggest", "train"),
    "pipeline.api.models": ("Export", "Model", "Prediction", "Result", "Span", "Summary", "load"),
    "pipeline.api.predicting": ("OutputFile", "predict", "summarize"),
    "pipeline.api.publishing": ("Publication", "publish"),
    "pipeline.api.recipes": ("PlannedStage", "run"),
    "pipeline.api.scoring": ("Scores", "score"),
    "pipeline.api.shares": ("shares",),
    "pretrain.objectives": ("LossTerm",),
    "pretrain.zero.optimizer": ("Optimizer",),
    "scoring.tables": ("Comparison", "ComparisonRow", "SuiteComparison"),
}


def __getattr__(name: str) -> Any:
    # The import waits for the first use, so that a worker which runs one stage does not import the whole pipeline.
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module 'tuitbert' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
