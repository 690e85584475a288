from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ...core.settings import Count, Input
from ..settings import FinetuneSettings

_ONLY_EXTRACTIVE = ("k", "max_words", "freeze_encoder", "positions", "window", "dropout")


class SummarizeSettings(FinetuneSettings):
    """Learns from (document, summary) pairs to pick a document's key sentences, or to write its summary."""

    data: Annotated[str, Input(("dataset",))]
    """The pairs."""
    encoder: Annotated[str | None, Input(("pretrain",), external=True)] = None
    """A BERT or ALBERT. `shte` takes only its tokenizer, `sha-nn` its word vectors too, and `coverage` none.
    `abstractive` also takes a RoBERTa, a ModernBERT or a sequence-to-sequence model."""
    method: Literal["supervised", "siamese", "shte", "sha-nn", "coverage", "abstractive"] = "supervised"
    """See the page on summarization."""
    language: Literal["es", "en"] = "es"
    """For sentence splitting and ROUGE."""
    k: Count | None = None
    """The most sentences in a summary. Default: whichever of 1 to 5 is best on dev."""
    max_words: Annotated[int, Field(ge=0)] | None = None
    """Stop short of `k` sentences rather than exceed this; 0 for no limit. Default: chosen on dev along with `k`."""
    block_trigrams: bool = False
    """Pass over a sentence that shares three consecutive words with one already chosen. `abstractive` repeats no
    three tokens."""
    freeze_encoder: bool = True
    """Train only what sits on the pretrained encoder, which then reads each sentence just once."""
    positions: Literal["sentences", "words", "both", "none"] = "sentences"
    """Where sine-cosine positions are added. Only `shte` adds any to words; `sha-nn` has none."""
    head: Annotated[int, Field(ge=0)] | None = None
    """For `siamese` and `shte`, the head whose attention ranks sentences, from 0. Default: the mean of all."""
    window: Count = 40
    """The most sentences read together. Training uses a document's first window, and summarizing all of them."""
    max_length: Annotated[int, Field(ge=4)] = 96
    """A sentence is judged by this many of its tokens, and always output whole. `abstractive` reads this many of
    a document, and by default 512."""
    beams: Count = 4
    """For `abstractive`: the width of the beam search."""
    epochs: Count | None = None
    """Passes over train. Default: 6, or as many more as give enough steps."""
    lr: Annotated[float, Field(gt=0)] | None = None
    """The peak rate. Default: 0.001, 0.005 for `coverage`, or as for `classify` when the encoder is trained."""

    @property
    def usual_epochs(self) -> int:
        return 6

    @model_validator(mode="before")
    @classmethod
    def _with_method_defaults(cls, values: Any) -> Any:
        writes = isinstance(values, dict) and values.get("method") == "abstractive"
        return {"max_length": 512, "block_trigrams": True} | values if writes else values

    @model_validator(mode="after")
    def _method_fits(self) -> Self:
        if self.method == "coverage" and self.encoder:
            raise ValueError("coverage takes no encoder; remove it")
        if self.method != "coverage" and not self.encoder:
            raise ValueError(f"{self.method} needs an encoder; name one, or use the method coverage")
        if self.head is not None and self.method not in ("siamese", "shte"):
            raise ValueError(f"head applies to siamese and shte, not {self.method}")
        for key in _ONLY_EXTRACTIVE if self.method == "abstractive" else ["beams"]:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} does not apply to the method {self.method}; remove it")
        return self
