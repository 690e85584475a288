from .planning import continued_config as shape_to_go_on_with  # noqa # MOVED
