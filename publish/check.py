"""Proof that stock libraries, in a process that cannot import tuitbert, give the outputs that we do."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from safetensors.torch import load_file
from scipy.special import softmax

from ..core.errors import UserError
from ..inference.exported import EMBEDDING, LOGITS, Exported
from ..inference.folders import load_config
from ..inference.formats import WEIGHTS, Role, config_of, is_export, writes
from ..inference.generative.writer import Writer
from ..inference.networks import pack
from ..inference.neural import NeuralClassifier
from ..inference.summarizer_folder import load_summarizer
from ..modeling.heads import PretrainingModel
from ..modeling.stock import load_stock, shape_of
from ..tokenizer.encoding import Tokens
from ..tokenizer.loading import load_tokenizer
from .usage import AWKWARD_TWEETS, DOCUMENT, export_snippet, pipeline_of, writer_snippet

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Trial:
    request: dict[str, Any]  # for stock_use.py
    differences: Callable[[Any], list[float]]  # from its outputs


def check(source: Path, staged: Path, role: Role) -> float:
    """The largest difference between the staged folder in a stranger's hands and the source under our code."""
    trial = trial_of(source, staged, role)
    [outputs] = strangers_outputs([trial.request])
    differences = trial.differences(outputs)
    # Written so that NaN fails too.
    if wrong := [difference for difference in differences if not difference <= TOLERANCE]:
        raise UserError(
            f"Not published: without tuitbert, its outputs differ from ours by {wrong[0]:.2g}. "
            "Check the model's files with `tuitbert verify`."
        )
    return max(differences)


def trial_of(source: Path, staged: Path, role: Role) -> Trial:
    if is_export(source):
        trial = _export(source, role)
    elif writes(source):
        trial = _writer(source)
    else:
        trial = {"classifier": _classifier, "summarizer": _summarizer, "encoder": _encoder}[role](source)
    request = {"task": pipeline_of(staged, role), "folder": str(staged), "remote_code": any(staged.glob("*.py"))}
    return replace(trial, request=request | {"options": {}} | trial.request)


def strangers_outputs(requests: list[dict[str, Any]]) -> list[Any]:
    with tempfile.TemporaryDirectory() as empty:
        isolation = {"HF_HUB_OFFLINE": "1", "HF_MODULES_CACHE": empty, "HF_TOKEN": "", "ORT_DISABLE_TELEMETRY": "1"}
        command = [sys.executable, "-P", Path(__file__).with_name("stock_use.py")]
        done = subprocess.run(
            command, input=json.dumps(requests), capture_output=True, text=True, cwd=empty, env=os.environ | isolation
        )
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"status {done.returncode}"]
        reason = next((line for line in reversed(lines) if "Error" in line.partition(":")[0]), lines[-1])
        raise UserError(f"Not published: this model cannot be used without tuitbert. {reason}")
    return json.loads(done.stdout)


def _texts(reads_context: bool) -> tuple[list[str], list[str | None]]:
    texts = [*AWKWARD_TWEETS, "", "un [MASK] y un [SEP] escritos"]
    return texts, ["el clima" if reads_context and row % 2 else None for row in range(len(texts))]


def _gaps(theirs: ArrayLike, ours: ArrayLike) -> list[float]:
    """Relative beyond 1, since a value may be in any scale."""
    return (np.abs(np.subtract(theirs, ours)) / np.maximum(1, np.abs(ours))).ravel().tolist()


def _export(folder: Path, role: Role) -> Trial:
    """The card's own lines, whose batch is padded where ours is not."""
    model, (texts, contexts) = Exported(folder), _texts(config_of(folder).get("reads_context", False))
    inputs = [(text, pair) if pair else text for text, pair in zip(texts, contexts, strict=True)]

    def differences(outputs: list[Any]) -> list[float]:
        sequences, _ = model.encoder.sequences(texts, model.max_length, contexts)
        [ours] = model.run(sequences, LOGITS if role == "classifier" else EMBEDDING)
        return [gap for theirs, own in zip(outputs, ours, strict=True) for gap in _gaps(theirs[: len(own)], own)]

    return Trial(
        {"lines": export_snippet(folder, role, inputs), "without": ["torch", "transformers", "onnx"]}, differences
    )


