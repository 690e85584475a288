from ...core.stage import WORKER_ENVIRONMENT  # noqa # MOVED
