from .classification import most_probable  # noqa # MOVED

Scores = dict[str, float]
