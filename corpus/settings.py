"""The settings of the dataset and corpus stages."""

import re
from dataclasses import replace
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from ..core.errors import did_you_mean
from ..core.settings import Count, Files, Input, Names, OneOrMany, Seed, Settings, ShardedSettings, Share, StageSettings
from ..tasks import MULTI_LABEL, REGRESSION, SINGLE_LABEL, TAGGING, TaskName
from .readers.layout import (
    COLUMN_ALIASES,
    FileLayout,
    normalize_name,
    parse_label_names,
    renames_words,
    validate_encoding,
)

WHOLE_SPLIT = "all"  # The variant that stands for all the rows of a split.
# The columns of a stored dataset that group its rows, each with the field of a record that it comes from.
GROUP_FIELDS = {"author": "author", "topic": "context", "group": "group"}
SUBMITTED_TASKS = (SINGLE_LABEL, REGRESSION)  # those whose answer fills one cell of a submission
LexiconKind = Literal["polarity", "positive", "negative", "shifters", "intensifiers"]
Lexicons = Annotated[dict[LexiconKind, Names], Files()]


def group_column(name: str) -> str | None:
    """Return the grouping column of a stored dataset that `name` stands for, such as `author` for `usuario`."""
    for column, field in (GROUP_FIELDS | {"variant": "variant"}).items():
        if normalize_name(name) in COLUMN_ALIASES.get(field, [field]):
            return column
    return None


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
        if field not in COLUMN_ALIASES:
            raise ValueError(f"there is no field '{field}'. {did_you_mean(field, COLUMN_ALIASES)}")
    return columns


Split = Annotated[dict[str, Names], BeforeValidator(_by_variant)]
Columns = Annotated[dict[str, Names | None], AfterValidator(_known_fields)]
Language = Annotated[str, StringConstraints(pattern=r"^[a-z]{2,3}$")]


class ReaderSettings(StageSettings):
    """The options of the file readers, which the dataset and corpus stages share."""

    columns: Columns = {}
    """The column or key of a field whose name is unusual, as in `{text: opinion}`, or its path, as in
    `{text: record.text}`. A list gives alternatives, a number gives the position in a table without a header, and an
    empty value leaves the field out."""
    sheet: str | None = None
    """The sheet to read from a workbook. Default: the first with a table."""
    encoding: Annotated[str, AfterValidator(validate_encoding)] | None = None
    """The encoding of text files, such as `mac_roman` or `cp850`. Default: UTF-8, UTF-16 or Windows-1252, whichever
    fits."""
    quotes: bool | None = None
    """Whether quotation marks in a CSV or TSV enclose cells (`true`) or are only text. Default: detected."""
    repair: bool = True
    """Repair mojibake and escapes that an export left in the texts, such as `QuÃ©` or `<U+2764>`."""
    documents: bool | None = None
    """Whether each `.txt` or `.md` file is one text (`true`), or has a text on each line. Default: detected."""

    def layout(self) -> FileLayout:
        named = {field: list(filter(None, names or [])) for field, names in self.columns.items()}
        options = self.model_dump(include={"encoding", "quotes", "repair", "documents"})
        return FileLayout(named, self.sheet, **options)


class SubmissionSettings(Settings):
    name: Annotated[str, Field(pattern=r"^[\w.-]*(\{variant\})?[\w.-]*\.\w+$")] | None = None
    """The name of each file of test answers, such as `run.{variant}.csv`. A `.csv` has commas, and any other tabs.
    Default: the variant, with the suffix and the delimiter of the tables that give the header."""
    header: Names | None = None
    """The headings of the id, of the context if it has a column, and of the label. `[]` gives `id<TAB>label` alone.
    Default: those that all the `gold` files have, or without any, all the test files."""

    @model_validator(mode="after")
    def _check_header(self) -> Self:
        if len(self.header or []) not in (0, 2, 3):
            raise ValueError("header names the id and the label, with the context between them if it has a column")
        return self


