"""Estimates of a pretraining stage's size and memory, made before its inputs have been built."""

from dataclasses import replace
from typing import Any

from rich.filesize import decimal

from ...inference.formats import config_of
from ...modeling.config import EncoderConfig
from ...pretrain.planning import TYPICAL_LENGTH, continued_config, estimate
from ...pretrain.settings import PretrainSettings
from ..store.lineage import ancestors
from .build import Build
from .launch import visible_gpus
from .plan import Plan


def forecast(build: Build, plan: Plan) -> str | None:
    """Describe the parameters, tokens and memory of a pretraining. Return None if they cannot be told yet."""
    settings = build.stage.settings
    if not isinstance(settings, PretrainSettings) or not (shape := planned_config(settings, build, plan)):
        return None
    if not (settings := in_steps(settings, build, plan)):
        return None
    resources, gpus = settings.resources, visible_gpus()
    for_cluster = resources.gpus or resources.nodes > 1
    ranks = resources.nodes * max(1, resources.gpus) if for_cluster else resources.processes or max(1, gpus)
    length = sequence_length(settings, build, plan)
    estimated = estimate(settings, shape, ranks, bool(resources.gpus or gpus), length)
    return (
        f"{build.stage.name}: {estimated.parameters:,} parameters; "
        f"about {estimated.tokens:,} tokens, at {length:.3g} a sequence; "
        f"estimated memory per rank, with {ranks} at ZeRO stage {resources.zero_stage}: "
        f"{decimal(estimated.state_bytes)} of state and {decimal(estimated.activation_bytes)} of activations"
    )


def in_steps(settings: PretrainSettings, build: Build, plan: Plan) -> PretrainSettings | None:
    """Return the settings with their length in steps, or None if it is in epochs of data not yet encoded."""
    encoded = _upstream_metrics(build, plan, "encode").get("train")
    if encoded:
        return settings.in_steps(settings.epoch_size(encoded["examples"]))
    return None if settings.epochs else settings


def sequence_length(settings: PretrainSettings, build: Build, plan: Plan) -> float:
    """Return the mean tokens in a sequence, special tokens included, or a typical value before encoding."""
    encoded = _upstream_metrics(build, plan, "encode").get("train")
    length = encoded["tokens"] / encoded["examples"] + 3 - encoded["shares"]["single"] if encoded else TYPICAL_LENGTH
    return min(length, settings.max_length)


def _upstream_metrics(build: Build, plan: Plan, kind: str) -> dict[str, Any]:
    """Return the metrics of the nearest artifact of a kind in the lineage of the stage's data."""
    records = (each.record for each in ancestors(plan.store, {"data": build.inputs.get("data", [])}))
    return next((record["metrics"] for record in records if record["kind"] == kind), {})


def planned_config(settings: PretrainSettings, build: Build, plan: Plan) -> EncoderConfig | None:
    """Return the config of the encoder to be trained, or None while it depends on a model that is not there yet."""
    if not (
        vocab_size := _upstream_metrics(build, plan, "tokenizer").get("vocab_size")
        or _planned_vocabulary(settings, plan)
    ):
        return None
    if not (settings.init or settings.resume_from):
        return settings.encoder_config(vocab_size, settings.max_length)
    key = "init" if settings.init else "resume_from"
    shape = next((continued_config(each.path, settings, key) for each in build.sources.get((key,), [])), None)
    return shape and replace(shape, vocab_size=vocab_size, positions=max(shape.positions, settings.max_length))


def _planned_vocabulary(settings: PretrainSettings, plan: Plan) -> int | None:
    if not (encode := plan.recipe.stages.get(str(settings.corpora[0]))):
        return None
    if tokenizer := plan.recipe.stages.get(getattr(encode.settings, "tokenizer", "")):
        return getattr(tokenizer.settings, "vocab_size", None)
    [source] = plan.decide(encode, {}, fetch=False).build.sources[("tokenizer",)]
    return config_of(source.path).get("vocab_size")
