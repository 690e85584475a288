from .markup import escape_controls as printable  # noqa # MOVED
