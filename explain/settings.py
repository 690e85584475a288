from typing import Annotated, Literal

from pydantic import Field

from ..core.settings import Count, Files, Input, Names, Seed, StageSettings

HEADS_FILE, WORDS_FILE, TEXTS_FILE = "heads.json", "words.tsv", "texts.jsonl"

LexiconKind = Literal["polarity", "positive", "negative", "shifters", "intensifiers"]


class ExplainSettings(StageSettings):
    """Finds the heads and words that a classifier relies on, from a sample of the dev split."""

    classifier: Annotated[str, Input(("classify",), external=True)]
    """A fine-tuned BERT, ALBERT or `te`: a stage, a REF, a folder or `hub:org/name`."""
    data: Annotated[str, Input(("dataset",))]
    """The labelled texts. Only dev is read."""
    lexicons: Annotated[dict[LexiconKind, Names], Files()] = {}
    """Files of words under `positive`, `negative`, `shifters` or `intensifiers`; under `polarity`, files with both."""
    rows: Count = 500
    """The most texts to read, sampled in proportion to their labels."""
    ablation_rows: Count | None = None
    """How many of those are scored with heads off. Default: fewer the larger the model, and at least 64."""
    head_sets: Annotated[int, Field(ge=0)] = 128
    """With more than 8 heads, the most sets of several heads to switch off."""
    seed: Seed = 0
    """Chooses the sample, and the words that are removed at random."""
