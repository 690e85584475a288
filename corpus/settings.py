import re
from dataclasses import replace
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from ..core.errors import suggest
from ..core.settings import Count, Files, Input, Names, OneOrMany, Seed, ShardedSettings, Share, StageSettings
from ..tasks import MULTI_LABEL, SINGLE_LABEL, TAGGING, TaskName
from .readers.layout import USUAL_NAMES, Layout, known_encoding, plain

WHOLE_SPLIT = "all"
LexiconKind = Literal["polarity", "positive", "negative", "shifters", "intensifiers"]
Lexicons = Annotated[dict[LexiconKind, Names], Files()]


def group_field(name: str) -> str | None:
    """The column of a stored dataset that keeps rows together, by any of its usual names."""
    fields = {"author": "author", "topic": "context", "group": "group", "variant": "variant"}
    return next((column for column, field in fields.items() if plain(name) in USUAL_NAMES.get(field, [field])), None)


def _by_variant(split: Any) -> Any:
    if not isinstance(split, dict):
        return {WHOLE_SPLIT: split}
    for variant in split:
        if not re.fullmatch(r"\w[\w.-]*", variant):
            raise ValueError(f"'{variant}' cannot name a variant; use letters, digits, '.', '-' and '_'")
    if WHOLE_SPLIT in split and len(split) > 1:
        raise ValueError(f"'{WHOLE_SPLIT}' stands for the whole split; give that variant another name")
    return split


def _known_fields(columns: dict[str, list[str] | None]) -> dict[str, list[str] | None]:
    for field in columns:
        if field not in USUAL_NAMES:
            raise ValueError(f"there is no field '{field}'. {suggest(field, USUAL_NAMES)}")
    return columns


Split = Annotated[dict[str, Names], BeforeValidator(_by_variant)]
Columns = Annotated[dict[str, Names | None], AfterValidator(_known_fields)]
Language = Annotated[str, StringConstraints(pattern=r"^[a-z]{2,3}$")]


class ReadingSettings(StageSettings):
    columns: Columns = {}
    """The column or key of a field whose name is unusual, as in `{text: opinion}`. A list gives alternatives,
    a number the position in a table without a header, and nothing leaves the field out."""
    sheet: str | None = None
    """The sheet to read from a workbook. Default: the first with a table."""
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = None
    """Of the text files, such as `mac_roman` or `cp850`. Default: UTF-8, UTF-16 or Windows-1252, whichever fits."""
    quotes: bool | None = None
    """Whether quotation marks in a CSV or TSV enclose cells (`true`) or are only text. Default: by each row's shape."""
    repair: bool = True
    """Undo what an export did to the texts, such as `QuÃ©` or `<U+2764>`."""

    def layout(self) -> Layout:
        named = {field: list(filter(None, names or [])) for field, names in self.columns.items()}
        return Layout(named, self.sheet, encoding=self.encoding, quotes=self.quotes, repair=self.repair)