def _classifier(folder: Path) -> Trial:
    classifier = NeuralClassifier(folder, "cpu")
    if classifier.network.per_token:
        return _tagger(classifier)
    texts, contexts = _texts(classifier.reads_context)
    inputs = [{"text": text, "text_pair": pair} if pair else text for text, pair in zip(texts, contexts, strict=True)]

    def differences(outputs: list[Any]) -> list[float]:
        by_label = [{each["label"]: each["score"] for each in output} for output in outputs]
        theirs = [[scores.get(label, np.inf) for label in classifier.labels] for scores in by_label]
        return _gaps(theirs, classifier.task.opinions(classifier.logits(texts, contexts)))

    return Trial({"inputs": inputs, "options": {"top_k": None, "truncation": True}}, differences)


def _tagger(tagger: NeuralClassifier) -> Trial:
    """Token by token, since the pipeline has its own ways to make spans of them, and reads only one window."""
    texts = [text for text in _texts(False)[0] if text]

    def differences(outputs: list[Any]) -> list[float]:
        pairs = zip(outputs, tagger.network.token_logits([each.ids for each in tagger.tokens(texts)]), strict=True)
        return [
            abs(each["score"] - softmax(ours[each["index"]])[tagger.labels.index(each["entity"])])
            for theirs, ours in pairs
            for each in theirs
        ]

    return Trial({"inputs": texts, "options": {"ignore_labels": []}}, differences)


def _summarizer(folder: Path) -> Trial:
    documents = [DOCUMENT, " ".join(reversed(DOCUMENT.split(". "))), "\n".join([DOCUMENT, *AWKWARD_TWEETS] * 8), ""]

    def differences(outputs: list[Any]) -> list[float]:
        pairs = zip(outputs, load_summarizer(folder, "cpu").summarize(documents), strict=True)
        return [float(theirs["sentences"] != ours) for theirs, ours in pairs]

    return Trial({"inputs": documents}, differences)


def _writer(folder: Path) -> Trial:
    """The card's own lines, on a document that has to be cut."""
    document = "\n".join([DOCUMENT, "un [SEP] escrito", *AWKWARD_TWEETS] * 8)

    def differences(written: list[int]) -> list[float]:
        writer = Writer.load(folder, "cpu", "es")
        return [float([written] != writer.write(writer.tokens([document])).tolist())]

    return Trial({"lines": writer_snippet(folder, ".", document), "without": []}, differences)


def _encoder(folder: Path) -> Trial:
    tokenizer, shape = load_tokenizer(folder), shape_of(load_config(folder))
    if shape is None:
        raise UserError(f"Not published: tuitbert does not pretrain '{config_of(folder)['model_type']}' encoders.")
    model = PretrainingModel(shape).eval()
    try:
        load_stock(model, shape, load_file(folder / WEIGHTS))
    except KeyError as error:
        raise UserError(f"Not published: the encoder lacks the pretraining weight {error}.") from None
    # Short enough for any encoder's positions.
    fitting = (f"{text} {tokenizer.mask_token}" for text in (*AWKWARD_TWEETS, "sí"))
    texts = [text for text in fitting if len(tokenizer(text)["input_ids"]) <= shape.positions]

    @torch.no_grad()
    def differences(outputs: list[Any]) -> list[float]:
        found = []
        for text, theirs in zip(texts, outputs, strict=True):
            ids = tokenizer.backend_tokenizer.encode(text).ids
            states = model.encoder(pack([Tokens(ids, [0] * len(ids))], torch.device("cpu")).wanting_all())
            ours = model.word_logits(states[ids.index(tokenizer.get_vocab()[str(tokenizer.mask_token)])]).softmax(dim=0)
            found += [abs(each["score"] - ours[each["token"]].item()) for each in theirs]
        return found

    return Trial({"inputs": texts}, differences)
