from .resampling import design_effect  # noqa # MOVED
from .resampling import widen_interval as widened  # noqa # MOVED
