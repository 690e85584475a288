"""The table of stage kinds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..core.settings import StageSettings
from ..corpus.settings import CorpusSettings, DatasetSettings
from ..explain.settings import ExplainSettings
from ..finetune.classify.settings import ClassifySettings
from ..finetune.summarize.settings import SummarizeSettings
from ..pretrain.data.settings import EncodeSettings
from ..pretrain.scaling.settings import LadderSettings
from ..pretrain.settings import LateProbeSettings, PretrainSettings
from ..publishing.export.settings import ExportSettings
from ..tokenizer.settings import TokenizerSettings
from ..vectors.settings import VectorsSettings
from .checkup import CheckupSettings
from .hooks import PlannedInput, Values, inherit_pretraining, validate_classify, validate_pretrain


@dataclass(frozen=True)
class Kind:
    """One kind of stage."""

    settings: type[StageSettings]
    module: str  # holds `run(settings, context)`; imported only by the process that runs the stage
    revision: int  # raise it when the same settings and inputs begin to give another output
    resumes_from: int | None = None  # the oldest revision whose unfinished work it can finish; by default its own
    validate: Callable[[str, Any, Mapping[str, PlannedInput]], None] | None = None  # checks settings against inputs
    inherit: Callable[[str, Values, str, Values], Values] | None = None  # takes defaults from `resume_from`
    costly: bool = False  # whether redoing a long run needs --yes
    scans_corpora: bool = False  # whether it searches its encoder's corpora for its dev and test texts


# Stages that are ready run in this order. Quick kinds come first, so that a bad file is found before any long work.
KINDS = {
    "dataset": Kind(DatasetSettings, "corpus.dataset", revision=4),
    "corpus": Kind(CorpusSettings, "corpus.tweets", revision=4),
    "tokenizer": Kind(TokenizerSettings, "tokenizer.wordpiece", revision=4, resumes_from=3),
    "encode": Kind(EncodeSettings, "pretrain.data.encode", revision=1),
    "vectors": Kind(VectorsSettings, "vectors.stage", revision=4, resumes_from=3),
    "ladder": Kind(LadderSettings, "pretrain.scaling.ladder", revision=2),
    "pretrain": Kind(
        PretrainSettings,
        "pretrain.stage",
        revision=1,
        validate=validate_pretrain,
        inherit=inherit_pretraining,
        costly=True,
    ),
    "classify": Kind(
        ClassifySettings,
        "finetune.classify.stage",
        revision=3,
        resumes_from=1,
        validate=validate_classify,
        scans_corpora=True,
    ),
    "summarize": Kind(SummarizeSettings, "finetune.summarize.stage", revision=3, resumes_from=1),
    "explain": Kind(ExplainSettings, "explain.stage", revision=1),
    "export": Kind(ExportSettings, "publishing.export.stage", revision=3),
}

# Workers run these in place of a stage. Recipes cannot name them.
JOBS = {
    "checkup": Kind(CheckupSettings, "pipeline.checkup.worker", revision=1),
    "probes": Kind(LateProbeSettings, "pretrain.probes", revision=1),
}
