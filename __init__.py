"""From raw Spanish tweets to pretrained and fine-tuned BERT models.

Each function here does what the command of its name does, and returns a typed result. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.errors import Failure, Stopped, UserError
from .scoring.evaluate_modules import metric_path

if TYPE_CHECKING:
    from .pipeline.api.cluster import Submission, SubmittedJob, submit
    from .pipeline.api.comparing import compare
    from .pipeline.api.exporting import Export, export
    from .pipeline.api.labelling import LabelIssue, Share, Suggestion, Suggestions, TrainedModel, shares, suggest, train
    from .pipeline.api.models import Model, Prediction, Result, Span, Summary, load
    from .pipeline.api.predicting import OutputFile, predict, summarize
    from .pipeline.api.publishing import Publication, publish
    from .pipeline.api.recipes import PlannedStage, run
    from .pipeline.api.scoring import Scores, score
    from .pipeline.api.tables import Comparison, ComparisonRow, SuiteComparison

__version__ = "0.2.0"
__all__ = [  # noqa: RUF022
    "compare", "export", "load", "metric_path", "predict", "publish", "run", "score", "shares", "submit", "suggest",
    "summarize", "train",
    "Comparison", "ComparisonRow", "Export", "LabelIssue", "Model", "OutputFile", "PlannedStage", "Prediction",
    "Publication", "Result", "Scores", "Share", "Span", "Submission", "SubmittedJob", "Suggestion", "Suggestions",
    "SuiteComparison", "Summary", "TrainedModel",
    "Failure", "Stopped", "UserError",
]  # fmt: skip

# The names that are imported on first use, by their module in pipeline/api/.
_MODULES = {
    "cluster": ("Submission", "SubmittedJob", "submit"),
    "comparing": ("compare",),
    "labelling": ("LabelIssue", "Share", "Suggestion", "Suggestions", "TrainedModel", "shares", "suggest", "train"),
    "models": ("Model", "Prediction", "Result", "Span", "Summary", "load"),
    "predicting": ("OutputFile", "predict", "summarize"),
    "exporting": ("Export", "export"),
    "publishing": ("Publication", "publish"),
    "recipes": ("PlannedStage", "run"),
    "scoring": ("Scores", "score"),
    "tables": ("Comparison", "ComparisonRow", "SuiteComparison"),
}


def __getattr__(name: str) -> Any:
    # The import waits for the first use, so that a worker which runs one stage does not import the whole pipeline.
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f".pipeline.api.{module}", __name__), name)
    raise AttributeError(f"module 'tuitbert' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
