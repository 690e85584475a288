"""A teacher's vector for each example, computed once and kept in the work folder.

The teacher reads the text that the example's tokens spell, so its tokenizer need not be ours.
"""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.array_cache import ArrayCache
from ..core.progress import say
from ..core.ranks import Hardware
from ..core.stage import Context
from ..inference.embedder import Embedder
from ..modeling.packing import Integers
from ..tokenizer.loading import load_tokenizer
from .data.batches import Stream
from .settings import PretrainSettings

FEWEST_ROWS, MOST_FILES = 1024, 1024  # a file is the unit of work that a stop can lose
CENTRING_ROWS = 512  # read whether or not the run meets them, so that a longer branch has the same centre
POSITIONS_AT_ONCE = 1 << 20


class Teacher:
    """It reads every `stride`-th example that the run meets. Row i of its files is example i * stride."""

    def __init__(self, settings: PretrainSettings, context: Context) -> None:
        self.settings, self.context, self.weight = settings, context, settings.teacher_weight
        self.tokenizer = load_tokenizer(settings.data)
        self.stream, self.blocks = Stream.of(settings, self.tokenizer), ArrayCache(context.work / "teacher", context)
        examples = len(self.stream.examples)
        self.stride = math.ceil(examples / (settings.teacher_examples or examples))
        self.rows = math.ceil(examples / self.stride)
        self.file_rows = max(FEWEST_ROWS, math.ceil(self.rows / MOST_FILES))
        self._open: Callable[[int], NDArray] = cache(lambda number: self.blocks.load(str(number), mapped=True))
        self.centring_rows = np.arange(0, self.rows, math.ceil(self.rows / CENTRING_ROWS))
        self.centre = np.zeros(0, np.float32)

    @property
    def width(self) -> int:
        return len(self.centre)

    def vectors(self, examples: Integers) -> NDArray[np.float32]:
        """Less their mean, which most encoders' vectors share almost whole. Zero for an example that was not read."""
        vectors = np.zeros((len(examples), self.width), np.float32)
        chosen = (examples >= 0) & (examples % self.stride == 0)
        if chosen.any():
            vectors[chosen] = self._stored(examples[chosen] // self.stride)
        return (vectors - self.centre) * vectors.any(axis=1, keepdims=True)

    def prepare(self, hardware: Hardware, head_start: float = 0.0) -> None:
        """Every rank must call this. The tasks of an array begin at different files, and skip each other's."""
        files = math.ceil(self.rows / self.file_rows)
        in_turn = np.roll(np.arange(files), -round(head_start * files))
        if missing := self.blocks.missing(list(map(str, in_turn))):
            self._compute(missing, hardware)
        self.centre = self._stored(self.centring_rows).mean(axis=0)

    def _compute(self, names: list[str], hardware: Hardware) -> None:
        context, met = self.context, self._met()[:: self.stride]
        met[self.centring_rows] = True
        if context.leads:
            say(f"{context.name}: the teacher reads {met.sum():,} examples, once")
        embedder = Embedder(Path(str(self.settings.teacher)), str(hardware.device))

        def block(name: str) -> NDArray[np.float16]:
            first = int(name) * self.file_rows
            wanted = met[first : first + self.file_rows]
            examples = (first + np.flatnonzero(wanted)) * self.stride
            runs = self.stream.examples.read((2 * examples[:, None] + np.arange(2)).ravel()) if any(wanted) else []
            ids = [np.concatenate(runs[at : at + 2]).tolist() for at in range(0, len(runs), 2)]
            vectors = np.zeros((len(wanted), embedder.width), np.float16)
            with hardware.autocast():
                vectors[wanted] = embedder.embed(self.tokenizer.backend_tokenizer.decode_batch(ids))
            return vectors

        self.blocks.fill(names, block, "the teacher's vectors")

    def _met(self) -> NDArray[np.bool_]:
        """A run of less than an epoch leaves examples that nobody need read."""
        settings, size = self.settings, len(self.stream.examples)
        end = (settings.last_step + settings.skip_batches) * settings.batch_size
        met = np.full(size, end >= size or bool(settings.resume_from))
        for start in range(0, 0 if met.all() else end, POSITIONS_AT_ONCE):
            met[self.stream.examples_at(np.arange(start, min(start + POSITIONS_AT_ONCE, end)))] = True
        return met

    def _stored(self, rows: Integers) -> NDArray[np.float32]:
        return np.array([self._open(row // self.file_rows)[row % self.file_rows] for row in rows.tolist()], np.float32)
