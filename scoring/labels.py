from .classification import most_probable  # noqa # MOVED
