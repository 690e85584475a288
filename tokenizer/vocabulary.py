from .serialization import SPECIAL_TOKENS as SPECIAL  # noqa # MOVED
from .settings import MIN_TWEETS_METRIC as SCREENED  # noqa # MOVED
