from .method import SummarizationMethod as Summarization  # noqa # MOVED
