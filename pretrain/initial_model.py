"""The model that a run starts from: random weights, another model's weights (`init`), or a checkpoint."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from ..core.distributed import Hardware
from ..core.errors import UserError
from ..core.stage import Context
from ..inference.folders import load_weights, trained_weights
from ..inference.formats import WEIGHTS, model_type
from ..modeling.families import FAMILIES
from ..modeling.heads import PretrainingModel
from ..modeling.stock import load_stock
from ..tokenizer.serialization import load_tokenizer
from .checkpoint_index import TRAINING_WEIGHTS, checkpoint_damage, last_checkpoint
from .checkpoints import TrainerState
from .data.examples import ExampleKind
from .data.loader import DataLoader
from .data.mixture import piece_frequencies
from .embedding_transfer import source_pieces, transfer_embeddings
from .objectives import ModelWithLoss
from .planning import continued_config
from .settings import PretrainSettings
from .skip_gram import start_from_skip_gram

MAX_HEAD_WARMUP = 200


def branch_point(settings: PretrainSettings, tokenizer: PreTrainedTokenizerFast) -> Path | None:
    """Return the checkpoint that `resume_from` names, if any. A finished run stands for its last checkpoint."""
    if settings.resume_from is None:
        return None
    folder = last_checkpoint(Path(settings.resume_from))
    if problems := checkpoint_damage(folder):
        raise UserError(f"resume_from: {folder} is damaged ({problems[0]}). Name an earlier checkpoint.")
    if (step := int(folder.name.removeprefix("step"))) >= settings.last_step:
        raise UserError(f"resume_from is at step {step}, and steps counts from the very start. Set it above {step}.")
    if load_tokenizer(folder).get_vocab() != tokenizer.get_vocab():
        raise UserError("resume_from was trained with another vocabulary. Use init, which carries the embeddings over.")
    return folder


def initial_model(
    loader: DataLoader,
    tokenizer: PreTrainedTokenizerFast,
    checkpoint: Path | None,
    context: Context,
    hardware: Hardware,
) -> tuple[ModelWithLoss, TrainerState]:
    """Return the model, and the state of a new run. A checkpoint has its own state, which `restore` reads."""
    settings, supplied, new_pieces = loader.settings, None, []
    torch.manual_seed(settings.seed)
    if checkpoint:
        model = load_checkpoint(checkpoint, settings)
    elif settings.init:
        model, supplied, new_pieces = from_pretrained(settings, tokenizer)
    else:
        model = _from_scratch(settings, tokenizer)
        if settings.embeddings == "skip-gram":
            start_from_skip_gram(model, settings, context, hardware)
    module = ModelWithLoss(model, settings, context, hardware)
    if checkpoint:
        _load_training_heads(module, checkpoint)
    elif settings.init and loader.emoji:
        # From a zero bias, the quickest way to learn the classes' shares is to give every tweet the same state.
        module.heads.get_parameter("emoji.head.bias").data.copy_(torch.from_numpy(loader.emoji.log_priors()))
    if settings.pair_objective == "none" or not loader.examples.kind_sizes[: ExampleKind.SINGLE].any():
        # ZeRO gives an unused parameter a zero gradient, and LAMB would then decay it at the full rate.
        module.model.pooler.requires_grad_(False)
        module.model.pair_head.requires_grad_(False)
    return module, TrainerState() if supplied is None else _with_head_warmup(module, supplied, new_pieces, settings)


def _with_head_warmup(
    module: ModelWithLoss, supplied: set[Tensor], new_pieces: list[int], settings: PretrainSettings
) -> TrainerState:
    """Return a state whose first steps train only what is new. Its random gradients would else disturb all the rest."""
    by_piece = {module.model.encoder.embeddings.words.weight, module.model.word_bias} if new_pieces else set()
    untrained = {
        name: new_pieces if parameter in supplied else None
        for name, parameter in module.stored_parameters().items()
        if parameter.requires_grad and (parameter not in supplied or parameter in by_piece)
    }
    steps = min(MAX_HEAD_WARMUP, settings.last_step // 5) if settings.head_warmup is None else settings.head_warmup
    return TrainerState(head_warmup=steps, untrained=untrained) if steps and untrained else TrainerState()


def load_checkpoint(folder: Path, settings: PretrainSettings) -> PretrainingModel:
    config = continued_config(folder, settings, "resume_from")
    if settings.max_length > config.positions:
        raise UserError(f"resume_from has {config.positions} positions. For a greater max_length, use init.")
    model = PretrainingModel(config)
    load_stock(model, config, load_weights(folder / WEIGHTS))
    return model


def _load_training_heads(module: ModelWithLoss, folder: Path) -> None:
    if (folder / TRAINING_WEIGHTS).exists():
        parameters = module.stored_parameters()
        for name, tensor in load_weights(folder / TRAINING_WEIGHTS).items():
            if name in parameters and parameters[name].shape == tensor.shape:  # a branch may have other loss terms
                parameters[name].data.copy_(tensor)


def _from_scratch(settings: PretrainSettings, tokenizer: PreTrainedTokenizerFast) -> PretrainingModel:
    model = PretrainingModel(settings.encoder_config(len(tokenizer), settings.max_length, _pad_id(tokenizer)))
    model.word_bias.data.copy_(_unigram_logits(settings))
    return model


def _unigram_logits(settings: PretrainSettings) -> Tensor:
    """Return each token's log frequency. As the output bias, it spares the first steps the job of learning that."""
    frequencies = piece_frequencies(settings) + 1
    return torch.from_numpy(np.log(frequencies / frequencies.sum()))