class DatasetSettings(ReaderSettings):
    """Reads labelled texts, or documents with their summaries, into train, dev and test splits."""

    train: Annotated[Split, Files()]
    """A list of files, folders, archives or `hub:` data sets, or a mapping from variant (such as `es`) to those."""
    dev: Annotated[Split, Files()] = {}
    """The validation files, listed like `train`. Duplicates and near duplicates of their texts are removed from train.
    Without it, a stratified part of train is held out, keeping duplicates and each author's rows on one side."""
    test: Annotated[Split, Files()] = {}
    """The test files, treated like `dev`. A variant without labels or summaries gets predictions instead of scores."""
    gold: Annotated[Names, Files()] = []
    """Files of labels. They are joined to every split by id or, without ids, line by line to the file of texts with
    a matching name."""
    task: TaskName = SINGLE_LABEL
    """The kind of label that a text has: one class, any number of labels, a number, or a tag for each word."""
    label_columns: Names = []
    """For `multi-label`, a column of 0 or 1 for each label. Without it, the label column lists a text's labels."""
    annotators: Names = []
    """A column for each annotator's label, or one that lists them all. The label is their majority, or their mean."""
    label_names: Annotated[dict[str, str], BeforeValidator(parse_label_names)] = {}
    """The names of numbered labels or tags: a list in order from 0, or a mapping from number to name. Single labels
    that are words can be renamed or merged too, by a mapping that lists them all. A submission keeps their spelling."""
    submission: SubmissionSettings = SubmissionSettings()
    decimal: Literal[".", ","] | None = None
    """For `regression`, the decimal mark, which settles a number such as `1,234`. Default: detected."""
    context: bool = False
    """Keep each text's `topic`, `context` or `parent` column, for a classifier to read beside it."""
    unlabelled: Literal["refuse", "skip"] = "refuse"
    """What to do with a row that has no label or summary, in train, in dev or in a partly labelled test variant."""
    blank: Literal["no-label", "unlabelled"] = "no-label"
    """For `multi-label`, what a blank row means, unless `annotated` marks it. A `-` always means no label."""
    like: Annotated[Names, Files()] = []
    """Files of texts from the target domain. Only the rows of train that are most similar to them are kept."""
    like_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """With `like`, the share of each label's rows to keep."""
    dev_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The share of train to hold out when `dev` is not given."""
    max_rows: dict[Literal["train", "dev", "test"], Count] = {}
    """Keep only a sample of a split, as in `{train: 2000}`."""
    seed: Seed = 0
    """The random seed for the held-out split and for sampling."""

    def layout(self) -> FileLayout:
        options = self.model_dump(include={"task", "label_columns", "annotators", "label_names", "decimal"})
        return replace(super().layout(), **options)

    @model_validator(mode="after")
    def _check_label_keys(self) -> Self:
        if self.label_columns and self.task != MULTI_LABEL:
            raise ValueError("label_columns needs task: multi-label. For annotators' labels, write annotators instead")
        given = {
            "label_columns": self.label_columns,
            "annotators": self.annotators,
            "columns": self.columns.get("label"),
        }
        if len(keys := [key for key, names in given.items() if names]) > 1:
            raise ValueError(f"{keys[0]} and {keys[1]} both say where the label is; keep one")
        if self.task == REGRESSION and self.label_names:
            raise ValueError("label_names does not apply to task: regression")
        if self.task == MULTI_LABEL and renames_words(self.label_names):
            raise ValueError("with task: multi-label, label_names can name only numbers")
        if self.task == TAGGING and (self.context or self.annotators):
            raise ValueError(f"{'context' if self.context else 'annotators'} does not apply to task: tagging")
        return self

    @model_validator(mode="after")
    def _check_submission(self) -> Self:
        if self.submission != SubmissionSettings() and self.task not in SUBMITTED_TASKS:
            raise ValueError(f"submission does not apply to task: {self.task}")
        if len(self.test) > 1 and "{variant}" not in (self.submission.name or "{variant}"):
            raise ValueError("submission.name must contain {variant}, since each variant has a file of its own")
        return self

    @model_validator(mode="after")
    def _check_like_share(self) -> Self:
        if self.like_share != type(self).model_fields["like_share"].default and not self.like:
            raise ValueError("like_share needs like, the files that the rows should resemble")
        return self


class CorpusSettings(ShardedSettings, ReaderSettings):
    """Reads tweet dumps, drops what would harm pretraining, and links each reply to its parent."""

    files: Annotated[Names, Field(min_length=1), Files()]
    """The dumps: files, folders, archives or `hub:` data sets."""
    exclude: Annotated[Names, Input(("dataset", "corpus"))] = []
    """Datasets whose dev and test tweets are removed, and older corpora whose every tweet is. They are matched by
    normalised text and by any id that is not a row number. Default: every dataset that the recipe builds or names,
    also beside a list of only corpora."""
    max_broken: Share = 0.01
    """The largest share of unreadable lines that is reported and skipped. Beyond it, the stage fails."""
    drop_retweets: bool = True
    """Drop what the source marks as a retweet, and what starts with `RT @name`."""
    languages: Annotated[list[Language], OneOrMany] = ["es"]
    """Drop tweets that their source puts in any other language. `[]` keeps all."""
    detect_language: bool = False
    """Detect the language where the source states none. This needs the `py3langid` package."""
    drop_near_duplicates: bool = True
    """Drop a tweet that has nearly the same words as an earlier one, as a bot's do."""
    similarity: Annotated[float, Field(ge=0.6, le=1)] = 0.8
    """The Jaccard similarity of their words from which two tweets are near duplicates."""
    since: date | None = None
    """The first day to keep, such as `2020-03-14`."""
    until: date | None = None
    """The last day to keep."""
    day_first: bool | None = None
    """Whether a date such as `03/04/2020` has its day first. Default: as each file's other dates or its ids show."""
    max_per_author: Count | None = None
    """Keep at most this many tweets of each author."""
    sample: Count | None = None
    """Keep only this many tweets, for a pilot."""
    seed: Seed = 0
    """The random seed for `max_per_author` and `sample`."""

    def layout(self) -> FileLayout:
        return replace(super().layout(), day_first=self.day_first)

    @model_validator(mode="before")
    @classmethod
    def _drop_unused_seed(cls, values: Any) -> Any:
        """Ignore the seed unless tweets are sampled, so that changing a recipe's seed does not rebuild the corpus."""
        if isinstance(values, dict) and not (values.get("sample") or values.get("max_per_author")):
            return {key: value for key, value in values.items() if key != "seed"}
        return values

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError(f"since ({self.since}) is later than until ({self.until})")
        return self
