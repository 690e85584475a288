"""The setting `teacher`: distillation of another model's sentence embeddings.

The teacher reads the text that an example's tokens decode to, so it may have any tokenizer. Its embeddings are
computed once, and cached in the work folder.
"""

import math
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.array_cache import ArrayCache
from ...core.distributed import Hardware
from ...core.progress import say
from ...core.stage import Context
from ...inference.neural import Embedder
from ...modeling.config import EncoderConfig
from ...modeling.heads import PretrainingModel
from ...modeling.packing import Integers, mean_pool
from ..data.loader import DataLoader, TokenBatch
from ..data.mixture import shared_tokenizer, split_of
from ..objectives import LossTerm, MicroBatch
from ..settings import PretrainSettings

MIN_BLOCK_ROWS, MAX_BLOCKS = 1024, 1024  # a block is the most work that an interruption can lose
# These rows give the mean. They are computed even if the run never sees them, so that a longer branch has the same one.
CENTRING_ROWS = 512
POSITIONS_AT_ONCE = 1 << 20


class TeacherLoss(LossTerm):
    """One minus the cosine between the teacher's embedding and a linear projection of the mean token state."""

    name = "teacher"

    def __init__(self, settings: PretrainSettings, config: EncoderConfig, context: Context) -> None:
        super().__init__(settings, config, context)
        self.weight, self.embeddings = settings.teacher_weight, TeacherEmbeddings(settings, context)
        self.projection = nn.Linear(config.hidden, len(self.embeddings.mean), bias=False)

    @classmethod
    def prepare(cls, settings: PretrainSettings, context: Context, hardware: Hardware, offset: float) -> None:
        TeacherEmbeddings(settings, context).compute_missing(hardware, offset)

    def output_rows(self, batch: TokenBatch) -> Integers:
        return np.arange(len(batch.ids))

    def targets(self, batch: TokenBatch) -> tuple[int, Mapping[str, NDArray]]:
        embeddings = self.embeddings.centred(batch.example_ids)
        return int(embeddings.any(axis=1).sum()), {"embeddings": embeddings}

    def loss(self, model: PretrainingModel, states: Tensor, batch: MicroBatch) -> dict[str, Tensor]:
        student = self.projection(mean_pool(states, batch.packed)).float()
        teacher = batch.targets[self.name]["embeddings"]
        return {"loss": ((1 - F.cosine_similarity(student, teacher)) * teacher.any(dim=1)).sum()}


class TeacherEmbeddings:
    """The cached embeddings of every `stride`-th example that the run sees. Row i is example i * stride."""

    def __init__(self, settings: PretrainSettings, context: Context) -> None:
        self.settings, self.context = settings, context
        self.examples = split_of(settings, "train")
        self.blocks = ArrayCache(context.work / "teacher", context)
        self.stride = math.ceil(len(self.examples) / (settings.teacher_examples or len(self.examples)))
        self.rows = math.ceil(len(self.examples) / self.stride)
        self.block_rows = max(MIN_BLOCK_ROWS, math.ceil(self.rows / MAX_BLOCKS))
        self.centring_rows = np.arange(0, self.rows, math.ceil(self.rows / CENTRING_ROWS))
        self._block: Callable[[int], NDArray] = cache(lambda number: self.blocks.load(str(number), mapped=True))

    @cached_property
    def mean(self) -> NDArray[np.float32]:
        return self._read(self.centring_rows).mean(axis=0)

    def centred(self, example_ids: Integers) -> NDArray[np.float32]:
        """Return the embeddings minus their mean, which dominates those of most encoders. Missing ones are zero."""
        embeddings = np.zeros((len(example_ids), len(self.mean)), np.float32)
        cached = (example_ids >= 0) & (example_ids % self.stride == 0)
        if cached.any():
            embeddings[cached] = self._read(example_ids[cached] // self.stride)
        return (embeddings - self.mean) * embeddings.any(axis=1, keepdims=True)

    def compute_missing(self, hardware: Hardware, offset: float = 0.0) -> None:
        """Fill the blocks that are absent or damaged, starting at this share of them. Every rank must call this."""
        count = math.ceil(self.rows / self.block_rows)
        if not (missing := self.blocks.missing(list(map(str, np.roll(np.arange(count), -round(offset * count)))))):
            return
        needed = self._seen_examples()[:: self.stride]
        needed[self.centring_rows] = True
        if self.context.is_main_process:
            say(f"{self.context.name}: the teacher reads {needed.sum():,} examples, once")
        embedder = Embedder(Path(str(self.settings.teacher)), str(hardware.device))
        tokenizer = shared_tokenizer(self.settings).backend_tokenizer

        def compute_block(name: str) -> NDArray[np.float16]:
            first = int(name) * self.block_rows
            rows = needed[first : first + self.block_rows]
            example_ids = (first + np.flatnonzero(rows)) * self.stride
            parts = self.examples.read((2 * example_ids[:, None] + np.arange(2)).ravel())
            ids = [np.concatenate(parts[at : at + 2]).tolist() for at in range(0, len(parts), 2)]
            block = np.zeros((len(rows), embedder.width), np.float16)
            with hardware.autocast():
                block[rows] = embedder.embed(tokenizer.decode_batch(ids))
            return block

        self.blocks.fill(missing, compute_block, "the teacher's vectors")

    def _seen_examples(self) -> NDArray[np.bool_]:
        """Return which examples the run sees. One of less than an epoch leaves some that the teacher need not read."""
        settings, size = self.settings, len(self.examples)
        loader = DataLoader.for_training(settings, shared_tokenizer(settings), self.context)
        end = (settings.last_step + settings.skip_batches) * settings.batch_size
        if end >= loader.epoch_size or settings.resume_from:
            return np.ones(size, bool)
        seen = np.zeros(size, bool)
        for start in range(0, end, POSITIONS_AT_ONCE):
            examples, altered = loader.examples_at(np.arange(start, min(start + POSITIONS_AT_ONCE, end)))
            seen[examples[~altered]] = True
        return seen

    def _read(self, rows: Integers) -> NDArray[np.float32]:
        size = self.block_rows
        return np.array([self._block(row // size)[row % size] for row in rows.tolist()], np.float32)
