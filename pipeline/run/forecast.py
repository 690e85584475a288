"""Estimates of a pretraining stage's size and memory, made before its inputs have been built."""

from dataclasses import replace
from typing import Any

from rich.filesize import decimal

from ...corpus.readers.counting import estimate_records
from ...corpus.settings import CorpusSettings
from ...inference.formats import config_of
from ...modeling.config import EncoderConfig
from ...pretrain.data.settings import EncodeSettings
from ...pretrain.planning import TYPICAL_LENGTH, continued_config, estimate
from ...pretrain.scaling.settings import LadderSettings
from ...pretrain.settings import PretrainSettings
from ...tokenizer.settings import MAX_TRIMMED_PIECES
from ..store.lineage import ancestors
from .build import Build
from .launch import visible_gpus
from .plan import Decision, Plan


def forecast(build: Build, plan: Plan) -> str | None:
    """Describe the parameters, tokens and memory of a pretraining. Return None if they cannot be told yet."""
    settings, title = build.stage.settings, build.stage.name
    if not isinstance(settings, PretrainSettings):
        return None
    note = epochs_note(settings, build)
    if not (settings := in_steps(settings, build, plan)):
        return None
    if isinstance(settings, LadderSettings):
        settings, title = settings.pilots()[-1], f"{title}, the largest of {settings.parts} pilots"
    if not (shape := planned_config(settings, build, plan)):
        return None
    resources, gpus = settings.resources, visible_gpus()
    for_cluster = resources.gpus or resources.nodes > 1
    ranks = resources.nodes * max(1, resources.gpus) if for_cluster else resources.processes or max(1, gpus)
    length = sequence_length(settings, build, plan)
    estimated = estimate(settings, shape, ranks, bool(resources.gpus or gpus), length)
    return (
        f"{title}: {estimated.parameters:,} parameters; "
        f"about {estimated.tokens:,} tokens, at {length:.3g} a sequence; "
        f"estimated memory per rank, with {ranks} at ZeRO stage {resources.zero_stage}: "
        f"{decimal(estimated.state_bytes)} of state and {decimal(estimated.activation_bytes)} of activations{note}"
    )


def in_steps(settings: PretrainSettings, build: Build, plan: Plan) -> PretrainSettings | None:
    """Return the settings with their length in steps, or None if it is in epochs of data that is not there yet."""
    if settings.tokens:
        return settings.with_steps(settings.tokens / sequence_length(settings, build, plan) / settings.batch_size)
    if not settings.epochs:
        return settings
    decisions = {each.build.stage.name: each for each in plan.preview(fetch=False)}
    counts = [_count_examples(str(name), decisions, plan) for name in settings.corpora]
    return settings.in_steps(settings.epoch_size(sum(counts))) if all(counts) else None


def epochs_note(settings: PretrainSettings, build: Build) -> str:
    """Return the caveat of a length in epochs of data that is not encoded yet, or nothing."""
    is_estimate = settings.epochs and any(str(name) in build.waiting for name in settings.corpora)
    return "; its epochs are estimated, and what the corpus drops will shorten them" if is_estimate else ""


def _count_examples(name: str, decisions: dict[str, Decision], plan: Plan) -> int:
    """Return the examples of an encode stage or a corpus, from the furthest stage that is built, or else the files."""
    if artifact := decisions[name].reuse if name in decisions else plan.store.resolve(name):
        metrics = artifact.record["metrics"]
        return metrics["tweets"] if artifact.record["kind"] == "corpus" else metrics["train"]["examples"]
    build = decisions[name].build
    if isinstance(settings := build.stage.settings, EncodeSettings):
        return _count_examples(settings.corpus, decisions, plan)
    assert isinstance(settings, CorpusSettings)
    return estimate_records([each.path for each in build.sources.get(("files",), [])], settings.layout())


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
    built = (_upstream_metrics(build, plan, kind).get("vocab_size") for kind in ("encode", "tokenizer"))
    if not (vocab_size := next(filter(None, built), None) or _planned_vocabulary(str(settings.corpora[0]), plan)):
        return None
    if not (settings.init or settings.resume_from):
        return settings.encoder_config(vocab_size, settings.max_length)
    key = "init" if settings.init else "resume_from"
    shape = next((continued_config(each.path, settings, key) for each in build.sources.get((key,), [])), None)
    return shape and replace(shape, vocab_size=vocab_size, positions=max(shape.positions, settings.max_length))


def _planned_vocabulary(name: str, plan: Plan) -> int | None:
    """Return the most pieces that an encode or tokenizer stage will have."""
    if not (stage := plan.recipe.stages.get(name)) or not isinstance(settings := stage.settings, EncodeSettings):
        return getattr(stage and stage.settings, "vocab_size", None)
    if settings.tokenizer in plan.recipe.stages:
        size = _planned_vocabulary(settings.tokenizer, plan)
    else:
        [source] = plan.decide(stage, {}, fetch=False).build.sources[("tokenizer",)]
        size = config_of(source.path).get("vocab_size")
    return size and (min(size, MAX_TRIMMED_PIECES) if settings.trim else size) + settings.most_new_pieces
