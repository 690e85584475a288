from .heuristics.repairs import FORMULA  # noqa # MOVED
