"""From raw Spanish tweets to pretrained and fine-tuned BERT models."""

from typing import TYPE_CHECKING, Any

from .core.errors import Failure, Stopped, UserError
from .scoring.evaluate_modules import metric_path

if TYPE_CHECKING:
    from .pipeline.api.labelling import LabelIssue, Share, Suggestion, Suggestions, TrainedModel, shares, suggest, train
    from .pipeline.api.models import Model, Prediction, Result, Span, Summary, load, run

__version__ = "0.2.0"
__all__ = ["Failure", "Model", "Prediction", "Result", "Span", "Stopped", "Summary", "UserError", "load", "run"]
__all__ += ["LabelIssue", "Share", "Suggestion", "Suggestions", "TrainedModel", "shares", "suggest", "train"]
__all__ += ["metric_path"]


def __getattr__(name: str) -> Any:
    # On first use, so that a worker which needs one stage does not import the whole pipeline.
    if name not in __all__:
        raise AttributeError(f"module 'tuitbert' has no attribute '{name}'")
    from .pipeline.api import labelling, models

    return getattr(models if hasattr(models, name) else labelling, name)
