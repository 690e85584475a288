"""The loaders of classifiers and embedders of any stored format. They import only what that format needs."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError, listed
from ..core.files import read_json
from ..scoring.domain import Domain
from .classifier import Classifier
from .formats import DOMAIN, format_of, role_of, variant_folders


class SupportsEmbed(Protocol):
    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]: ...


def load_embedder(folder: Path, device: str | None = None) -> SupportsEmbed:
    if not (embedder := format_of(folder).embedder):
        raise UserError(f"{folder} has no single encoder. Name an encoder, or a classifier fine-tuned from one.")
    return resolve_name(embedder)(folder, device)


def load_classifier(folder: Path, device: str | None = None) -> Classifier:
    if role_of(folder) != "classifier":
        raise UserError(f"{folder} is not a classifier. Fine-tune it with a classify stage first.")
    if variants := list(variant_folders(folder)):
        raise UserError(
            f"{folder} holds a model for each of {listed(variants)}. Name one after a slash, as in NAME/{variants[0]}."
        )
    classifier = resolve_name(format_of(folder).classifier)(folder, device)
    classifier.domain = load_domain(folder)
    return classifier


def load_domain(folder: Path) -> Domain | None:
    try:
        return Domain(**read_json(folder / DOMAIN)) if (folder / DOMAIN).exists() else None
    except (ValueError, TypeError) as error:
        raise UserError(f"{folder / DOMAIN} cannot be read: {error}") from None
