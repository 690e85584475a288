"""Whether a model can be pretrained further, by its configuration alone, so that a dry run can tell."""

from dataclasses import replace
from pathlib import Path

from ..core.errors import UserError
from ..inference.formats import config_of
from ..modeling.families import shape_in
from ..modeling.shape import Shape
from .settings import PretrainSettings


def shape_to_go_on_with(folder: Path, settings: PretrainSettings, key: str) -> Shape:
    """`key` is the setting that names `folder`."""
    config = config_of(folder)
    try:
        if config.get("classifier"):
            raise ValueError("it is a classifier with a head of its own")
        if not config.get("tie_word_embeddings", True):
            raise ValueError("its output matrix is not its embeddings")
        shape = shape_in(config)
    except ValueError as error:
        raise UserError(f"{key}: the model in {folder} cannot be pretrained here, because {error}.") from None
    stated = settings.shape(shape.vocab_size, shape.positions)
    if stated.reading != shape.reading:
        raise UserError(f"{key}: objective two-way has an encoder of its own, so both runs or neither must use it.")
    if settings.disagreement and shape.heads < settings.fewest_heads:
        raise UserError(f"{key}: the model in {folder} has too few heads for disagreement.")
    for size in settings.model.chosen():
        if getattr(shape, size) != (value := getattr(stated, size)):
            raise UserError(
                f"model.{size} is {value}, but {key} has {getattr(shape, size)}. Leave the sizes out of model."
            )
    return replace(shape, dropout=settings.model.dropout, segments=2 if shape.segments == 1 else shape.segments)
