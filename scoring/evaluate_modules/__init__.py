"""Our metrics as local modules of the `evaluate` library, which need no download.

`evaluate.load` takes the path of a script and copies it to a cache, so each script here only imports its class from
`metrics.py` by its absolute name. `evaluate` itself, which imports torch, is imported only when a script is loaded.
"""

from pathlib import Path

from ...core.errors import UserError, did_you_mean

METRIC_NAMES = ("classification", "multi-label", "regression", "tagging", "rouge")


def metric_path(name: str) -> str:
    """Return the path from which `evaluate.load` loads one of our metrics.

    The names are `classification`, `multi-label`, `regression`, `tagging` and `rouge`.
    """
    if name not in METRIC_NAMES:
        raise UserError(f"There is no metric module '{name}'. {did_you_mean(name, METRIC_NAMES)}")
    return str(Path(__file__).with_name(f"{name.replace('-', '_')}.py"))
