"""Estimates of what a chain of jobs will cost in GPU hours and disk, made before it is submitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from ...core.progress import PROGRESS_FILE, format_duration
from ...core.settings import TrainingResources, parse_slurm_time
from ...modeling.config import EncoderConfig
from ...pretrain.checkpoint_index import list_checkpoints
from ...pretrain.planning import GPU_FLOPS, count_parameters, flops_per_token
from ...pretrain.scaling.settings import LadderSettings
from ...pretrain.settings import PretrainSettings
from ..run.build import Build
from ..run.forecast import epochs_note, in_steps, planned_config, sequence_length
from ..run.plan import Plan
from ..store.store import REF, Artifact, Work
from .jobs import read_if_there

CORE_FLOPS = 50e9  # without a pilot, we assume what a small model reaches on a core of a Xeon
# These were measured on gzipped tweets with few fields. A dump with all the API's fields gives a far smaller corpus.
COMPRESSION_RATIO, ENCODED_SIZE_RATIO = 2.7, 0.45
TOKENIZER_BYTES_PER_PIECE = 24
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tgz", ".parquet", ".xlsx")
# A pilot may differ in these and still tell the speed.
KEYS_WITHOUT_EFFECT_ON_SPEED = {
    "steps",
    "epochs",
    "tokens",
    "probes",
    "sweep",
    "schedule",
    "seed",
    "resume_from",
    "skip_batches",
    "resources",
}


@dataclass(frozen=True)
class Cost:
    """The GPU hours and bytes of disk of one stage, and what the estimate is based on."""

    stage: str
    gpu_hours: float | None  # None if it cannot be estimated
    disk: float | None
    basis: str = ""


@dataclass(frozen=True)
class Pilot:
    """The speed that an earlier run measured."""

    device: str
    ranks: int
    steps: int
    seconds_per_step: float


def costs(builds: Sequence[Build], plan: Plan) -> list[Cost]:
    """Estimate each stage's cost. `builds` are in the plan's order, so each can use the sizes of those before it."""
    found, sizes = [], {}
    for build in builds:
        name, settings = build.stage.name, build.stage.settings
        if not isinstance(settings, PretrainSettings):
            sizes[name] = _output_size(build, sizes)
            hours, basis = _by_time_limit(build)
            found.append(Cost(name, hours, sizes[name], basis))
            continue
        shape = planned_config(settings, build, plan)
        weights = sizes[name] = shape and 4 * count_parameters(shape)
        note = epochs_note(settings, build)
        if not (settings := in_steps(settings, build, plan)):
            found.append(Cost(name, None, None, "its epochs are of data that is not there yet"))
            continue
        if isinstance(settings, LadderSettings):
            found.append(_ladder_cost(settings, build, plan))
            continue
        hours, basis = _pretraining_time(settings, shape, build, plan)
        found.append(Cost(name, hours, weights and weights * (1 + 3 * _max_checkpoints(settings)), basis + note))
    return found


def cost_table(found: Sequence[Cost]) -> Iterator[tuple[str, ...]]:
    """Yield the rows of the table of costs, with a header and a total."""
    unknown = [each.stage for each in found if None in (each.gpu_hours, each.disk)]
    note = "disk is an estimate" + (f"; the total leaves out the ? of {', '.join(unknown)}" if unknown else "")
    total = Cost("total", sum(each.gpu_hours or 0 for each in found), sum(each.disk or 0 for each in found), note)
    yield "COST", "GPU hours", "disk", ""
    for each in (*found, total):
        hours = "?" if each.gpu_hours is None else f"{each.gpu_hours:{',.0f' if each.gpu_hours >= 10 else '.2g'}}"
        yield each.stage, hours, "?" if each.disk is None else decimal(round(each.disk)), each.basis


def _pretraining_time(
    settings: PretrainSettings, shape: EncoderConfig | None, build: Build, plan: Plan
) -> tuple[float | None, str]:
    """Return the GPU hours and their basis: a pilot's speed if there is one, else a count of FLOPs."""
    resources, pilots = settings.resources, list(_pilots(settings, build, plan))
    ranks, on_gpu = resources.nodes * max(1, resources.gpus), resources.gpus > 0
    if pilot := next((each for each in pilots if (each.device != "CPU") == on_gpu), None):
        rank_seconds = pilot.seconds_per_step * pilot.ranks
        basis = f"measured by a pilot of {pilot.steps:,} steps on {pilot.ranks} x {pilot.device}"
        basis += "" if pilot.ranks == ranks else ", assuming perfect scaling"
    elif shape:
        flops = flops_per_token(settings, shape) * sequence_length(settings, build, plan) * settings.batch_size
        rank_seconds = flops / (GPU_FLOPS if on_gpu else CORE_FLOPS * (resources.cpus or 1))
        assumed = f"{GPU_FLOPS / 1e12:.0f} TFLOP/s a GPU" if on_gpu else f"{CORE_FLOPS / 1e9:.0f} GFLOP/s a core"
        wanted = f"the pilot ran on {pilots[0].device}" if pilots else "`run --stop-after 200` there measures it"
        basis = f"an estimate, assuming {assumed}; {wanted}"
    else:
        return None if on_gpu else 0, "its size depends on a model that is not there yet"
    steps = (
        max(0, settings.last_step - _saved_step(settings, build, plan)) + len(settings.sweep.lr) * settings.pilot_length
    )
    duration = (
        f"{steps:,} steps in {format_duration(steps * rank_seconds / ranks)} on {ranks} x {'GPU' if on_gpu else 'CPU'}"
    )
    return steps * rank_seconds / 3600 if on_gpu else 0, f"{duration}: {basis}"


