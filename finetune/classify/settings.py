"""The settings of each classification method, and the table of methods.

`ClassifySettings(**keys)` returns an instance of the subclass for the key `method`, so a recipe's keys stay flat.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError, create_model, model_validator
from pydantic.fields import FieldInfo

from ...core.errors import did_you_mean
from ...core.settings import Count, Input, Names, Share
from ...corpus.settings import WHOLE_SPLIT, Lexicons
from ...tasks import MULTI_LABEL, SINGLE_LABEL, TASKS
from ..scores import track_sources
from ..settings import FinetuneSettings
from .common_settings import DEFAULT_METHOD, CommonSettings, Positive

SEARCHABLE = (
    *("lr", "epochs", "batch_size", "warmup", "weight_decay", "dropout", "class_weights", "max_length", "pooling"),
    *("layer_mix", "frozen_layers", "layer_decay", "weight_averaging", "layers", "positions", "cost", "member_weights"),
    *("method", "penalty", "distance", "phrase_weight", "teacher_weight"),
    *("compatibility", "distribution", "lexicon_weight"),
)
SEQUENCE_TASKS = tuple(name for name, task in TASKS.items() if not task.per_token)
# The keys that only some tasks can use.
TASKS_BY_KEY = {
    **dict.fromkeys(("calibrate", "tune_bias", "phrases", "teacher"), (SINGLE_LABEL,)),
    "soft_labels": (SINGLE_LABEL, MULTI_LABEL),
    **dict.fromkeys(("pooling", "folds", "average_seeds"), SEQUENCE_TASKS),
}
# The keys of `ClassifySettings` that a method takes only if its row declares this ability.
_KEYS_BY_ABILITY = {
    "learns": ("transfer", "train_on", "teacher", "corpus", "teacher_examples", "teacher_labels"),
    "depends_on_rows": ("refit", "per_variant"),
    "takes_steps": ("seeds", "average_seeds", "soft_labels", "teacher_weight"),
    "reads_phrases": ("phrases",),
}

# The types and descriptions of the keys that unrelated methods share.
ClassWeights = Annotated[bool, Field(description="Weight each class by the size of the largest class over its own.")]
Layers = Annotated[Count, Field(description="The number of layers of `te`, or of the feed-forward network of `dan`.")]
MaxLength = Annotated[
    int,
    Field(
        ge=4,
        description="Longer texts are truncated to this many tokens, or to the encoder's limit, and counted in the "
        "metrics. A tagger reads them in windows of this size.",
    ),
]
Conventions = Annotated[
    Literal["auto", "none", "robertuito", "cardiffnlp"],
    Field(
        description="The text cleaning that a hub encoder was trained with. `auto` infers it from the model's files."
    ),
]
Pooling = Annotated[
    Literal["first", "mean", "max", "label", "attention", "co-attention"] | None,
    Field(
        description="`label` attends once for each class. Default: `first`, which gives a stock model; for a "
        "ModernBERT, which is stock with `mean` too, its own choice; `mean` for `te`; `max` for `lstm` and `cnn`."
    ),
]


class ClassifySettings(CommonSettings):
    """Trains a model for its dataset's task, and scores it beside simple baselines."""

    def __new__(cls, /, **values: Any) -> "ClassifySettings":
        return object.__new__(cls.class_for(values) if cls is ClassifySettings else cls)

    @classmethod
    def model_validate(cls, obj: Any, **_: Any) -> Any:
        return ClassifySettings(**obj)

    @classmethod
    def class_for(cls, values: Mapping[str, Any]) -> "type[ClassifySettings]":
        """Return the settings class of the method, or one with the keys of all the methods that a search tries."""
        method, searched = values.get("method", DEFAULT_METHOD), _searched_methods(values.get("search"))
        if not _are_methods([method, *searched]):
            return combined_settings(*METHODS)  # whose error lists the methods
        return combined_settings(method, *searched) if searched else METHODS[method].settings

    @property
    def methods(self) -> list[str]:
        """The methods that the stage tries."""
        return _searched_methods(self.search) or [self.method]

    @property
    def trains_a_network(self) -> bool:
        return any(METHODS[name].takes_steps for name in self.methods)

    @property
    def parts(self) -> int:
        if self.folds:
            return self.folds if any(METHODS[name].takes_steps for name in self.methods) else 1
        return self.trial_count * self.seeds

    def changed(self, **changes: Any) -> "ClassifySettings":
        """Return the settings of one run: these with `changes`, without the search and the keys of other methods."""
        values = self.non_defaults | {"method": self.method, "search": {}} | changes
        if _are_methods([values["method"]]):
            values = {key: value for key, value in values.items() if values["method"] in methods_taking(key)}
        return ClassifySettings(**values)

    def task_conflict(self, task: str) -> tuple[str, str] | None:
        """Return a key that does not suit a dataset of this task, with the reason, or None if all do."""
        able = [name for name, method in METHODS.items() if task in method.tasks]
        if unable := [name for name in self.methods if name not in able]:
            return "method", f"{unable[0]} cannot do the dataset's task, {task}. Choose from: {', '.join(able)}."
        for key, tasks in TASKS_BY_KEY.items():
            if task not in tasks and key in self.non_defaults | self.search:
                return key, f"this does not apply to the dataset's task, {task}. Remove it."
        return None

    def variant_conflict(self, variants: Mapping[str, Collection[str]]) -> tuple[str, str] | None:
        """Return a key that does not suit a dataset with these variants in each split, with the reason, or None."""
        for key, known in (("train_on", variants["train"]), ("select_on", variants["dev"])):
            for variant in sorted(set(getattr(self, key)).difference(known)):
                return key, f"there is no variant '{variant}'. {did_you_mean(variant, known)}"
        if not self.per_variant:
            return None
        if whole := [name for name, each in variants.items() if WHOLE_SPLIT in each]:
            return "per_variant", f"the dataset's {whole[0]} has no variants. List its files as in {{es: FILE, mx: …}}."
        for variant in self.track_variants(variants):
            if set(track_sources(self.per_variant, variant, variants["train"])).isdisjoint(variants["dev"]):
                whose = f"of '{variant}'" if self.per_variant == "own" else "of another variant"
                return "per_variant", f"the model for '{variant}' needs rows {whose} in train and in dev."
        return None

    def track_variants(self, variants: Mapping[str, Collection[str]]) -> list[str]:
        """Return the variants that get a model, which are those that have rows to predict."""
        return sorted({each for name, names in variants.items() if name != "train" or self.folds for each in names})

    @model_validator(mode="before")
    @classmethod
    def _refuse_keys_of_other_methods(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Such a key is dropped if it has its default, as in the settings of a stored manifest."""
        search = values["search"] if isinstance(values.get("search"), dict) else {}
        if not _are_methods(tried := _searched_methods(search) or [values.get("method", DEFAULT_METHOD)]):
            return values
        foreign = [key for key in values | search if set(tried).isdisjoint(methods_taking(key))]
        for key in foreign:
            if key in search or not _is_default(values[key], cls.model_fields.get(key) or _first_field(key)):
                takers = ", ".join(methods_taking(key))
                raise ValueError(f"{key} applies to {takers}, and the method is {' or '.join(tried)}")
        return {key: value for key, value in values.items() if key not in foreign}

    @model_validator(mode="after")
    def _check_method_and_search(self) -> Self:
        if "method" not in self.search and (key := METHODS[self.method].needs) and not getattr(self, key):
            raise ValueError(f"the key {key} is required with method {self.method}")
        for key, values in self.search.items():
            if key not in SEARCHABLE:
                raise ValueError(f"search cannot vary '{key}'. {did_you_mean(key, SEARCHABLE)}")
            method = next((each for each in self.methods if each in methods_taking(key)), self.methods[0])
            for value in values if isinstance(values, list) else (values.min, values.max):
                try:
                    self.changed(**{"method": method, key: value})
                except ValidationError as error:
                    raise ValueError(f"search.{key} cannot be {value}: {error.errors()[0]['msg']}") from None
        return self


class NetworkSettings(ClassifySettings, FinetuneSettings):
    """The keys of every method that trains a network in the fine-tuning loop."""

    class_weights: ClassWeights = True
    max_length: MaxLength = 128
    weight_averaging: Share = 0.0
    """Score and keep an exponential moving average of the weights, with this decay at each step, such as 0.99."""


class AttentionSettings(NetworkSettings):
    """The keys of the networks that can pool by attention."""

    compatibility: Literal["dot", "scaled", "cosine", "bilinear", "additive", "deep", "location"] = "dot"
    """For `att-lstm`, and for pooling by `attention` or `co-attention`: how a word is scored against the query."""
    distribution: Literal["softmax", "sigmoid", "gaussian"] = "softmax"
    """For the same attention: how the scores become weights."""
    lexicons: Lexicons = {}
    """For the same attention: files of words that it is trained to attend to, under the keys that `explain` takes."""
    lexicon_weight: Positive = 0.3
    """The weight of the loss on the attention, where that on the label has 1."""

    @model_validator(mode="after")
    def _check_attention(self) -> Self:
        given = self.non_defaults.keys() | self.search.keys()
        keys = sorted(given & {"compatibility", "distribution", "lexicons", "lexicon_weight"})
        # A method without the key `pooling` always pools by attention.
        attends = getattr(self, "pooling", "attention") in ("attention", "co-attention")
        if keys and not attends and "pooling" not in self.search:
            raise ValueError(f"{keys[0]} needs pooling: attention or co-attention")
        if "lexicon_weight" in given and not self.lexicons:
            raise ValueError("lexicon_weight only applies with lexicons")
        return self


class PretrainedSettings(ClassifySettings):
    """The keys of every method that starts from a pretrained model."""

    encoder: Annotated[str | None, Input(("pretrain", "classify"), external=True)] = None
    """For `encoder`, `frozen`, `prototypes` and `zero-shot`: a stage, a REF, a folder or `hub:org/name`."""
    max_length: MaxLength = 128


class EncoderSettings(AttentionSettings, PretrainedSettings):
    default_epochs: ClassVar[int] = 3
    conventions: Conventions = "auto"
    pooling: Pooling = None
    frozen_layers: Annotated[int, Field(ge=0)] | None = None
    """Freeze the embeddings and this many of the lowest layers. Default: train everything."""
    layer_mix: bool = False
    """Freeze the whole encoder, and learn a weighted sum of its layers."""
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Layer-wise learning-rate decay: each layer learns at this share of the rate of the one above."""


class WordVectorSettings(NetworkSettings):
    """The keys of every network on word vectors."""

    vectors: Annotated[str | None, Input(("vectors",))] = None
    """For `te`, `dan`, `att-lstm`, `lstm` and `cnn`: the word vectors."""
    swap_vectors: Annotated[str | None, Input(("vectors",))] = None
    """Vectors that are aligned with those, such as another variant's, and replace them once the model is trained."""


class TeSettings(WordVectorSettings, AttentionSettings):
    default_epochs: ClassVar[int] = 20
    dropout: Share = 0.7
    pooling: Pooling = None
    layers: Layers = 1
    positions: bool = False
    """For `te`: add sinusoidal position encodings."""


class DanSettings(WordVectorSettings):
    default_epochs: ClassVar[int] = 30
    dropout: Share = 0.3
    layers: Layers = 1


class AttLstmSettings(WordVectorSettings, AttentionSettings):
    default_epochs: ClassVar[int] = 15
    dropout: Share = 0.5


class LstmCnnSettings(AttLstmSettings):
    pooling: Pooling = "max"


class EmbeddingSettings(PretrainedSettings):
    """The keys of the methods that fit a linear head on the embeddings of a frozen encoder."""

    conventions: Conventions = "auto"
    phrase_weight: Positive = 10.0
    """A label's phrases together count as this many labelled texts."""


class FrozenSettings(EmbeddingSettings):
    class_weights: ClassWeights = True
    penalty: Positive = 1.0
    """For `frozen`: the strength of the logistic regression's L2 penalty."""


class PrototypeSettings(EmbeddingSettings):
    distance: Literal["cosine", "euclidean", "hyperbolic"] = "cosine"
    """For `prototypes`: the distance by which a text is assigned to the nearest class."""


class ZeroShotSettings(PretrainedSettings):
    @model_validator(mode="after")
    def _check_phrases(self) -> Self:
        if not self.phrases:
            raise ValueError("the key phrases is required with method zero-shot")
        return self


class TfidfSettings(ClassifySettings):
    class_weights: ClassWeights = True
    cost: Positive = 0.1
    """For `tfidf`: the SVM's regularisation parameter C."""


class EnsembleSettings(ClassifySettings):
    members: Annotated[Names, Input(("classify", "export"), external=True)] = []
    """For `average`: the members of the ensemble, two or more classifiers with the same labels."""
    member_weights: list[Positive] = []
    """One weight for each member. Default: equal weights."""

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        if len(self.members) < 2:
            raise ValueError("members must name at least two classifiers")
        if len(self.member_weights) not in (0, len(self.members)):
            raise ValueError(f"member_weights needs one number for each of the {len(self.members)} members")
        return self


@dataclass(frozen=True)
class Method:
    """A row of the table of methods. Its abilities are declared here because a plan reads them without torch."""

    settings: type[ClassifySettings]
    estimator: str  # the `module:class` of its `Estimator`; a leading dot stands for the package `methods`
    tasks: tuple[str, ...]
    needs: str | None = None  # the key that names what it starts from
    learns: bool = True  # whether it is trained on the labelled rows
    depends_on_rows: bool = True  # whether it or its members are, so that other rows give another model
    takes_steps: bool = False  # whether it trains in the fine-tuning loop, on every rank, and can stop midway
    reads_phrases: bool = False
    freezes_encoder: bool = False  # whether a text has the same embedding after training as before

    @property
    def options(self) -> set[str]:
        """All the keys that it takes."""
        lacking = (key for ability, keys in _KEYS_BY_ABILITY.items() if not getattr(self, ability) for key in keys)
        return self.settings.model_fields.keys() - set(lacking)


def _on_word_vectors(settings: type[WordVectorSettings]) -> Method:
    return Method(settings, ".word_vectors:WordVectorEstimator", SEQUENCE_TASKS, "vectors", takes_steps=True)


def _on_embeddings(settings: type[EmbeddingSettings], estimator: str, tasks: tuple[str, ...]) -> Method:
    return Method(settings, estimator, tasks, "encoder", reads_phrases=True, freezes_encoder=True)


METHODS = {
    "encoder": Method(EncoderSettings, ".encoder:EncoderEstimator", tuple(TASKS), "encoder", takes_steps=True),
    "te": _on_word_vectors(TeSettings),
    "dan": _on_word_vectors(DanSettings),
    "att-lstm": _on_word_vectors(AttLstmSettings),
    "lstm": _on_word_vectors(LstmCnnSettings),
    "cnn": _on_word_vectors(LstmCnnSettings),
    "frozen": _on_embeddings(FrozenSettings, ".frozen:FrozenEstimator", SEQUENCE_TASKS),
    "prototypes": _on_embeddings(PrototypeSettings, ".frozen:PrototypeEstimator", (SINGLE_LABEL,)),
    "zero-shot": Method(
        ZeroShotSettings,
        ".frozen:ZeroShotEstimator",
        (SINGLE_LABEL,),
        "encoder",
        learns=False,
        depends_on_rows=False,
        reads_phrases=True,
    ),
    "tfidf": Method(TfidfSettings, ".linear:TfidfEstimator", SEQUENCE_TASKS),
    "average": Method(EnsembleSettings, ".ensemble:EnsembleEstimator", SEQUENCE_TASKS, "members", learns=False),
}


def methods_taking(key: str) -> list[str]:
    """Return the methods that take a key. For an unknown key that is all of them, so that pydantic reports it."""
    return [name for name, method in METHODS.items() if key in method.options] or list(METHODS)


@cache
def combined_settings(*methods: str) -> type[ClassifySettings]:
    """Return a class with the keys of all these methods. Where their defaults differ, the first method's apply."""
    fields: dict[str, Any] = {"method": (Literal[*methods], ClassifySettings.model_fields["method"])}  # pyright: ignore[reportInvalidTypeForm]
    for key in (key for name in methods for key in METHODS[name].settings.model_fields):
        if key not in ClassifySettings.model_fields:
            field = METHODS[methods[0]].settings.model_fields.get(key) or _first_field(key)
            fields[key] = field.annotation, field
    return create_model("ClassifySettings", __base__=ClassifySettings, __doc__=ClassifySettings.__doc__, **fields)


def _first_field(key: str) -> FieldInfo:
    return METHODS[methods_taking(key)[0]].settings.model_fields[key]


def _is_default(value: Any, field: FieldInfo) -> bool:
    try:  # a recipe's scalars are still strings
        return TypeAdapter(field.annotation or Any).validate_python(value) == field.default
    except ValidationError:
        return False


def _searched_methods(search: Any) -> list[Any]:
    return search["method"] if isinstance(search, dict) and isinstance(search.get("method"), list) else []


def _are_methods(names: list[Any]) -> bool:
    return all(isinstance(name, str) and name in METHODS for name in names)
