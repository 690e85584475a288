from .summarizers.loading import load_summarizer as load_summarizer  # MOVED
