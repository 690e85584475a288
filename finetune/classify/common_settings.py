"""The keys of the classify stage that belong to no one method: its data, its validation and its search."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from ...core.settings import Count, Input, Names, Seed, Settings, StageSettings, TrainingResources
from ...corpus.settings import group_column
from ...tasks import TASKS

DEFAULT_METHOD = "encoder"
_VARIANT_KEYS = {"transfer", "train_on", "select_on"}
_DATA_KEYS = {"folds", "calibrate", "search", "tune_bias", "refit", "teacher", "per_variant", *_VARIANT_KEYS}
_METRICS = dict.fromkeys([*(name for task in TASKS.values() for name in task.metrics), "harmonic_f1", "mae", "loss"])

Positive = Annotated[float, Field(gt=0)]


class Range(Settings):
    """An interval that a search samples, uniformly or log-uniformly."""

    min: int | float
    max: int | float
    log: bool = False

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min >= self.max or (self.log and self.min <= 0):
            raise ValueError("min must be below max, and with log above 0")
        return self


class CommonSettings(StageSettings):
    model_config = ConfigDict(defer_build=True)  # a command uses one or two of the subclasses

    data: Annotated[str | None, Input(("dataset",))] = None
    """The labelled texts, required unless `phrases` describe the labels. A dataset's `context` is read after each."""
    method: str = DEFAULT_METHOD
    """See the page on fine-tuning. The methods on word vectors have their own default `epochs` and `dropout`."""
    teacher: Annotated[str | None, Input(("classify", "export"), external=True)] = None
    """A classifier or an ensemble to distil. Its probabilities on `corpus` are learnt beside the labels of `data`."""
    corpus: Annotated[str | None, Input(("corpus",))] = None
    """The tweets that the teacher labels."""
    teacher_examples: Count | None = None
    """The most tweets to draw from the corpus. Default: all."""
    teacher_weight: Positive = 1.0
    """For a network, the sample weight of a teacher's tweet. A labelled tweet of the largest class has 1."""
    teacher_labels: dict[str, str] = {}
    """A mapping from the teacher's label names to the data's, where they differ."""
    soft_labels: bool = False
    """For a network, train on each label's share of the annotators' votes instead of their majority."""
    phrases: dict[Annotated[str, Field(min_length=1)], Annotated[Names, Field(min_length=1)]] = {}
    """For `frozen` and `prototypes`, one or more typical texts for each label. A new label adds a class.
    For `zero-shot`, the phrases that would follow a text of that label."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Cross-validate on train and dev together, without selecting an epoch, and then train on all their rows."""
    group_by: str | None = None
    """With `folds`, a further column whose rows must share a fold: `topic`, `variant` or `group`. Duplicates, near
    duplicates and one author's rows always do."""
    calibrate: bool = False
    """Calibrate the probabilities on held-out rows, and mark the texts that are unlike the training texts."""
    train_on: Names = []
    """The variants to train on. Default: all."""
    select_on: Names = []
    """The dev variants that select the model. Default: those of `train_on` that dev has, else all."""
    per_variant: Literal["own", "others"] | None = None
    """Train a model for each variant, and score them as one system. Each is trained and selected on its variant's own
    rows (a monolingual track), or on those of all the others (a cross-lingual one)."""
    select_by: Annotated[str, Field(pattern=rf"^({'|'.join(_METRICS)}|f1:.+)$")] | None = None
    """The metric that selects the epoch, bias, trial and seed: `macro_f1`, `harmonic_f1`, `accuracy`, `loss` or
    `f1:LABEL`. Other tasks take their own metrics. It is also the one shown. Default: the task's main metric."""
    tune_bias: bool = False
    """Shift each class's logit to raise `select_by` on dev."""
    refit: bool = False
    """Train once more, on train and dev, on the same schedule and up to the selected epoch, and keep that model.
    An `average` is selected on its members' dev predictions from before their refit."""
    seed: Seed = 0
    """The seed of the new head's weights, the order of the examples, the dropout, the folds and the search."""
    seeds: Count = 1
    """Train with this many seeds from `seed`, report their mean and standard deviation, and keep the best on dev."""
    average_seeds: bool = False
    """Keep the ensemble of all the `seeds` instead of the best one. With `refit`, each is refitted."""
    search: dict[str, Annotated[list[Any], Field(min_length=1)] | Range] = {}
    """A hyperparameter search: for each key a list of values, or `{min, max, log}`. The best mean dev score wins."""
    trials: Count = 8
    """The most trials of the search."""
    transfer: bool = False
    """Also train on each variant alone, and score that model on every other variant."""
    resources: TrainingResources = TrainingResources()
    """How the result is computed. Changing it never causes a rebuild."""

    @property
    def trial_count(self) -> int:
        sizes = (len(values) if isinstance(values, list) else self.trials for values in self.search.values())
        return min(self.trials, math.prod(sizes))

    @property
    def non_defaults(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    @model_validator(mode="after")
    def _check_data(self) -> Self:
        given = self.non_defaults.keys()
        if self.data is None and len(self.phrases) < 2:
            raise ValueError("the key data is required, unless phrases describe at least two labels")
        if self.data is None and (keys := sorted(given & _DATA_KEYS)):
            raise ValueError(f"{keys[0]} needs labelled texts; name a dataset under data")
        if self.teacher and not self.corpus:
            raise ValueError("teacher needs corpus, the tweets for it to label")
        if not self.teacher and (keys := [key for key in given if key.startswith(("teacher_", "corpus"))]):
            raise ValueError(f"{keys[0]} only applies with teacher")
        if self.teacher and (self.folds or self.transfer):
            raise ValueError("a teacher passes on what it learnt of every fold and variant; remove folds or transfer")
        return self

    @model_validator(mode="after")
    def _check_variants_and_seeds(self) -> Self:
        if self.per_variant and (keys := sorted(self.non_defaults.keys() & _VARIANT_KEYS)):
            raise ValueError(f"per_variant decides which variants each model learns; remove {keys[0]}")
        if self.average_seeds and self.seeds < 2:
            raise ValueError("average_seeds needs at least 2 seeds")
        return self

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        if self.group_by and not self.folds:
            raise ValueError("group_by needs folds")
        if self.group_by and not group_column(self.group_by):
            raise ValueError(
                "group_by is author, topic, variant or group. For another column, write group here, "
                f"and in the dataset columns: {{group: {self.group_by}}}"
            )
        if self.folds and (keys := sorted(self.non_defaults.keys() & {"seeds", "refit", "transfer", "swap_vectors"})):
            raise ValueError(f"{keys[0]} needs a dev split, and folds leaves none; remove one of the two")
        if self.folds == 2 and (self.search or self.tune_bias):
            raise ValueError("search and tune_bias need at least 3 folds, for nested cross-validation")
        return self
