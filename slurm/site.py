"""The site file, which describes a cluster once."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from ..core.settings import Count, OneOrMany, Resources, Settings


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[\w.,:@+/-]+", name):
        raise ValueError(f"{name!r} may hold only letters, digits and . , : @ + / - _")
    return name


def _without_token(text: str) -> str:
    if re.search(r"\bhf_[A-Za-z0-9]{20,}", text):
        raise ValueError("a hub token would end up in the job scripts. Remove it: jobs run offline and need none")
    return text


def _one_option(option: str) -> str:
    if not option.startswith("-") or re.search(r"[\r\n\\]", option):
        raise ValueError(f"{option!r} is not one sbatch option, such as --constraint=a100")
    return option


PlainName = Annotated[str, AfterValidator(_plain_name)]
Shell = Annotated[str, AfterValidator(_without_token)]
Lines = Annotated[list[Shell], OneOrMany]
Options = Annotated[list[Annotated[Shell, AfterValidator(_one_option)]], OneOrMany]


class Partitions(Settings):
    cpu: PlainName | None = None
    """For stages without GPUs."""
    gpu: PlainName | None = None
    """For stages with GPUs."""


class DefaultResources(Resources):
    """What a stage gets for the keys that its own `resources` leave unset."""

    gpus: Annotated[int, Field(ge=0)] | None = None
    """GPUs on each node, for every stage that trains a network."""


class Block(Settings):
    """The keys that apply only to CPU jobs, or only to GPU jobs."""

    account: PlainName | None = None
    """In place of `account`, for these jobs."""
    qos: PlainName | None = None
    """In place of `qos`."""
    setup: Lines = []
    """Run after `setup`."""
    sbatch: Options = []
    """Added after `sbatch`."""
    memory: bool | None = None
    """In place of `memory`."""
    resources: Resources = Resources()
    """Laid over `resources`."""


class Site(Settings):
    """A cluster's accounts, partitions and set-up. Every key is optional."""

    account: PlainName | None = None
    """The account to charge."""
    qos: PlainName | None = None
    """The quality of service."""
    partitions: Partitions = Partitions()
    """Default: the cluster's default partition."""
    gpu_option: Literal["gres", "gpus-per-node", "gpus-per-task"] = "gres"
    """Whether GPUs are requested as `--gres=gpu:N`, `--gpus-per-node=N` or `--gpus-per-task=1`."""
    gpu_type: PlainName | None = None
    """A type to ask for, such as `a100`."""
    gpus_per_node: Count | None = None
    """The most GPUs that a node has. A stage that asks for more gets as many in all, on more nodes."""
    cpus_per_gpu: Count | None = None
    """For a site that demands exactly this many cores for each GPU. It replaces a GPU stage's `cpus`."""
    resources: DefaultResources = DefaultResources()
    """Defaults for the keys that a stage's own `resources` leave unset."""
    setup: Lines = []
    """Shell lines to run before each stage: modules, environment."""
    container: Shell | None = None
    """A command prefix for each task, such as `apptainer exec --nv tuitbert.sif`."""
    scratch: str | None = None
    """A folder for spill files and library caches. Taken literally; it may be local to each node."""
    sbatch: Options = []
    """More sbatch options, for every job."""
    memory: bool = True
    """False leaves `--mem` out of every job, for a site that refuses it."""
    cpu: Block = Block()
    """For the jobs without GPUs."""
    gpu: Block = Block()
    """For the jobs with GPUs."""
    warning_signal: Literal["USR1", "USR2"] = "USR1"
    """What Slurm sends a training job before its time limit."""
    warning_seconds: Count = 300
    """How long before the limit. It must cover a step and a checkpoint, and is at most a quarter of `time`."""

    def for_job(self, with_gpus: bool) -> Self:
        """Return the site with its `gpu` or `cpu` block laid over the keys that all jobs share."""
        block = (self.gpu if with_gpus else self.cpu).model_dump(exclude_none=True, exclude={"resources"})
        return self.model_copy(update=block | {key: getattr(self, key) + block[key] for key in ("setup", "sbatch")})

    def default_resources(self, stated: Resources, trains_a_network: bool) -> dict[str, Any]:
        """Return the defaults for a stage with these resources. Its GPUs decide which block applies."""
        defaults = self.resources.model_dump(exclude_none=True, exclude=None if trains_a_network else {"gpus"})
        gpus = (defaults | stated.model_dump(exclude_unset=True)).get("gpus")
        return defaults | (self.gpu if gpus else self.cpu).resources.model_dump(exclude_none=True)
