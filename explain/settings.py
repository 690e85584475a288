from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..core.settings import Count, Input, Names, OneOrMany, Seed, StageSettings
from ..corpus.settings import Lexicons
from .audits import AUDITS

HEADS_FILE, WORDS_FILE, TEXTS_FILE = "heads.json", "words.tsv", "texts.jsonl"


class ExplainSettings(StageSettings):
    """Finds the heads and words that a classifier relies on, on a sample of the dev split."""

    classifier: Annotated[str, Input(("classify",), external=True)]
    """A fine-tuned BERT, ALBERT or `te`: a stage, a REF, a folder or `hub:org/name`."""
    data: Annotated[str, Input(("dataset",))]
    """The labelled texts. The test split is never read, and train is read only by `audits`."""
    lexicons: Lexicons = {}
    """Files of words under `positive`, `negative`, `shifters` or `intensifiers`; under `polarity`, files with both."""
    rows: Count = 500
    """The most texts to explain, as a stratified sample."""
    ablation_rows: Count | None = None
    """How many of those texts head ablation is scored on. Default: fewer for a larger model, and at least 64."""
    head_sets: Annotated[int, Field(ge=0)] = 128
    """In a model of more than 8 heads, the most sets of several heads to ablate."""
    seed: Seed = 0
    """The seed of the sample, and of the words that are removed at random."""
    audits: Annotated[list[Literal[*AUDITS]], OneOrMany] = []  # pyright: ignore[reportInvalidTypeForm]
    """Further tests of the classifier: any of `triggers`, `authors`, `likeness` and `pruning`."""
    trigger_words: Count = 3
    """For `triggers`: the number of words in each class's trigger."""
    start: Annotated[str | None, Input(("pretrain", "classify", "vectors"), external=True)] = None
    """For `authors` and `pruning`, which train the classifier again: its `encoder`, or its `vectors`."""
    group_by: Literal["author", "topic", "variant", "group"] = "author"
    """For `authors`: the groups to keep apart. For an annotator, name that column `group` in the dataset."""
    variants: Annotated[Names, Field(max_length=2)] = []
    """For `likeness` and `pruning`: the two variants to compare. Default: the two largest."""
    compare_with: Annotated[str | None, Input(("pretrain", "classify"), external=True)] = None
    """For `likeness`: another encoder or classifier to compare with."""
    pruning_rounds: Annotated[int, Field(ge=1, le=8)] = 4
    """For `pruning`: how many times half of the remaining weights are pruned."""

    @model_validator(mode="after")
    def _keys_match_audits(self) -> Self:
        for key, field in type(self).model_fields.items():
            takers = [name for name, audit in AUDITS.items() if key in audit.options]
            asked = [name for name in takers if name in self.audits]
            if takers and not asked and getattr(self, key) != field.default:
                raise ValueError(f"{key} only applies when audits has {' or '.join(takers)}")
            if key == "start" and asked and not self.start:
                raise ValueError(
                    f"the audit {asked[0]} needs start, the encoder or vectors that the classifier began from"
                )
        if len(set(self.variants)) < len(self.variants):
            raise ValueError("variants names the same variant twice")
        return self
