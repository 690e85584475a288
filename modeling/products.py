from .ops import keyed_dropout as keyed_dropout  # MOVED
