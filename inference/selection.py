from .summarizers.base import ExtractiveSummarizer as Extractor  # noqa # MOVED
from .summarizers.base import Lead as Lead  # MOVED
from .summarizers.base import Summarizer as Summarizing  # noqa # MOVED
