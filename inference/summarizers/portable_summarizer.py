"""An extractive summarizer as a `transformers` model and pipeline, for `trust_remote_code`.

This module and all that it imports are copied into the model's folder.
"""

from collections.abc import Sequence
from typing import Any

from transformers import Pipeline, PretrainedConfig, PreTrainedTokenizerFast

from ...modeling.portable import TuitbertPreTrainedModel
from .base import SummaryOptions
from .compressive import CompressiveSummarizer, SalienceScorer
from .coverage import CoverageSummarizer, WordScorer
from .hierarchical import HierarchicalSummarizer
from .networks import NETWORKS, HierarchicalConfig, HierarchicalModel

TrainedExtractive = HierarchicalSummarizer | CoverageSummarizer
SummarizerNetwork = HierarchicalModel | WordScorer | SalienceScorer


def build_network(shape: dict[str, Any]) -> SummarizerNetwork:
    """`shape` has the fields of a `HierarchicalConfig`, or only the method if the network has no encoder."""
    networks = NETWORKS | {"coverage": WordScorer, "compressive": SalienceScorer}
    return networks[shape["method"]](*([HierarchicalConfig.from_dict(shape)] if "encoder" in shape else []))


def build_summarizer(network: SummarizerNetwork, tokenizer: Any, options: dict) -> TrainedExtractive:
    if isinstance(network, SalienceScorer):
        return CompressiveSummarizer(network, tokenizer, SummaryOptions(**options))
    if isinstance(network, WordScorer):
        return CoverageSummarizer(network, SummaryOptions(**options))
    return HierarchicalSummarizer(network, tokenizer, SummaryOptions(**options))


class SummarizerConfig(PretrainedConfig):
    model_type = "tuitbert-summarizer"

    def __init__(self, shape: dict | None = None, reading: dict | None = None, **others: Any) -> None:
        self.shape, self.reading = shape, reading
        super().__init__(**others)


class TuitbertSummarizer(TuitbertPreTrainedModel):
    config_class = SummarizerConfig

    def __init__(self, config: SummarizerConfig) -> None:
        super().__init__(config)
        self.model = build_network(config.shape or {})
        self.post_init()

    def forward(self, documents: Sequence[str], tokenizer: PreTrainedTokenizerFast | None = None) -> list[list[str]]:
        return build_summarizer(self.model, tokenizer, self.config.reading).summarize(documents)


class SummaryPipeline(Pipeline):
    """Returns a document's `summary` and its `sentences`. The argument `k` sets the number of sentences."""

    _load_tokenizer = None  # the tokenizer is optional, since a summarizer may have no encoder

    def __init__(self, model: Any, tokenizer: Any = None, **others: Any) -> None:
        super().__init__(model=model, tokenizer=tokenizer, **others)
        self.summarizer = build_summarizer(model.model, tokenizer, model.config.reading)

    def _sanitize_parameters(self, k: int | None = None, **_: Any) -> Any:
        return {}, {"k": k} if k else {}, {}

    def preprocess(self, input_: Any, **_: Any) -> Any:
        return {"document": input_}

    def _forward(self, input_tensors: Any, k: Any = None, **_: Any) -> Any:
        return {"sentences": self.summarizer.summarize([input_tensors["document"]], k)[0]}

    def postprocess(self, model_outputs: Any, **_: Any) -> Any:
        return {"summary": " ".join(model_outputs["sentences"]), **model_outputs}
