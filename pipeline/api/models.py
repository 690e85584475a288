"""The Python interface, which `tuitbert` exports. docs/python.md describes it."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import UserError
from ...inference.formats import CONFIG, GRAPH, WEIGHTS
from ..run import models
from ..store.scores import checked_record
from ..store.store import Store

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ...inference.classifier import Classifier
    from ...inference.loading import Embeds
    from ...inference.selection import Summarizing

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    text: str
    label: str


@dataclass(frozen=True)
class Prediction:
    """The fields that the model's task does not give are empty, or None."""

    label: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    in_domain: bool | None = None  # None unless the model is calibrated
    labels: list[str] | None = None
    value: float | None = None
    spans: list[Span] | None = None


@dataclass(frozen=True)
class Summary:
    summary: str
    sentences: list[str]


@dataclass(frozen=True)
class Result:
    ref: str
    path: Path
    metrics: dict[str, Any]


class Model:
    """Made by `load`. The weights are read at the first call that needs them."""

    def __init__(self, found: models.Model) -> None:
        self._found = found

    def __repr__(self) -> str:
        return f"<tuitbert.Model {self._found.label}>"

    @property
    def task(self) -> str:
        return self._classifier.task.name

    @property
    def labels(self) -> list[str]:
        return list(self._classifier.task.names)

    def predict(self, texts: str | Iterable[str], contexts: str | Iterable[str] | None = None) -> list[Prediction]:
        """`contexts`, one for each text, are for a classifier that was trained with them."""
        texts, contexts = _listed(texts), None if contexts is None else _listed(contexts)
        if contexts is not None and len(contexts) != len(texts):
            raise UserError(f"There are {len(texts)} texts and {len(contexts)} contexts. Give one for each, or ''.")
        return list(map(_prediction, self._classifier.answers(texts, contexts)))

    def summarize(self, documents: str | Iterable[str], k: int | None = None) -> list[Summary]:
        """With `k`, that many sentences; otherwise the length that was chosen in training."""
        if k is not None and not (isinstance(k, Integral) and k >= 1):
            raise UserError(f"k must be a whole number of at least 1, and is {k!r}.")
        return [Summary(" ".join(each), each) for each in self._summarizer.summarize(_listed(documents), k)]

    def embed(self, texts: str | Iterable[str]) -> "NDArray[np.float32]":
        """[texts, width]: the mean of the encoder's final states."""
        return self._embedder.embed(_listed(texts))

    @cached_property
    def _classifier(self) -> "Classifier":
        return self._found.classifier()

    @cached_property
    def _summarizer(self) -> "Summarizing":
        return self._found.summarizer("es")

    @cached_property
    def _embedder(self) -> "Embeds":
        return self._found.embedder()


def load(model: Location, *, store: Location | None = None, device: str | None = None) -> Model:
    """A REF, a folder or `hub:org/name`. By default on a GPU if there is one."""
    name = model if isinstance(model, str) else str(_path("model", model).absolute())
    if device not in (None, "cpu"):
        from ...inference.neural import chosen_device

        chosen_device(device)
    return Model(models.Model(name, _path("store", store) if store else None, device))


ModelLike = Location | Model | Result


def resolve_model(model: ModelLike, store: Location | None) -> models.Model:
    """Find a model without loading its weights. A `Model` or a `Result` knows its own store."""
    if isinstance(model, Model):
        return model._found
    if isinstance(model, Result):
        return models.Model(model.ref, model.path.parents[1])
    return load(model, store=store)._found


def model_files(model: ModelLike) -> list[Path]:
    """Return the files that a model's folder may hold, which no output may replace."""
    if isinstance(model, Model):
        source = model._found.source
        folders = [source.path] if source else []
    else:
        folders = [model.path if isinstance(model, Result) else _path("model", model)]
    names = (CONFIG, WEIGHTS, GRAPH, "tokenizer.json", "tokenizer_config.json")
    return [folder / name for folder in folders for name in names]


def run(
    recipe: Location,
    *stages: str,
    overrides: Mapping[str, Any] | None = None,
    store: Location | None = None,
    force: bool = False,
    yes: bool = False,
) -> dict[str, Result]:
    """As `tuitbert run`. `overrides` maps `"stage.key"` to a value."""
    from ..run.plan import Plan
    from ..run.recipe import Recipe
    from ..run.runner import run_plan

    if not all(isinstance(stage, str) for stage in stages):
        raise UserError("Give each stage's name as an argument of its own, as in run(recipe, *names).")
    if not isinstance(overrides or {}, Mapping):
        raise UserError("overrides must map settings to values, as in {'encoder.steps': 200}.")
    changes = [
        f"{key}={json.dumps(value, ensure_ascii=False, default=_plain)}" for key, value in (overrides or {}).items()
    ]
    opened = Store(_path("store", store) if store else None)
    plan = Plan(Recipe(_path("recipe", recipe), changes), opened, stages, force)
    built = run_plan(plan, yes)
    return {name: Result(each.ref, each.folder, checked_record(each)["metrics"]) for name, each in built.items()}


def _prediction(answer: dict[str, Any]) -> Prediction:
    if "spans" in answer:
        return Prediction(spans=[Span(**each) for each in answer["spans"]])
    return Prediction(**answer)


def _path(what: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise UserError(f"The {what} must be a name or a path, not {type(value).__name__}.")
    return Path(value)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    if not isinstance(value, os.PathLike | date):
        raise UserError(f"overrides: {value!r} cannot be the value of a setting.")
    return os.fspath(value) if isinstance(value, os.PathLike) else value.isoformat()


def _listed(texts: str | Iterable[str]) -> list[str]:
    # A table or a dict is iterable too, but over its names.
    is_table = isinstance(texts, Mapping) or hasattr(texts, "columns") or getattr(texts, "ndim", 1) != 1
    if not isinstance(texts, str) and (is_table or isinstance(texts, bytes) or not isinstance(texts, Iterable)):
        remedy = "Pass one column, as in table['text']." if is_table else "Write a missing text as ''."
        raise UserError(f"Expected a text or a list of texts, not {type(texts).__name__}. {remedy}")
    listed = [texts] if isinstance(texts, str) else list(texts)
    for place, text in enumerate(listed):
        if not isinstance(text, str):
            raise UserError(f"Item {place} is {text!r}, which is not a text. Write a missing one as ''.")
    # Half an emoji, as a cut tweet may end in, has no UTF-8.
    return [text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for text in listed]
