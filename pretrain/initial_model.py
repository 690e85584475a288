"""The model that a run starts from: random, another model's weights, or a checkpoint."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
import transformers
from safetensors.torch import load_file
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from ..core.errors import UserError
from ..core.progress import warn
from ..core.ranks import Hardware
from ..inference.folders import trained_weights
from ..inference.formats import WEIGHTS, model_type
from ..modeling.families import FAMILIES
from ..modeling.heads import PretrainingModel
from ..modeling.stock import load_stock
from ..tokenizer.loading import load_tokenizer
from .data.batches import Stream
from .data.examples import Kind
from .kept import INDEX, TRAINING_WEIGHTS, checkpoint_damage, kept_checkpoints
from .objective import Objective
from .origins import shape_to_go_on_with
from .respelling import averaged, old_pieces
from .settings import PretrainSettings
from .teacher import Teacher


def branch_point(settings: PretrainSettings, tokenizer: PreTrainedTokenizerFast) -> Path | None:
    """The checkpoint that `resume_from` names. A finished run stands for its last."""
    if settings.resume_from is None:
        return None
    folder = Path(settings.resume_from)
    if not (folder / INDEX).exists():
        folder = list(kept_checkpoints(folder).values())[-1]
    if problems := checkpoint_damage(folder):
        raise UserError(f"resume_from: {folder} is damaged ({problems[0]}). Name an earlier checkpoint.")
    if (step := int(folder.name.removeprefix("step"))) >= settings.last_step:
        raise UserError(f"resume_from is at step {step}, and steps counts from the very start. Set it above {step}.")
    if load_tokenizer(folder).get_vocab() != tokenizer.get_vocab():
        raise UserError("resume_from was trained with another vocabulary. Use init, which carries the embeddings over.")
    return folder


def starting_objective(
    stream: Stream,
    tokenizer: PreTrainedTokenizerFast,
    checkpoint: Path | None,
    hardware: Hardware,
    teacher: Teacher | None,
) -> Objective:
    settings = stream.settings
    torch.manual_seed(settings.seed)
    if checkpoint:
        objective = _restored(checkpoint, settings, hardware, teacher)
    else:
        model = (_adapted if settings.init else _random)(settings, tokenizer)
        objective = Objective(model, hardware, teacher, settings.disagreement)
    if settings.pair_objective == "none" or not stream.examples.kind_sizes[: Kind.SINGLE].any():
        # ZeRO gives an unused parameter a zero gradient, and LAMB would then decay it at the full rate.
        objective.model.pooler.requires_grad_(False)
        objective.model.pair_head.requires_grad_(False)
    return objective


def _restored(checkpoint: Path, settings: PretrainSettings, hardware: Hardware, teacher: Teacher | None) -> Objective:
    shape = shape_to_go_on_with(checkpoint, settings, "resume_from")
    if settings.max_length > shape.positions:
        raise UserError(f"resume_from has {shape.positions} positions. For a greater max_length, use init.")
    objective = Objective(PretrainingModel(shape), hardware, teacher, settings.disagreement)
    load_stock(objective.model, shape, load_file(checkpoint / WEIGHTS))
    if (checkpoint / TRAINING_WEIGHTS).exists():
        parameters = objective.stock_parameters()
        for name, tensor in load_file(checkpoint / TRAINING_WEIGHTS).items():
            if name in parameters and parameters[name].shape == tensor.shape:  # a branch may have another teacher
                parameters[name].data.copy_(tensor)
    return objective


def _random(settings: PretrainSettings, tokenizer: PreTrainedTokenizerFast) -> PretrainingModel:
    model = PretrainingModel(settings.shape(len(tokenizer), settings.max_length, _pad_id(tokenizer)))
    model.word_bias.data.copy_(_unigram_logits(settings))
    return model


def _unigram_logits(settings: PretrainSettings) -> Tensor:
    """Starting from these spares the first few hundred steps the job of learning them."""
    frequencies = np.load(Path(settings.data) / "frequencies.npy") + 1
    return torch.from_numpy(np.log(frequencies / frequencies.sum()))


def _pad_id(tokenizer: PreTrainedTokenizerFast) -> int:
    return tokenizer.get_vocab().get(str(tokenizer.pad_token), 0)


def _adapted(settings: PretrainSettings, tokenizer: PreTrainedTokenizerFast) -> PretrainingModel:
    folder = Path(str(settings.init))
    old = shape_to_go_on_with(folder, settings, "init")
    positions = max(old.positions, settings.max_length)
    model = PretrainingModel(replace(old, vocab_size=len(tokenizer), positions=positions, pad_id=_pad_id(tokenizer)))
    weights = _weights_in(folder, [name for name, _ in model.named_parameters()])
    sources = old_pieces(tokenizer, load_tokenizer(folder))
    for name in weights.keys() & {"encoder.embeddings.words.weight", "word_bias"}:
        weights[name] = averaged(weights[name], sources)
    if (name := "encoder.embeddings.positions.weight") in weights:
        # RoBERTa's first rows are never read. Repeating the others keeps neighbours alike, which random ones would not.
        weights[name] = weights[name][-old.positions :][torch.arange(positions) % old.positions]
    if (name := "encoder.embeddings.segments.weight") in weights:
        weights[name] = weights[name].expand(old.segments, -1)
    if "word_transform.weight" not in weights:
        if dist.get_rank() == 0:
            warn("init: that model has no masked-word head. A new one is trained, so the masked loss starts high.")
        weights["word_bias"] = _unigram_logits(settings)
    model.load_state_dict(weights, strict=False)
    return model


def _weights_in(folder: Path, names: list[str]) -> dict[str, Tensor]:
    """Those of our parameters that the model has."""
    if not (family := FAMILIES.get(str(model_type(folder)))):
        return load_file(folder / WEIGHTS)
    # Through transformers, which knows the old names of weights.
    auto = getattr(transformers, f"AutoModelFor{family.pretraining_task}")
    weights = trained_weights(auto, folder)
    return {name: weights[theirs] for name in names if (theirs := family.weight_name(name)) in weights}
