"""The settings of the summarize stage, and its table of methods."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from ...core.settings import Count, Input
from ..settings import FinetuneSettings

# The keys that only the hierarchical networks read.
NETWORK_KEYS = ("freeze_encoder", "positions", "window")


@dataclass(frozen=True)
class MethodSpec:
    trainer: str  # the `module:Class` in this package, named as text so that reading a recipe imports no torch
    refused_keys: tuple[str, ...] = ("head", "beams", "cut_clauses")
    defaults: dict[str, Any] = field(default_factory=dict)
    encoder: Literal["required", "optional", "refused"] = "required"


METHODS = {
    "compressive": MethodSpec(
        "compressive:CompressiveMethod",
        refused_keys=("head", "beams", *NETWORK_KEYS),
        defaults={"max_words": 0},  # it predicts each summary's length
        encoder="optional",
    ),
    "coverage": MethodSpec("coverage:CoverageMethod", encoder="refused"),
    "supervised": MethodSpec("hierarchical:SupervisedMethod"),
    "siamese": MethodSpec("hierarchical:SiameseMethod", refused_keys=("beams", "cut_clauses")),
    "shte": MethodSpec("hierarchical:ShteMethod", refused_keys=("beams", "cut_clauses")),
    "sha-nn": MethodSpec("hierarchical:ShaNnMethod"),
    "abstractive": MethodSpec(
        "abstractive:AbstractiveMethod",
        refused_keys=("head", "k", "max_words", "dropout", "cut_clauses", *NETWORK_KEYS),
        defaults={"max_length": 512, "block_trigrams": True},
    ),
}


class SummarizeSettings(FinetuneSettings):
    """Trains an extractive or an abstractive summarizer on (document, summary) pairs."""

    default_epochs: ClassVar[int] = 6
    data: Annotated[str, Input(("dataset",))]
    """The dataset of documents and their summaries."""
    encoder: Annotated[str | None, Input(("pretrain",), external=True)] = None
    """Any encoder that `classify` takes. It is optional for `compressive`, and `coverage` takes none. `shte` takes only
    its tokenizer, and `sha-nn` its word embeddings too. `abstractive` takes a stock BERT, ALBERT, RoBERTa or
    ModernBERT, or a sequence-to-sequence model."""
    method: Literal[*METHODS] = "compressive"  # pyright: ignore[reportInvalidTypeForm]
    """The page on summarization compares the methods. With `freeze_encoder`, `positions` or `window` set, the default
    is `supervised`."""
    cut_clauses: bool = True
    """For `compressive`, whether a chosen sentence may lose asides and trailing clauses. If not, it stays verbatim."""
    stem: bool = False
    """Stem the words for the reported ROUGE, as papers on CNN/DailyMail do."""
    seeds: Count = 1
    """Train with this many seeds from `seed`, report their mean and standard deviation, and keep the best on dev."""
    language: Literal["es", "en"] = "es"
    """The language for sentence splitting and ROUGE."""
    k: Count | None = None
    """The most sentences in a summary. Default: whichever of 1 to 5 is best on dev."""
    max_words: Annotated[int, Field(ge=0)] | None = None
    """Take fewer than `k` sentences rather than exceed this many words; 0 sets no limit. Default: 0 for `compressive`,
    and otherwise chosen on dev along with `k`."""
    block_trigrams: bool = False
    """Skip a sentence that shares three consecutive words with one already chosen. For `abstractive` it forbids
    repeating three tokens, and is on by default."""
    freeze_encoder: bool = True
    """Train only the layers above the pretrained encoder, which then encodes each sentence just once."""
    positions: Literal["sentences", "words", "both", "none"] = "sentences"
    """Where sinusoidal position encodings are added. Only `shte` adds any to words, and `sha-nn` has none."""
    head: Annotated[int, Field(ge=0)] | None = None
    """For `siamese` and `shte`, the attention head that ranks sentences, counted from 0. Default: the mean of all."""
    window: Count = 40
    """The most sentences encoded together. Training uses a document's first window, and summarizing uses them all."""
    max_length: Annotated[int, Field(ge=4)] = 96
    """A sentence is scored by this many of its tokens, and is always output whole. `abstractive` reads this many tokens
    of a document, by default 512."""
    beams: Count = 4
    """For `abstractive`, the width of the beam search."""
    epochs: Count | None = None
    """The number of passes over train. Default: 6, or more if that gives too few steps."""
    lr: Annotated[float, Field(gt=0)] | None = None
    """The peak learning rate. Default: 0.001, 0.005 for `compressive` and `coverage`, or as for `classify` if the
    encoder is trained."""

    @model_validator(mode="before")
    @classmethod
    def _with_method_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        default = "supervised" if values.keys() & {*NETWORK_KEYS} else cls.model_fields["method"].default
        values = {"method": default} | values
        spec = METHODS.get(str(values["method"]))
        return spec.defaults | values if spec else values

    @property
    def trains_a_network(self) -> bool:
        return bool(self.encoder)

    @model_validator(mode="after")
    def _check_method_keys(self) -> Self:
        spec = METHODS[self.method]
        if self.encoder and spec.encoder == "refused":
            raise ValueError(f"{self.method} takes no encoder; remove it")
        if spec.encoder == "required" and not self.encoder:
            raise ValueError(f"{self.method} needs an encoder; name one, or use the method compressive")
        for key in spec.refused_keys:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} does not apply to the method {self.method}; remove it")
        return self