def _pad_id(tokenizer: PreTrainedTokenizerFast) -> int:
    return tokenizer.get_vocab().get(str(tokenizer.pad_token), 0)


def from_pretrained(
    settings: PretrainSettings, tokenizer: PreTrainedTokenizerFast
) -> tuple[PretrainingModel, set[Tensor], list[int]]:
    """Load `init`, and adapt its embeddings to this run's vocabulary and length.

    Return the model, those of its parameters that `init` supplied, and the pieces that `init` did not have.
    """
    folder = Path(str(settings.init))
    old = continued_config(folder, settings, "init")
    positions = max(old.positions, settings.max_length)
    model = PretrainingModel(replace(old, vocab_size=len(tokenizer), positions=positions, pad_id=_pad_id(tokenizer)))
    weights = _pretrained_weights(folder, [name for name, _ in model.named_parameters()])
    sources, new_pieces = source_pieces(tokenizer, load_tokenizer(folder))
    for name in weights.keys() & {"encoder.embeddings.words.weight", "word_bias"}:
        weights[name] = transfer_embeddings(weights[name], sources)
    if (name := "encoder.embeddings.positions.weight") in weights:
        # RoBERTa never reads its first rows. Tiling the others keeps neighbouring positions alike, unlike random rows.
        weights[name] = weights[name][-old.positions :][torch.arange(positions) % old.positions]
    if (name := "encoder.embeddings.segments.weight") in weights:
        weights[name] = weights[name].expand(old.segments, -1)
    if "word_transform.weight" not in weights:
        weights.pop("word_bias", None)
        model.word_bias.data.copy_(_unigram_logits(settings))
    model.load_state_dict(weights, strict=False)
    return model, {parameter for name, parameter in model.named_parameters() if name in weights}, new_pieces


def _pretrained_weights(folder: Path, names: list[str]) -> dict[str, Tensor]:
    """Return those of our parameters that the model in `folder` has, under our names."""
    if not (family := FAMILIES.get(str(model_type(folder)))):
        return load_weights(folder / WEIGHTS)
    # transformers loads it, because it knows the names that older checkpoints gave their weights.
    auto = getattr(transformers, f"AutoModelFor{family.pretraining_task}")
    weights = trained_weights(auto, folder)
    return {name: weights[theirs] for name in names if (theirs := family.weight_name(name)) in weights}
