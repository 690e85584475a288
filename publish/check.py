"""Proof that stock transformers, in a process that cannot import tuitbert, gives the outputs that we do."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ..core.errors import UserError
from ..inference.folders import load_config
from ..inference.formats import WEIGHTS, Role, config_of
from ..inference.loading import load_classifier
from ..inference.networks import pack
from ..inference.summarizer_folder import load_summarizer
from ..modeling.heads import PretrainingModel
from ..modeling.stock import load_stock, shape_of
from ..tokenizer.encoding import Tokens
from ..tokenizer.loading import load_tokenizer
from .usage import AWKWARD_TWEETS, DOCUMENT, PIPELINES

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Trial:
    inputs: list[Any]
    options: dict[str, Any]
    differences: Callable[[list[Any]], list[float]]  # from the pipeline's outputs


def check(source: Path, staged: Path, role: Role) -> float:
    """The largest difference between the staged folder under stock transformers and the source under our code."""
    trial = {"classifier": _classifier, "summarizer": _summarizer, "encoder": _encoder}[role](source)
    request = {"task": PIPELINES[role], "folder": str(staged), "remote_code": any(staged.glob("*.py"))}
    differences = trial.differences(_stock_outputs(request | {"inputs": trial.inputs, "options": trial.options}))
    # Written so that NaN fails too.
    if wrong := [difference for difference in differences if not difference <= TOLERANCE]:
        raise UserError(
            f"Not published: stock transformers' outputs differ from ours by {wrong[0]:.2g}. "
            "Check the model's files with `tuitbert verify`."
        )
    return max(differences)


def _stock_outputs(request: dict[str, Any]) -> list[Any]:
    with tempfile.TemporaryDirectory() as empty:
        isolation = {"HF_HUB_OFFLINE": "1", "HF_MODULES_CACHE": empty, "HF_TOKEN": ""}
        command = [sys.executable, "-P", Path(__file__).with_name("stock_pipeline.py")]
        done = subprocess.run(
            command, input=json.dumps(request), capture_output=True, text=True, cwd=empty, env=os.environ | isolation
        )
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"status {done.returncode}"]
        reason = next((line for line in reversed(lines) if "Error" in line.partition(":")[0]), lines[-1])
        raise UserError(f"Not published: stock transformers cannot use this model. {reason}")
    return json.loads(done.stdout)


def _classifier(folder: Path) -> Trial:
    classifier = load_classifier(folder, "cpu")
    texts = [*AWKWARD_TWEETS, "", "un [MASK] y un [SEP] escritos"]
    contexts = ["el clima" if classifier.reads_context and row % 2 else None for row in range(len(texts))]
    inputs = [{"text": text, "text_pair": pair} if pair else text for text, pair in zip(texts, contexts, strict=True)]

    def differences(outputs: list[Any]) -> list[float]:
        pairs = zip(outputs, classifier.scores(texts, contexts), strict=True)
        return [abs(each["score"] - ours.get(each["label"], torch.inf)) for theirs, ours in pairs for each in theirs]

    return Trial(inputs, {"top_k": None, "truncation": True}, differences)


def _summarizer(folder: Path) -> Trial:
    documents = [DOCUMENT, " ".join(reversed(DOCUMENT.split(". "))), "\n".join([DOCUMENT, *AWKWARD_TWEETS] * 8), ""]

    def differences(outputs: list[Any]) -> list[float]:
        pairs = zip(outputs, load_summarizer(folder, "cpu").summarize(documents), strict=True)
        return [float(theirs["sentences"] != ours) for theirs, ours in pairs]

    return Trial(documents, {}, differences)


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

    return Trial(texts, {}, differences)
