import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ..core.settings import Files, Input, Names, Seed, Share, StageSettings

WHOLE_SPLIT = "all"


def _by_variant(split: Any) -> Any:
    if not isinstance(split, dict):
        return {WHOLE_SPLIT: split}
    for variant in split:
        if not re.fullmatch(r"\w[\w.-]*", variant):
            raise ValueError(f"'{variant}' cannot name a variant; use letters, digits, '.', '-' and '_'")
    if WHOLE_SPLIT in split and len(split) > 1:
        raise ValueError(f"'{WHOLE_SPLIT}' stands for the whole split; give that variant another name")
    return split


Split = Annotated[dict[str, Names], BeforeValidator(_by_variant)]


class DatasetSettings(StageSettings):
    """Reads labelled texts, or documents with their summaries, into train, dev and test splits."""

    train: Annotated[Split, Files()]
    """A list of files, folders or tar archives, or a mapping from variant (such as `es`, `mx`) to files."""
    dev: Annotated[Split, Files()] = {}
    """Like `train`. Without it, a stratified part of train is held out."""
    test: Annotated[Split, Files()] = {}
    """Like `train`. A variant without labels or summaries gets predictions instead of scores."""
    gold: Annotated[Names, Files()] = []
    """Files of labels, joined to every split by id."""
    context: bool = False
    """Keep each text's `topic`, `context` or `parent` column, for a classifier to read beside it."""
    dev_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The part of train to hold out when `dev` is not given."""
    seed: Seed = 0
    """Chooses the held-out part."""


class CorpusSettings(StageSettings):
    """Reads tweet dumps, removes duplicates and links each reply to its parent."""

    files: Annotated[Names, Field(min_length=1), Files()]
    """The dumps."""
    exclude: Annotated[Names, Input(("dataset",))] = []
    """Datasets whose dev and test tweets are kept out, by id and by normalised text."""
    max_broken: Share = 0.01
    """Unreadable lines are reported and skipped. The stage fails when they exceed this share."""
