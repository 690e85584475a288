from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..core.settings import Count, Files, Input, Names, Seed, StageSettings

VECTORS_FILE = "vectors.safetensors"


class VectorsSettings(StageSettings):
    """Trains word vectors for the shallow classifiers on a corpus with gensim, or reads them from a file."""

    corpus: Annotated[str | None, Input(("corpus",))] = None
    """The tweets to train on."""
    file: Annotated[Names, Field(max_length=1), Files()] = []
    """Instead of `corpus`: a word2vec file, text or binary, or a GloVe file."""
    align_to: Annotated[str | None, Input(("vectors",))] = None
    """Other vectors to align these with, by orthogonal Procrustes on the words that both have."""
    method: Literal["skip-gram", "fasttext"] = "skip-gram"
    """fastText builds a word's vector from its character n-grams too, which helps rare spellings."""
    width: Count = 300
    """The dimension of a vector."""
    window: Count = 5
    """The number of context words on each side of a word."""
    min_count: Count = 3
    """A word gets a vector only if it occurs this many times, and in at least three different tweets."""
    vocab_size: Count = 200_000
    """The most words to keep, commonest first."""
    epochs: Count = 10
    """The number of passes over the corpus."""
    threads: Count = 1
    """More threads are faster, but their updates race, so the vectors then differ from run to run."""
    seed: Seed = 0
    """The seed of the initial vectors and the sampling."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.corpus) == bool(self.file):
            raise ValueError("give either corpus or file")
        return self
