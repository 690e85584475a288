from ..cli.models import compare  # noqa # MOVED
