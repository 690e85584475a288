from typing import Annotated, Literal

from pydantic import Field

from ...core.settings import Input
from ..settings import FinetuneSettings


class ClassifySettings(FinetuneSettings):
    """Fine-tunes an encoder on a labelled dataset, and keeps the epoch with the best dev macro-F1."""

    data: Annotated[str, Input(("dataset",))]
    """The labelled texts. All variants are trained on together."""
    encoder: Annotated[str, Input(("pretrain", "classify"), external=True)]
    """A stage, a REF, a folder or `hub:org/name`."""
    method: Literal["encoder"] = "encoder"
    """A linear layer on the encoder's first token, trained with the whole encoder."""
    class_weights: bool = True
    """Weight each class by the size of the largest over its own."""
    max_length: Annotated[int, Field(ge=4)] = 128
    """Longer texts are cut to this many tokens, or to the encoder's limit, and counted in the metrics."""
