from ..garbage import size_of  # noqa # MOVED
