"""An on-disk cache for arrays that take long to compute, such as a teacher's logits."""

import hashlib
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .distributed import all_reduce_sum
from .errors import Stopped
from .files import atomic_write
from .progress import StepProgress
from .stage import Context

CHECKSUM_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class ArrayCache:
    """Stores each block as a `.npy` file followed by its SHA-256. Every rank must call `missing` and `fill`."""

    folder: Path
    context: Context

    def missing(self, names: Sequence[str]) -> list[str]:
        """Return the blocks that are absent or damaged. The ranks share the reading."""
        rank, ranks = self.context.rank, self.context.ranks
        counts = all_reduce_sum(
            [index % ranks == rank and not self._is_intact(name) for index, name in enumerate(names)]
        )
        return [name for name, count in zip(names, counts, strict=True) if count]

    def fill(self, names: Sequence[str], compute: Callable[[str], NDArray], what: str) -> None:
        """Compute and save these blocks, sharing them out between the ranks. `what` names them in messages."""
        context = self.context
        own, rounds = names[context.rank :: context.ranks], math.ceil(len(names) / context.ranks)
        self.folder.mkdir(parents=True, exist_ok=True)
        with StepProgress(context, 0, rounds) as progress:
            for index in range(rounds):
                # Another task of a job array may have been quicker.
                if index < len(own) and not self._is_intact(own[index]):
                    self._save(own[index], compute(own[index]))
                progress.update(index + 1, f"computing {what}")
                if all_reduce_sum([context.should_stop])[0]:
                    raise Stopped(f"{what} so far are saved.")

    def load(self, name: str, mapped: bool = False) -> NDArray:
        """Read a block that `missing` found intact or `fill` saved. With `mapped`, memory-map it."""
        return np.load(self._file(name), mmap_mode="r" if mapped else None)

    def _save(self, name: str, array: NDArray) -> None:
        # It is serialised in memory first, because numpy's own error for a full disk does not name the cause.
        np.save(content := io.BytesIO(), array)
        with atomic_write(self._file(name)) as draft:
            draft.write_bytes(content.getvalue() + hashlib.sha256(content.getvalue()).digest())

    def _is_intact(self, name: str) -> bool:
        if not self._file(name).exists():
            return False
        stored = self._file(name).read_bytes()
        return hashlib.sha256(stored[:-CHECKSUM_BYTES]).digest() == stored[-CHECKSUM_BYTES:]

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.npy"
