"""Loading a model, and using it on texts in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import UserError
from ...inference.formats import CONFIG, ENCODER_SHARD, GRAPH, HEAD_SHARD, WEIGHTS
from ..store.store import Store
from .arguments import PathLike, as_path, is_table, open_store, require_count
from .handle import ModelHandle

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Span:
    """A stretch of a text that a tagger labelled. `text` is the original text from `start` to `end`."""

    start: int
    end: int
    text: str
    label: str


@dataclass(frozen=True)
class Prediction:
    """A model's answer for one text. The fields that its task does not give are empty or None."""

    label: str = ""  # the most probable class of a single-label model
    scores: dict[str, float] = field(default_factory=dict)  # the probability of each label
    in_domain: bool | None = None  # whether the text resembles the training data of a calibrated model
    labels: list[str] | None = None  # those that a multi-label model assigns
    value: float | None = None  # the output of a regression
    spans: list[Span] | None = None
    # These three are set for a record that was read from a file.
    id: str | None = None
    text: str | None = None
    kept: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        filled = (f"{name}={value!r}" for name, value in vars(self).items() if value not in (None, "", {}))
        return f"Prediction({', '.join(filled)})"


@dataclass(frozen=True)
class Summary:
    """The summary of one document, as one string and as sentences. `id` is set if it was read from a file."""

    summary: str
    sentences: list[str]
    id: str | None = None


@dataclass(frozen=True)
class Result:
    """The artifact that a stage built or reused. Every function that takes a model takes it too."""

    ref: str  # such as `encoder@v2`
    path: Path
    metrics: dict[str, Any] = field(repr=False)
    headline: str = field(default="", compare=False, kw_only=True)  # the main metrics, as `tuitbert run` prints them


@dataclass(frozen=True)
class Export:
    """An exported model. It is path-like, so every function that takes a model takes it too."""

    path: Path
    metrics: dict[str, Any] = field(repr=False)  # `check` has its agreement with the source, and both scores
    headline: str
    store: Path = field(repr=False)  # the source's store, which knows the rows that it was trained on

    def __fspath__(self) -> str:
        return str(self.path)


class Model:
    """A classifier, summarizer or encoder, as `load` returns it. Its weights are read once, on first use.

    The methods take raw text: one string, or any iterable of strings. They return one item for each, in order.
    """

    def __init__(self, handle: ModelHandle) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"<tuitbert.Model {self._handle.label}>"

    @property
    def task(self) -> str:
        """A classifier's task: `single-label`, `multi-label`, `regression` or `tagging`."""
        return self._handle.classifier.task.name

    @property
    def labels(self) -> list[str]:
        """A classifier's labels, or a tagger's types of span."""
        return list(self._handle.classifier.task.names)

    def predict(self, texts: str | Iterable[str], contexts: str | Iterable[str] | None = None) -> list[Prediction]:
        """Classify texts. A model that was trained with contexts needs one for each text, which may be ''."""
        texts, contexts = _as_texts(texts), None if contexts is None else _as_texts(contexts)
        if contexts is not None and len(contexts) != len(texts):
            raise UserError(f"There are {len(texts)} texts and {len(contexts)} contexts. Give one for each, or ''.")
        return list(map(as_prediction, self._handle.classifier.answers(texts, contexts)))

    def summarize(self, documents: str | Iterable[str], k: int | None = None) -> list[Summary]:
        """Summarize documents in `k` sentences each, or by default at the length that was chosen in training."""
        require_count("k", k)
        return [Summary(" ".join(each), each) for each in self._handle.summarizer().summarize(_as_texts(documents), k)]

    def embed(self, texts: str | Iterable[str]) -> "NDArray[np.float32]":
        """Return the mean of the encoder's last hidden states for each text, as an array of [texts, width]."""
        return self._handle.embedder.embed(_as_texts(texts))


ModelLike = PathLike | Model | Result


def load(model: ModelLike, *, store: PathLike | None = None, device: str | None = None) -> Model:
    """Find a model and verify its files. It runs on `device`, such as `cpu` or `cuda:1`, or by default on any GPU."""
    if device not in (None, "cpu"):
        from ...inference.neural import resolve_device

        resolve_device(device)
    return Model(ModelHandle(model_name(model), store_of(model, store), device))


def resolve_model(model: ModelLike, store: PathLike | None) -> ModelHandle:
    """Return a handle on a model, without loading its weights."""
    return (model if isinstance(model, Model) else load(model, store=store))._handle


def model_name(model: ModelLike, store: Store | None = None) -> str:
    """Return the MODEL that names `model` in a recipe. If `store` is not its own, that is its folder, not its REF."""
    if not isinstance(model, Model | Result):
        # A Path is always a folder, even if an artifact has the same name.
        return model if isinstance(model, str) else str(as_path(model, "model").absolute())
    is_elsewhere = store and store.root.resolve() != store_of(model, None).root.resolve()
    if isinstance(model, Result):
        return str(model.path) if is_elsewhere else model.ref
    return str(stored.folder) if is_elsewhere and (stored := model._handle.stored) else model._handle.name


def store_of(model: ModelLike, store: PathLike | None) -> Store:
    """Return the store in which to find `model`. What a function has returned knows its own."""
    if isinstance(model, Model):
        return model._handle.store
    if isinstance(model, Export):
        return Store(model.store)
    return Store(model.path.parents[1]) if isinstance(model, Result) else open_store(store)


def model_files(model: ModelLike) -> list[Path]:
    """Return the files that a model's folder may hold, which no output may replace."""
    folder = Path(model_name(model)).expanduser()
    names = (CONFIG, WEIGHTS, ENCODER_SHARD, HEAD_SHARD, GRAPH, "tokenizer.json", "tokenizer_config.json")
    return [folder / name for name in names]


def as_prediction(answer: dict[str, Any], **record: Any) -> Prediction:
    """Return a classifier's answer as a `Prediction`, with any fields of its record."""
    if "spans" in answer:
        answer = {"spans": [Span(**each) for each in answer["spans"]]}
    return Prediction(**answer, **record)


def _as_texts(texts: str | Iterable[str]) -> list[str]:
    from ftfy.fixes import fix_surrogates

    if is_table(texts) or isinstance(texts, bytes) or not isinstance(texts, Iterable):
        remedy = "Pass one column, as in table['text']." if is_table(texts) else "Write a missing text as ''."
        raise UserError(f"Expected a text or a list of texts, not {type(texts).__name__}. {remedy}")
    items = [texts] if isinstance(texts, str) else list(texts)
    for index, text in enumerate(items):
        if not isinstance(text, str):
            remedy = "Write a missing one as '', or give the whole frame to tuitbert.predict, which passes over those"
            raise UserError(f"Item {index} is {text!r}, which is not a text. {remedy}.")
    # A truncated tweet may end in half an emoji, which UTF-8 cannot encode.
    return list(map(fix_surrogates, items))
