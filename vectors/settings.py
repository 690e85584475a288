from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..core.settings import Count, Files, Input, Names, Seed, StageSettings

VECTORS_FILE = "vectors.safetensors"


class VectorsSettings(StageSettings):
    """Word vectors for the shallow classifiers: trained on a corpus with gensim, or read from a file."""

    corpus: Annotated[str | None, Input(("corpus",))] = None
    """The tweets to train on."""
    file: Annotated[Names, Field(max_length=1), Files()] = []
    """Instead of `corpus`: a word2vec file, text or binary, or a GloVe file."""
    align_to: Annotated[str | None, Input(("vectors",))] = None
    """Other vectors, into whose space these are rotated by the words that both have."""
    method: Literal["skip-gram", "fasttext"] = "skip-gram"
    """fastText builds a word's vector from its character n-grams too, which helps rare spellings."""
    width: Count = 300
    """Of a vector."""
    window: Count = 5
    """Words on each side that a word predicts."""
    min_count: Count = 3
    """Rarer words get no vector. Nor do those that fewer than three different tweets have."""
    vocab_size: Count = 200_000
    """The most words to keep, commonest first."""
    epochs: Count = 10
    """Passes over the corpus."""
    threads: Count = 1
    """More are faster, but their updates race, so the vectors then differ from run to run."""
    seed: Seed = 0
    """Decides the starting vectors and the sampling."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.corpus) == bool(self.file):
            raise ValueError("give either corpus or file")
        return self
