"""What a fine-tuning stage reports to its trackers once its model has been scored."""

from ..core.settings import StageSettings
from ..core.stage import Context, Metrics
from ..core.tracking import TrackedRun, export_tensorboard
from .scores import scores_in


def track_scores(metrics: Metrics, settings: StageSettings, context: Context) -> None:
    """Report the saved model's scores, such as `dev/all/macro_f1`, to the run that has the stage's own name."""
    scores = {
        f"{split}/{variant}/{metric}": value
        for split, by_variant in scores_in(metrics).items()
        for variant, by_metric in by_variant.items()
        for metric, value in by_metric.items()
    }
    with TrackedRun(settings, context, context.work) as tracked:
        tracked.log(scores)
    export_tensorboard(context)
