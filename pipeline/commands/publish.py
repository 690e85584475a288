from ..cli.models import publish  # noqa # MOVED
