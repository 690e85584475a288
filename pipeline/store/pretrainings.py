"""The size, length and results of the pretrainings in a store, for `compare` and the report."""

from typing import Any

from ...core.errors import Failure
from ...inference.formats import config_of
from ...modeling.config import EncoderConfig
from ...modeling.families import parse_encoder_config
from ...pretrain.planning import flops_per_token
from ...pretrain.scaling.table import Pretraining, PretrainingRow
from ...pretrain.settings import PretrainSettings
from ...pretrain.verdict import LOSS, probe_score
from .lineage import ancestors, producers
from .store import Artifact, Store

PRETRAINING_KINDS = ("pretrain", "ladder")
# These decide what the held-out loss measures.
LOSS_KEYS = ("objective", "masking", "max_length", "pair_objective")
# And these too decide the work of a step. No other key is validated, since one may name code that is not installed.
WORK_KEYS = ("data", "model", "sampled_softmax", "batch_size", "emoji_weight", "emoji_share")


def pretrainings_of(artifact: Artifact) -> list[Pretraining]:
    """Return the run of a pretrain stage, or the pilots of a ladder that did not diverge."""
    store, record = Store(artifact.folder.parents[1]), artifact.record
    values = {key: record["settings"][key] for key in (*LOSS_KEYS, *WORK_KEYS) if key in record["settings"]}
    corpora = [run for _, run in producers(store, {"data": record["inputs"]["data"]})]
    is_whole = len(corpora) == len(record["inputs"]["data"])
    examples = sum(each.record["metrics"]["train"]["examples"] for each in corpora) if is_whole else None
    origins = [record, *(each.record for each in ancestors(store, {"": record["inputs"].get("resume_from", [])}))]

    def described(name: str, settings: PretrainSettings, config: EncoderConfig, metrics: dict[str, Any]) -> Pretraining:
        per_token, data = flops_per_token(settings, config), record["inputs"]["data"][0]
        sizes = metrics["parameters"], metrics["steps"], metrics["tokens"], metrics["epochs"]
        probes = {probe: probe_score(scores)[1] for probe, scores in metrics.get("probes", {}).items()}
        flops = per_token * metrics["tokens"]
        row = PretrainingRow(name, config.layers, config.hidden, *sizes, flops, metrics.get(LOSS), probes)
        speed = (metrics["tokens_per_second"] or 0) / metrics.get("processes", record["environment"]["processes"])
        return Pretraining(
            row,
            settings,
            config,
            lr=metrics.get("lr"),
            data=data["artifact"],
            loss_conditions={"data": data["content"]} | settings.model_dump(include=set(LOSS_KEYS)),
            examples=examples,
            from_scratch=not any(each["settings"].get("init") for each in origins),
            gpu_flops=None if metrics.get("device", "CPU") == "CPU" else speed * per_token,
        )

    if record["kind"] == "pretrain":
        config = parse_encoder_config(config_of(artifact.folder))
        settings = PretrainSettings.model_validate(values | {"steps": 0})
        return [described(artifact.ref, settings, config, record["metrics"])]
    if not is_whole:
        raise Failure(f"The data of {artifact.ref} is not in this store, so the sizes of its pilots are not known.")
    import numpy as np

    found, vocab_size = [], len(np.load(corpora[0].folder / "frequencies.npy", mmap_mode="r"))
    for pilot in (each for each in record["metrics"]["pilots"] if LOSS in each):
        model = values["model"] | {key: pilot[key] for key in ("layers", "hidden")}
        settings = PretrainSettings.model_validate(values | {"steps": 0, "model": model})
        found.append(described(artifact.ref, settings, settings.encoder_config(vocab_size, settings.max_length), pilot))
    return found
