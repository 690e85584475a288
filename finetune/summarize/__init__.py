"""The summarize stage, with one class for each method of training a summarizer."""
