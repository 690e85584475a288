from ..cli.texts import peek  # noqa # MOVED
