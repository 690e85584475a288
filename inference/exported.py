"""Running an exported model with ONNX Runtime. Nothing here may import torch."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ..core.errors import UserError
from ..core.parallel import usable_cores
from ..tasks import TASKS, task_from_config
from ..tasks.words import word_logits
from ..tokenizer.encoding import TextEncoder, Tokens
from .classifier import Classifier, Contexts, Floats
from .formats import GRAPH, config_of

INPUTS = ("input_ids", "attention_mask")
LOGITS, VECTORS = "logits", "features"  # a graph has the second only if it needs it for `in_domain`
STATES, EMBEDDING = "last_hidden_state", "sentence_embedding"
TOKENS_PER_BATCH = 256  # few enough for a layer's activations to stay in a core's cache


class OnnxModel:
    def __init__(self, folder: Path, device: str | None = None) -> None:
        if device not in (None, "cpu"):
            raise UserError(f"An export runs on the CPU. For the device {device!r}, name the model that it came from.")
        # Otherwise the library sends telemetry as soon as it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # each core takes whole batches instead
        try:
            self.session = onnxruntime.InferenceSession(folder / GRAPH, options, ["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # neither library has a narrower class for all its errors
            raise UserError(f"{folder} holds no export that can be loaded: {error}") from None
        self.encoder, self.max_length = TextEncoder(tokenizer), config_of(folder)["export"]["max_length"]
        self.outputs = {each.name: each.shape for each in self.session.get_outputs()}

    def run(self, sequences: Sequence[Tokens], *outputs: str) -> list[list[NDArray[np.float32]]]:
        """Return, for each output, its rows in the order of `sequences`. A batch has one length, and no padding."""

        def length(row: int) -> int:
            return len(sequences[row].ids)

        def run_batch(rows: list[int]) -> Any:
            ids = np.array([sequences[row].ids for row in rows], np.int64)
            return self.session.run(outputs, dict(zip(INPUTS, (ids, np.ones_like(ids)), strict=True)))

        batches = []
        for tokens, group in groupby(sorted(range(len(sequences)), key=length), length):
            rows, size = list(group), max(1, TOKENS_PER_BATCH // tokens)
            batches += [rows[start : start + size] for start in range(0, len(rows), size)]
        threads = os.environ.get("OMP_NUM_THREADS", "")
        with ThreadPoolExecutor(usable_cores(int(threads) if threads.isdecimal() else None)) as pool:
            results = list(pool.map(run_batch, batches))
        order = np.argsort([row for rows in batches for row in rows])
        columns = ([each for result in results for each in result[at]] for at in range(len(outputs)))
        return [[column[at] for at in order] for column in columns]

    def matrices(self, sequences: Sequence[Tokens], *outputs: str) -> list[NDArray[np.float32]]:
        """Return outputs that have one vector for each sequence as matrices."""
        pairs = zip(outputs, self.run(sequences, *outputs), strict=True)
        return [np.array(rows, np.float32).reshape(-1, self.outputs[name][-1]) for name, rows in pairs]


class ExportedClassifier(OnnxModel, Classifier):
    def __init__(self, folder: Path, device: str | None = None) -> None:
        super().__init__(folder, device)
        config = config_of(folder)
        self.task = task_from_config(config)
        self.reads_context = config.get("reads_context", False)

    def logits(self, texts: Sequence[str], contexts: Contexts = None) -> Any:
        if TASKS[self.task.name].per_token:
            return word_logits(self.encoder.backend, texts, self.max_length, lambda each: self.run(each, LOGITS)[0])
        return self.read(texts, contexts)[0]

    def read(self, texts: Sequence[str], contexts: Contexts = None) -> tuple[Floats, Floats | None]:
        sequences, cut = self.encoder.sequences(texts, self.max_length, contexts if self.reads_context else None)
        self.texts_cut += cut
        logits, *vectors = (each.astype(np.float64) for each in self.matrices(sequences, *self.outputs))
        return logits, vectors[0] if vectors else None


class ExportedEmbedder(OnnxModel):
    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if EMBEDDING not in self.outputs:
            raise UserError("An exported classifier gives only its predictions. For vectors, export an encoder.")
        return self.matrices(self.encoder.sequences(texts, self.max_length)[0], EMBEDDING)[0]
