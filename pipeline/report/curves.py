"""Which curves a run's log gives."""

from .charts import Chart, chart
from .runs import Run

BY_STEP = {
    "Masked-word loss": {"train": "masked_loss", "held-out": "heldout_masked_loss"},
    "Pair loss": {"train": "pair_loss"},
    "Held-out pair accuracy": {"held-out": "heldout_pair_accuracy"},
    "Memory rows in use, %": {"held-out": "heldout_memory_usage"},
    "Tokens per second": {"train": "tokens_per_second"},
    "Learning rate": {"train": "lr"},
    "Gradient norm": {"train": "grad_norm"},
}
BY_EPOCH = {"Training loss": {"train": "loss"}, "Dev score": {"dev": "dev_score"}}


def curves(run: Run) -> list[Chart]:
    across, wanted = ("step", BY_STEP) if run.kind == "pretrain" else ("epoch", BY_EPOCH)
    charts = filter(None, (chart(title, run.log, across, keys) for title, keys in wanted.items()))
    # One measurement makes no curve, unless it is all that a young run has.
    return [each for each in charts if len(run.log) == 1 or max(map(len, each.series.values())) > 1]


def expected_best(run: Run) -> Chart | None:
    log = [{"trials": n, "score": score} for n, score in enumerate(run.metrics["search"]["expected_best"], 1)]
    return chart("Expected best dev score", log, "trials", {"dev": "score"})
