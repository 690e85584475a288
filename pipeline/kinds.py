"""The table of stage kinds."""

from dataclasses import dataclass

from ..core.settings import StageSettings
from ..corpus.settings import CorpusSettings, DatasetSettings
from ..explain.settings import ExplainSettings
from ..finetune.classify.settings import ClassifySettings
from ..finetune.summarize.settings import SummarizeSettings
from ..pretrain.settings import EncodeSettings, PretrainSettings
from ..publishing.export.settings import ExportSettings
from ..tokenizer.settings import TokenizerSettings
from ..vectors.settings import VectorsSettings


@dataclass(frozen=True)
class Kind:
    settings: type[StageSettings]
    module: str  # holds `run(settings, context)`; imported only by the process that runs the stage
    revision: int  # raise it when the same settings and inputs begin to give another output
    resumes_from: int | None = None  # the oldest revision whose unfinished work it can finish; by default its own


# Quick kinds first: among stages that are ready, this order decides, so a bad file is met before long work.
KINDS = {
    "dataset": Kind(DatasetSettings, "corpus.dataset", revision=3),
    "corpus": Kind(CorpusSettings, "corpus.tweets", revision=3),
    "tokenizer": Kind(TokenizerSettings, "tokenizer.wordpiece", revision=3),
    "encode": Kind(EncodeSettings, "pretrain.data.encode", revision=1),
    "vectors": Kind(VectorsSettings, "vectors.stage", revision=3),
    "pretrain": Kind(PretrainSettings, "pretrain.stage", revision=1),
    "classify": Kind(ClassifySettings, "finetune.classify.stage", revision=2, resumes_from=1),
    "summarize": Kind(SummarizeSettings, "finetune.summarize.stage", revision=2, resumes_from=1),
    "explain": Kind(ExplainSettings, "explain.stage", revision=1),
    "export": Kind(ExportSettings, "publishing.export.stage", revision=2),
}

# Not for recipes: what `doctor` runs in place of a stage.
CHECKUP = Kind(PretrainSettings, "pretrain.checkup", revision=1)
