"""A summarizer as a `transformers` model and pipeline. It travels with the model, as does all that it imports."""

from collections.abc import Sequence
from typing import Any

from transformers import Pipeline, PreTrainedConfig, PreTrainedTokenizerFast

from ..modeling.hierarchy import Hierarchy, HierarchyShape
from ..modeling.portable import Portable
from .summarizer import Reading, Summarizer


class SummarizerConfig(PreTrainedConfig):
    model_type = "tuitbert-summarizer"

    def __init__(self, shape: dict | None = None, reading: dict | None = None, **others: Any) -> None:
        self.shape, self.reading = shape, reading
        super().__init__(**others)


class TuitbertSummarizer(Portable):
    config_class = SummarizerConfig

    def __init__(self, config: SummarizerConfig) -> None:
        super().__init__(config)
        self.model = Hierarchy(HierarchyShape.from_dict(config.shape or {}))
        self.post_init()

    def reading_with(self, tokenizer: PreTrainedTokenizerFast) -> Summarizer:
        return Summarizer(self.model, tokenizer, Reading(**self.config.reading))

    def forward(self, documents: Sequence[str], tokenizer: PreTrainedTokenizerFast) -> list[list[str]]:
        return self.reading_with(tokenizer).summarize(documents)


class SummaryPipeline(Pipeline):
    """From a document to its `summary` and that summary's `sentences`. `k` asks for a number of them."""

    _load_tokenizer = True

    def __init__(self, model: Any, tokenizer: Any, **others: Any) -> None:
        super().__init__(model=model, tokenizer=tokenizer, **others)
        self.summarizer: Summarizer = model.reading_with(tokenizer)

    def _sanitize_parameters(self, k: int | None = None, **_: Any) -> Any:
        return {}, {"k": k} if k else {}, {}

    def preprocess(self, input_: Any, **_: Any) -> Any:
        return {"document": input_}

    def _forward(self, input_tensors: Any, k: Any = None, **_: Any) -> Any:
        return {"sentences": self.summarizer.summarize([input_tensors["document"]], k)[0]}

    def postprocess(self, model_outputs: Any, **_: Any) -> Any:
        return {"summary": " ".join(model_outputs["sentences"]), **model_outputs}
