"""The base classes, markers and field types with which stages declare their settings."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Settings(BaseModel):
    """A block of a recipe. The docstring under each field is its entry in the recipe reference."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )

    @classmethod
    def class_for(cls, values: Mapping[str, Any]) -> "type[Settings]":
        """Return the class that validates these values. A block whose keys depend on one of them overrides this."""
        return cls


@dataclass(frozen=True)
class Files:
    """Marks a field of file paths or globs. The stage receives the absolute path of every match."""


@dataclass(frozen=True)
class Input:
    """Marks a field that names artifacts of these kinds. The stage receives their folders."""

    kinds: tuple[str, ...]
    external: bool = False  # whether a transformers folder or a hub model is accepted too
    # If the field is unset, it takes the nearest artifact of these kinds in the lineage of this other input.
    inherited_from: str | None = None
    only_watches: bool = False  # whether the result is the same without it, so that it stays out of the fingerprint


def with_defaults(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Return `values`, filled at every depth with the keys of `defaults` that it lacks."""
    filled = dict(values)
    for key, default in defaults.items():
        if isinstance(default, dict) and isinstance(filled.get(key), dict):
            filled[key] = with_defaults(filled[key], default)
        else:
            filled.setdefault(key, default)
    return filled


def flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values of nested settings under dotted keys."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def parse_duration(duration: str) -> float:
    """Parse a duration such as `90s`, `45m`, `23h` or `1d12h` into seconds."""
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    part = r"(\d+(?:\.\d+)?) ?([smhd]) ?"
    if not re.fullmatch(f"(?:{part})+", duration):
        raise ValueError(f"'{duration}' is not a duration; write it like 90s, 45m, 23h or 1d12h")
    return sum(float(amount) * units[unit] for amount, unit in re.findall(part, duration))


def parse_slurm_time(limit: str) -> int:
    """Parse a Slurm time limit into seconds: `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`."""
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", limit)):
        raise ValueError(f"'{limit}' is not a Slurm time limit; write it like 24:00:00 or 2-00:00:00")
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return 86400 * int(match[1] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))


def size_in_bytes(size: str) -> int:
    """Parse a size into bytes as Slurm does: `200G`, or a bare number of megabytes."""
    digits = size.rstrip("KMGTB")
    return int(digits) << 10 * (1 + "KMGT".index(size.removeprefix(digits)[:1] or "M"))


def _parsed_by(read: Callable[[str], object]) -> AfterValidator:
    """Return a validator that keeps a string as it is, if `read` accepts it."""

    def check(text: str) -> str:
        read(text)
        return text

    return AfterValidator(check)


OneOrMany = BeforeValidator(_as_list)
Names = Annotated[list[str], OneOrMany]
Duration = Annotated[str, _parsed_by(parse_duration)]
Count = Annotated[int, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Precision = Literal["fp32", "bf16", "fp16"]


class Resources(Settings):
    """How a result is computed, never which result. Left out of the fingerprint."""

    cpus: Count | None = None
    """For `submit`: cores for each process. Default: the cluster's. It also bounds a data stage under `run`."""
    memory: Annotated[str, Field(pattern=r"^\d+([KMGT]B?)?$")] | None = None
    """For `submit`: memory on each node, such as `200G`. Default: the cluster's. It bounds a corpus under `run`."""
    time: Annotated[str, _parsed_by(parse_slurm_time)] | None = None
    """For `submit`: the job's time limit, such as `24:00:00`. Training requeues itself when it runs out."""


class TrainingResources(Resources):
    processes: Count | None = None
    """Processes that `run` starts. Default: one per GPU, else 1."""
    micro_batch: Count | None = None
    """The most sequences in one forward pass; larger batches use gradient accumulation. Default: 128 on a CPU and 512
    on a GPU, or in pretraining as many as fit if that is fewer. It is halved whenever the GPU runs out of memory."""
    precision: Precision | None = None
    """The dtype for mixed precision; weights stay fp32. Default: bf16 where the GPU or CPU has it natively, else fp16
    with loss scaling on a GPU with tensor cores, else fp32."""
    time_limit: Duration | None = None
    """Save and exit with status 75 after this long, such as `23h`."""
    hang_limit: Duration | None = None
    """End the run when a step takes this long, and name the rank that hangs. A job then requeues itself, up to three
    times. Default: `20m` with several processes or in a GPU job, else none."""
    trackers: Annotated[list[Literal["tensorboard", "mlflow", "wandb"]], OneOrMany] = ["tensorboard"]
    """Where the settings and curves are [reported](trackers.md): any of `tensorboard`, `mlflow` and `wandb`."""
    nodes: Count = 1
    """For `submit`: the number of nodes."""
    gpus: Annotated[int, Field(ge=0)] = 0
    """For `submit`: GPUs on each node, with one process each. With 0, one CPU process on each node."""

    def initial_micro_batch(self, on_gpu: bool) -> int:
        """Return the micro-batch size to try first."""
        return self.micro_batch or (512 if on_gpu else 128)


class ShardedResources(Resources):
    parts: Count = 1
    """For `submit`: do the shards in a job array of this many tasks, and merge them in a last job."""


class StageSettings(Settings):
    """The settings of one kind of stage."""

    resources: Resources = Resources()
    """How the result is computed. Changing it never causes a rebuild."""

    @property
    def trains_a_network(self) -> bool:
        """Whether the stage gains from a GPU, so that a site's default GPUs apply to it."""
        return isinstance(self.resources, TrainingResources)

    @property
    def parts(self) -> int:
        """The number of tasks in which `submit` first runs the stage's `run_part`, as a job array. 1 means no array."""
        return 1

    @property
    def plugins(self) -> Mapping[tuple[str, ...], Any]:
        """The `PluginSettings` of each class of the user's own that the stage names, by its key."""
        return {}


class ShardedSettings(StageSettings):
    """The settings of a data stage, whose shards are the same however many tasks and processes share them."""

    resources: ShardedResources = ShardedResources()

    @property
    def parts(self) -> int:
        return self.resources.parts
