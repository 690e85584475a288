"""The settings of the export stage."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ...core.settings import Count, Input, StageSettings


class ExportSettings(StageSettings):
    """Exports a classifier or an encoder for ONNX Runtime, and checks the export against its source."""

    model: Annotated[str, Input(("classify", "pretrain"), external=True)]
    """A neural classifier or an encoder: a stage, a REF, a folder or `hub:org/name`."""
    precision: Literal["fp32", "int8"] = "fp32"
    """The precision of the weights and the matrix products. `int8` takes a quarter of the space, and is faster."""
    corpus: Annotated[str | None, Input(("corpus",))] = None
    """Trim the vocabulary to the tokens that this corpus uses, and the characters that they are made of."""
    max_vocab: Count | None = None
    """Without `corpus`, trim a larger vocabulary to about this many tokens: those that Spanish uses most."""
    data: Annotated[str | None, Input(("dataset", "corpus"), inherited_from="model")] = None
    """The texts for the check: a dataset's dev split, or a sample of a corpus. Default: the model's training data."""
    max_loss: Annotated[float, Field(ge=0)] | None = None
    """Fail if the dev score falls by more points than this, or an RMSE rises by more percent. Default: 1.5, or 300
    divided by the rows if that is more, since in a small split one text moves the score by a point."""
    min_agreement: Annotated[float, Field(ge=0, le=100)] = 85
    """Fail if its [agreement](deployment.md#exporting-to-onnx) with the source, from 0 to 100, is lower."""

    @model_validator(mode="after")
    def _check_trimming(self) -> Self:
        if self.corpus and self.max_vocab:
            raise ValueError("corpus and max_vocab both say which tokens to keep; give one")
        return self
