from ..cli.printing import print_table  # noqa # MOVED
