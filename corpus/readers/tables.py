from .delimited import DelimitedGrid  # noqa # MOVED
