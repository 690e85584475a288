"""A summarizer as a `transformers` model and pipeline. It travels with the model, as does all that it imports."""

from collections.abc import Sequence
from typing import Any

from transformers import Pipeline, PretrainedConfig, PreTrainedTokenizerFast

from ..modeling.hierarchy import Hierarchy, HierarchyShape
from ..modeling.portable import Portable
from ..modeling.word_chances import WordChances
from .coverage import CoverageSummarizer
from .selection import Reading
from .summarizer import Summarizer

COVERAGE = {"method": "coverage"}  # its whole shape


def network_of(shape: dict[str, Any]) -> Hierarchy | WordChances:
    return WordChances() if shape == COVERAGE else Hierarchy(HierarchyShape.from_dict(shape))


def summarizer_of(
    network: Hierarchy | WordChances, tokenizer: Any, reading: Reading
) -> Summarizer | CoverageSummarizer:
    if isinstance(network, WordChances):
        return CoverageSummarizer(network, reading)
    return Summarizer(network, tokenizer, reading)


class SummarizerConfig(PretrainedConfig):
    model_type = "tuitbert-summarizer"

    def __init__(self, shape: dict | None = None, reading: dict | None = None, **others: Any) -> None:
        self.shape, self.reading = shape, reading
        super().__init__(**others)


class TuitbertSummarizer(Portable):
    config_class = SummarizerConfig

    def __init__(self, config: SummarizerConfig) -> None:
        super().__init__(config)
        self.model = network_of(config.shape or {})
        self.post_init()

    def reading_with(self, tokenizer: PreTrainedTokenizerFast | None) -> Summarizer | CoverageSummarizer:
        return summarizer_of(self.model, tokenizer, Reading(**self.config.reading))

    def forward(self, documents: Sequence[str], tokenizer: PreTrainedTokenizerFast | None = None) -> list[list[str]]:
        return self.reading_with(tokenizer).summarize(documents)


class SummaryPipeline(Pipeline):
    """From a document to its `summary` and that summary's `sentences`. `k` asks for a number of them."""

    _load_tokenizer = None  # if there is one

    def __init__(self, model: Any, tokenizer: Any = None, **others: Any) -> None:
        super().__init__(model=model, tokenizer=tokenizer, **others)
        self.summarizer = model.reading_with(tokenizer)

    def _sanitize_parameters(self, k: int | None = None, **_: Any) -> Any:
        return {}, {"k": k} if k else {}, {}

    def preprocess(self, input_: Any, **_: Any) -> Any:
        return {"document": input_}

    def _forward(self, input_tensors: Any, k: Any = None, **_: Any) -> Any:
        return {"sentences": self.summarizer.summarize([input_tensors["document"]], k)[0]}

    def postprocess(self, model_outputs: Any, **_: Any) -> Any:
        return {"summary": " ".join(model_outputs["sentences"]), **model_outputs}