def _ladder_cost(settings: LadderSettings, build: Build, plan: Plan) -> Cost:
    """Add up the pilots, which each take one GPU. Their checkpoints are deleted as they end."""
    flops = disk = 0.0
    for pilot in settings.pilots():
        if not (shape := planned_config(pilot, build, plan)):
            return Cost(build.stage.name, None, None, "its vocabulary is not known yet")
        tokens = sequence_length(pilot, build, plan) * pilot.batch_size * pilot.last_step
        flops += flops_per_token(pilot, shape) * tokens
        disk += 12 * count_parameters(shape) * _max_checkpoints(pilot)
    if not settings.resources.gpus:
        return Cost(build.stage.name, 0, disk)
    basis = f"{settings.parts} pilots: at least this, since small models fall short of {GPU_FLOPS / 1e12:.0f} TFLOP/s"
    return Cost(build.stage.name, flops / GPU_FLOPS / 3600, disk, basis)


def _pilots(settings: PretrainSettings, build: Build, plan: Plan) -> Iterator[Pilot]:
    """Yield the speeds of the stage's earlier runs whose steps did the same work, the latest first."""
    runs = (run for run in plan.store.runs(build.stage.name) if run.record["kind"] == build.stage.kind)
    for run in sorted(runs, key=lambda run: run.record["started"], reverse=True):
        earlier = PretrainSettings.model_validate(run.record["settings"])
        if earlier.model_dump(exclude=KEYS_WITHOUT_EFFECT_ON_SPEED) != settings.model_dump(
            exclude=KEYS_WITHOUT_EFFECT_ON_SPEED
        ):
            continue
        # One step shows only the warm-up.
        if (pilot := _measured_speed(run)) and pilot.steps > 1:
            yield pilot


def _measured_speed(run: Artifact | Work) -> Pilot | None:
    if isinstance(run, Work):
        last = read_if_there(run.folder / PROGRESS_FILE)
        if "device" not in last:
            return None
        return Pilot(last["device"], last["ranks"], last["step"] - last["first_step"], last["seconds_per_step"])
    metrics = run.record["metrics"]
    if not metrics["tokens_per_second"]:
        return None
    pace = metrics["tokens"] / metrics["steps"] / metrics["tokens_per_second"]
    return Pilot(metrics["device"], run.record["environment"]["processes"], metrics["steps"], pace)


def _saved_step(settings: PretrainSettings, build: Build, plan: Plan) -> int:
    """Return the step from which the run would resume."""
    saved = [] if build.waiting else list_checkpoints(plan.store.work(build.stage.name, build.fingerprint).folder)
    branch = REF.fullmatch(settings.resume_from or "")
    return max(saved, default=int(branch["step"] or 0) if branch else 0)


def _max_checkpoints(settings: PretrainSettings) -> int:
    """Count the checkpoints on disk at one time: the milestones, the recent ones, and one being written."""
    resources, milestones = settings.resources, settings.last_step // settings.milestone_every
    others = max(0, -(-settings.last_step // resources.checkpoint_every) - milestones)
    return max(1, milestones + min(others, resources.keep_last + 1))


def _by_time_limit(build: Build) -> tuple[float | None, str]:
    """Return the GPU hours of a job that uses its whole time limit, and a note that says so."""
    resources, parts = build.stage.settings.resources, build.stage.settings.parts
    if not isinstance(resources, TrainingResources) or not resources.gpus:
        return 0, ""
    if not resources.time:
        return None, "it has no resources.time to go by"
    gpus = parts if parts > 1 else resources.nodes * resources.gpus
    return gpus * parse_slurm_time(resources.time) / 3600, f"an estimate: its whole time limit on {gpus} x GPU"


def _output_size(build: Build, planned: dict[str, float | None]) -> float | None:
    """Estimate the bytes of a stage's output from the sizes of its inputs."""

    def size_of(field: str, pattern: str) -> float | None:
        if sources := build.sources.get((field,)):
            return _bytes_in(sources[0].path, pattern) or None
        return planned.get(getattr(build.stage.settings, field, None) or "")

    if build.stage.kind in ("corpus", "dataset"):
        files = [source.path for group in build.sources.values() for source in group if source.path.is_file()]
        return (
            sum(
                file.stat().st_size * (COMPRESSION_RATIO if file.suffix in COMPRESSED_SUFFIXES else 1) for file in files
            )
            or None
        )
    if build.stage.kind == "encode":
        corpus = size_of("corpus", "*.arrow")
        return corpus and ENCODED_SIZE_RATIO * corpus + (size_of("tokenizer", "tokenizer.json") or 0)
    if build.stage.kind == "tokenizer":
        return TOKENIZER_BYTES_PER_PIECE * getattr(build.stage.settings, "vocab_size", 0)
    return size_of("encoder", "*.safetensors")


def _bytes_in(folder: Path, pattern: str) -> int:
    return sum(path.stat().st_size for path in folder.glob(pattern))
