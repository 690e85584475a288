from .resampling import RESAMPLES  # noqa # MOVED
from .resampling import percentile_interval as interval  # noqa # MOVED
