import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from ...core.errors import suggest
from ...core.settings import Count, Input, Names, Settings, Share
from ...corpus.settings import Lexicons, group_field
from ...tasks import TASKS
from ..settings import FinetuneSettings
from .methods import ATTENTION, METHODS, methods_with

SEARCHABLE = (
    *("lr", "epochs", "batch_size", "warmup", "weight_decay", "dropout", "class_weights", "max_length", "pooling"),
    *("layer_mix", "frozen_layers", "layer_decay", "weight_averaging", "layers", "positions", "cost", "member_weights"),
    *("method", "penalty", "distance", "phrase_weight", "teacher_weight"),
    *("compatibility", "distribution", "lexicon_weight"),
)
CHOOSERS = dict.fromkeys([*(name for task in TASKS.values() for name in task.metrics), "harmonic_f1", "mae", "loss"])
_NEED_DATA = {"folds", "calibrate", "search", "tune_bias", "refit", "transfer", "train_on", "select_on", "teacher"}


class Range(Settings):
    min: int | float
    max: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min >= self.max or (self.log and self.min <= 0):
            raise ValueError("min must be below max, and with log above 0")
        return self


class ClassifySettings(FinetuneSettings):
    """Trains a model for its dataset's task, and scores it beside simple baselines."""

    data: Annotated[str | None, Input(("dataset",))] = None
    """The labelled texts; only `phrases` can do without. If the dataset keeps a `context`, it is read after each."""
    method: Literal[*METHODS] = "encoder"  # pyright: ignore[reportInvalidTypeForm]
    """See the page on classification. Those on word vectors have their own default `epochs` and `dropout`."""
    encoder: Annotated[str | None, Input(("pretrain", "classify"), external=True)] = None
    """For `encoder`, `frozen`, `prototypes` and `zero-shot`: a stage, a REF, a folder or `hub:org/name`."""
    vectors: Annotated[str | None, Input(("vectors",))] = None
    """For `te`, `dan`, `att-lstm`, `lstm` and `cnn`: the word vectors."""
    swap_vectors: Annotated[str | None, Input(("vectors",))] = None
    """Vectors aligned with those, such as another variant's, that take their place once the model is trained."""
    members: Annotated[Names, Input(("classify", "export"), external=True)] = []
    """For `average`: two or more classifiers with the same labels."""
    member_weights: list[Annotated[float, Field(gt=0)]] = []
    """One for each member. Default: equal."""
    teacher: Annotated[str | None, Input(("classify", "export"), external=True)] = None
    """A classifier, an average too, whose answers on `corpus` are learnt beside the labels of `data`."""
    corpus: Annotated[str | None, Input(("corpus",))] = None
    """The tweets that the teacher labels."""
    teacher_examples: Count | None = None
    """The most tweets to draw from the corpus. Default: all."""
    teacher_weight: Annotated[float, Field(gt=0)] = 1.0
    """For a network: what one of the teacher's tweets counts, where a labelled one of the largest class counts 1."""
    teacher_labels: dict[str, str] = {}
    """From the teacher's names for its labels to the data's, where they differ."""
    class_weights: bool = True
    """Weight each class by the size of the largest over its own."""
    soft_labels: bool = False
    """For a network: learn each label's share of the annotators' votes, and not only their majority."""
    max_length: Annotated[int, Field(ge=4)] = 128
    """Longer texts are cut to this many tokens, or to the encoder's limit, and counted in the metrics.
    A tagger reads them in windows of this size."""
    pooling: Literal["first", "mean", "max", "label", "attention", "co-attention"] | None = None
    """`label` attends once for each class. Default: `first`, which gives a stock model; for a ModernBERT, which is
    stock with `mean` too, its own choice; `mean` for `te`; `max` for `lstm` and `cnn`."""
    compatibility: Literal["dot", "scaled", "cosine", "bilinear", "additive", "deep", "location"] = "dot"
    """For `att-lstm`, and pooling by `attention` or `co-attention`: how a word is scored against the query."""
    distribution: Literal["softmax", "sigmoid", "gaussian"] = "softmax"
    """Likewise: how the scores become weights."""
    lexicons: Lexicons = {}
    """Likewise: files of words that the attention is drawn to, under the keys that `explain` takes."""
    lexicon_weight: Annotated[float, Field(gt=0)] = 0.3
    """What the loss on the attention counts beside that on the label."""
    frozen_layers: Annotated[int, Field(ge=0)] | None = None
    """Leave the embeddings and this many lower layers as they are. Default: train everything."""
    layer_mix: bool = False
    """Freeze the whole encoder, and learn a weighted sum of its layers."""
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Each layer learns at this share of the rate of the one above."""
    weight_averaging: Share = 0.0
    """Score and keep a moving average of the weights, with this decay at each step, such as 0.99."""
    conventions: Literal["auto", "none", "robertuito", "cardiffnlp"] = "auto"
    """The cleaning that a hub encoder was trained with, added to its tokenizer. `auto` goes by the model's files."""
    layers: Count = 1
    """Of `te`, or of the feed-forward network of `dan`."""
    positions: bool = False
    """For `te`: add sine-cosine positions."""
    cost: Annotated[float, Field(gt=0)] = 0.1
    """For `tfidf`: the SVM's C."""
    penalty: Annotated[float, Field(gt=0)] = 1.0
    """For `frozen`: the strength of the logistic regression's L2 penalty."""
    distance: Literal["cosine", "euclidean", "hyperbolic"] = "cosine"
    """For `prototypes`: the geometry in which a text goes to the nearest class."""
    phrases: dict[Annotated[str, Field(min_length=1)], Annotated[Names, Field(min_length=1)]] = {}
    """For `frozen` and `prototypes`: from a label to one or more texts typical of it. A new label adds a class.
    For `zero-shot`: what would follow a text of that label."""
    phrase_weight: Annotated[float, Field(gt=0)] = 10.0
    """A label's phrases together count as this many labelled texts."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Cross-validate on train and dev together, choosing no epoch, and then train on all of them."""
    group_by: str | None = None
    """With `folds`: copies, near copies and one author's rows always share a fold. This names a further column whose
    rows do too: `topic`, `variant` or `group`."""
    calibrate: bool = False
    """Fit the probabilities on held-out rows, and mark the texts that are unlike those trained on."""
    train_on: Names = []
    """The variants to train on. Default: all."""
    select_on: Names = []
    """The dev variants that choose. Default: those of `train_on` that dev has, else all."""
    select_by: Annotated[str, Field(pattern=rf"^({'|'.join(CHOOSERS)}|f1:.+)$")] | None = None
    """What chooses the epoch, bias, trial and seed: `macro_f1`, `harmonic_f1`, `accuracy`, `loss` or `f1:LABEL`.
    Other tasks take their own metrics. Default: the task's chief metric."""
    tune_bias: bool = False
    """Shift each class's logit to raise `select_by` on dev."""
    refit: bool = False
    """Train once more, on train and dev, on the same schedule and up to the chosen epoch, and keep that model."""
    seeds: Count = 1
    """Train with this many seeds from `seed`, report their mean and spread, and keep the best on dev."""
    search: dict[str, Annotated[list[Any], Field(min_length=1)] | Range] = {}
    """From a setting to a list of values, or to `{min, max, log}`. The trial with the best mean dev score wins."""
    trials: Count = 8
    """The most trials of the search."""
    transfer: bool = False
    """Also train on each variant alone, and score on every other."""

    @property
    def usual_epochs(self) -> int:
        return METHODS[self.method].usual_epochs

    @property
    def trial_count(self) -> int:
        sizes = (len(values) if isinstance(values, list) else self.trials for values in self.search.values())
        return min(self.trials, math.prod(sizes))

    @property
    def parts(self) -> int:
        if self.folds:
            return self.folds if any(METHODS[name].takes_steps for name in self.methods) else 1
        return self.trial_count * self.seeds

    @property
    def methods(self) -> list[str]:
        """Those that are tried."""
        return searched if isinstance(searched := self.search.get("method"), list) else [self.method]

    def changed(self, **changes: Any) -> Self:
        """The settings of one run. Those that are for another of the methods tried fall away."""
        values, method = self._given() | {"search": {}} | changes, changes.get("method", self.method)
        return self.model_validate({key: value for key, value in values.items() if not self._for_others(key, method)})

    def objection_to(self, task: str) -> tuple[str, str] | None:
        """The key that does not suit a dataset of this task, and why."""
        able = TASKS[task].methods or list(METHODS)
        if unable := [method for method in self.methods if method not in able]:
            return "method", f"{unable[0]} cannot do the dataset's task, {task}. Choose from: {', '.join(able)}."
        if keys := [key for key in TASKS[task].lacks if key in self._given() or key in self.search]:
            return keys[0], f"this does not apply to the dataset's task, {task}. Remove it."
        return None

    def _given(self) -> dict[str, Any]:
        """What differs from the method's defaults."""
        usual = {key: field.default for key, field in type(self).model_fields.items()} | METHODS[self.method].defaults
        return {key: value for key, value in self if value != usual[key]}

    def _for_others(self, key: str, method: Any) -> bool:
        return method in list(METHODS) and method not in methods_with(key)

    @model_validator(mode="before")
    @classmethod
    def _with_method_defaults(cls, values: Any) -> Any:
        method = METHODS.get(str(values.get("method"))) if isinstance(values, dict) else None
        return method.defaults | values if method else values

    @model_validator(mode="after")
    def _suits_the_method(self) -> Self:
        for key in [*self._given(), *self.search]:
            if all(self._for_others(key, method) for method in self.methods):
                tried = " or ".join(self.methods)
                raise ValueError(f"{key} applies to {', '.join(methods_with(key))}, and the method is {tried}")
        if "method" in self.search:
            return self  # each trial is checked in its turn
        if (key := METHODS[self.method].needs) and not getattr(self, key):
            raise ValueError(f"the key {key} is required with method {self.method}")
        if self.method == "zero-shot" and not self.phrases:
            raise ValueError("the key phrases is required with method zero-shot")
        if self.method == "average" and len(self.members) < 2:
            raise ValueError("members must name at least two classifiers")
        if len(self.member_weights) not in (0, len(self.members)):
            raise ValueError(f"member_weights needs one number for each of the {len(self.members)} members")
        return self

    @model_validator(mode="after")
    def _has_rows_for_its_choices(self) -> Self:
        given = self._given().keys()
        if self.data is None and len(self.phrases) < 2:
            raise ValueError("the key data is required, unless phrases describe at least two labels")
        if self.data is None and (keys := sorted(given & _NEED_DATA)):
            raise ValueError(f"{keys[0]} needs labelled texts; name a dataset under data")
        if self.group_by and not self.folds:
            raise ValueError("group_by needs folds")
        if self.group_by and not group_field(self.group_by):
            raise ValueError(
                "group_by is author, topic, variant or group. For another column, write group here, "
                f"and in the dataset columns: {{group: {self.group_by}}}"
            )
        if self.folds and (keys := sorted(given & {"seeds", "refit", "transfer", "swap_vectors"})):
            raise ValueError(f"{keys[0]} goes by a dev split, and folds leaves none; remove one of the two")
        if self.folds == 2 and (self.search or self.tune_bias):
            raise ValueError("to choose within each fold, search and tune_bias need at least 3 folds")
        return self

    @model_validator(mode="after")
    def _attends_if_told_how(self) -> Self:
        given = self._given().keys() | self.search.keys()
        attends = self.method == "att-lstm" or self.pooling in ("attention", "co-attention")
        if not attends and not self.search.keys() & {"method", "pooling"} and (keys := sorted(given & set(ATTENTION))):
            raise ValueError(f"{keys[0]} needs pooling: attention or co-attention")
        if "lexicon_weight" in given and not self.lexicons:
            raise ValueError("lexicon_weight only applies with lexicons")
        return self

    @model_validator(mode="after")
    def _teacher_has_tweets(self) -> Self:
        if self.teacher and not self.corpus:
            raise ValueError("teacher needs corpus, the tweets for it to label")
        if not self.teacher and (keys := [key for key in self._given() if key.startswith(("teacher_", "corpus"))]):
            raise ValueError(f"{keys[0]} only applies with teacher")
        if self.teacher and (self.folds or self.transfer):
            raise ValueError("a teacher passes on what it learnt of every fold and variant; remove folds or transfer")
        return self

    @model_validator(mode="after")
    def _search_is_valid(self) -> Self:
        for key, values in self.search.items():
            if key not in SEARCHABLE:
                raise ValueError(f"search cannot vary '{key}'. {suggest(key, SEARCHABLE)}")
            method = next(each for each in self.methods if not self._for_others(key, each))
            for value in values if isinstance(values, list) else (values.min, values.max):
                try:
                    self.changed(**{"method": method, key: value})
                except ValidationError as error:
                    raise ValueError(f"search.{key} cannot be {value}: {error.errors()[0]['msg']}") from None
        return self
