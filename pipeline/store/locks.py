from ...core.locks import Busy, locked  # noqa # MOVED