class DatasetSettings(ReadingSettings):
    """Reads labelled texts, or documents with their summaries, into train, dev and test splits."""

    train: Annotated[Split, Files()]
    """A list of files, folders, archives or `hub:` data sets, or a mapping from variant (such as `es`) to those."""
    dev: Annotated[Split, Files()] = {}
    """Like `train`, which loses its copies and near copies of these texts. Without it, a stratified part of train is
    held out, with copies, near copies and one author's rows on one side."""
    test: Annotated[Split, Files()] = {}
    """Like `dev`. A variant without labels or summaries gets predictions instead of scores."""
    gold: Annotated[Names, Files()] = []
    """Files of labels, joined to every split by id or, without ids, line by line to the texts named like them."""
    task: TaskName = SINGLE_LABEL
    """What a text's label is: one class, any number of labels, a number, or a tag for each word."""
    label_columns: Names = []
    """For `multi-label`: a column of 0 or 1 for each label. Without it, the label column lists or joins them."""
    annotators: Names = []
    """A column for each annotator's label, or one that lists them all. The label is their majority, or their mean."""
    context: bool = False
    """Keep each text's `topic`, `context` or `parent` column, for a classifier to read beside it."""
    unlabelled: Literal["refuse", "skip"] = "refuse"
    """What to do with a row of train or dev that has no label or summary, and of a test variant in which others do."""
    like: Annotated[Names, Files()] = []
    """Files of texts, such as those that the model is for. Only the rows of train most like them are kept."""
    like_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """With `like`: the part of each label's rows to keep."""
    dev_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The part of train to hold out when `dev` is not given."""
    max_rows: dict[Literal["train", "dev", "test"], Count] = {}
    """Keep only a sample of a split, as in `{train: 2000}`."""
    seed: Seed = 0
    """Chooses the held-out part, and any sample."""

    def layout(self) -> Layout:
        return replace(super().layout(), task=self.task, label_columns=self.label_columns, annotators=self.annotators)

    @model_validator(mode="after")
    def _suits_the_task(self) -> Self:
        if self.label_columns and self.task != MULTI_LABEL:
            raise ValueError("label_columns needs task: multi-label. For annotators' labels, write annotators instead")
        given = {
            "label_columns": self.label_columns,
            "annotators": self.annotators,
            "columns": self.columns.get("label"),
        }
        if len(keys := [key for key, names in given.items() if names]) > 1:
            raise ValueError(f"{keys[0]} and {keys[1]} both say where the label is; keep one")
        if self.task == TAGGING and (self.context or self.annotators):
            raise ValueError(f"{'context' if self.context else 'annotators'} does not apply to task: tagging")
        return self

    @model_validator(mode="after")
    def _share_needs_files(self) -> Self:
        if self.like_share != type(self).model_fields["like_share"].default and not self.like:
            raise ValueError("like_share needs like, the files that the rows should resemble")
        return self


class CorpusSettings(ShardedSettings, ReadingSettings):
    """Reads tweet dumps, drops what would harm pretraining, and links each reply to its parent."""

    files: Annotated[Names, Field(min_length=1), Files()]
    """The dumps: files, folders, archives or `hub:` data sets."""
    exclude: Annotated[Names, Input(("dataset",))] = []
    """Datasets whose dev and test tweets are kept out, by id and by normalised text. Default: every dataset that
    the recipe builds or names."""
    max_broken: Share = 0.01
    """Unreadable lines are reported and skipped. The stage fails when they exceed this share."""
    drop_retweets: bool = True
    """Drop what the source marks as a retweet, and what starts with `RT @name`."""
    languages: Annotated[list[Language], OneOrMany] = ["es"]
    """Drop tweets that their source puts in any other language. `[]` keeps all."""
    detect_language: bool = False
    """Where the source states no language, ask a detector. Needs the `py3langid` package."""
    drop_near_duplicates: bool = True
    """Drop a tweet that has nearly the same words as an earlier one, as a bot's do."""
    similarity: Annotated[float, Field(ge=0.6, le=1)] = 0.8
    """The share of two tweets' words that both must have to be near duplicates."""
    since: date | None = None
    """The first day to keep, such as `2020-03-14`."""
    until: date | None = None
    """The last day to keep."""
    max_per_author: Count | None = None
    """Keep at most this many tweets of each author."""
    sample: Count | None = None
    """Keep only this many tweets, for a pilot."""
    seed: Seed = 0
    """Chooses the tweets for `max_per_author` and `sample`."""

    @model_validator(mode="before")
    @classmethod
    def _without_idle_seed(cls, values: Any) -> Any:
        """A recipe's seed reaches every stage, and must not rebuild a corpus that draws nothing."""
        if isinstance(values, dict) and not (values.get("sample") or values.get("max_per_author")):
            return {key: value for key, value in values.items() if key != "seed"}
        return values

    @model_validator(mode="after")
    def _dates_in_order(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError(f"since ({self.since}) is later than until ({self.until})")
        return self
