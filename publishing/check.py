"""The check before publishing: the model card's snippet must reproduce our outputs in a process without tuitbert."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..core.errors import UserError
from ..inference.exported import ExportedClassifier, ExportedEmbedder
from ..inference.folders import load_config, load_weights
from ..inference.formats import WEIGHTS, Role, config_of, is_export, is_seq2seq
from ..inference.loading import load_classifier
from ..inference.networks import pack
from ..inference.summarizers.loading import load_summarizer
from ..inference.summarizers.seq2seq import Seq2SeqSummarizer
from ..modeling.heads import PretrainingModel
from ..modeling.stock import load_stock, native_config
from ..tasks import TAGGING, task_name
from ..tokenizer.encoding import Tokens
from ..tokenizer.serialization import load_tokenizer
from .usage import AWKWARD_TWEETS, DOCUMENT, Usage, usage_of

TOLERANCE = 1e-4
TEXTS = (*AWKWARD_TWEETS, "", "un [MASK] y un [SEP] escritos")
# The stock aggregation strategies go wrong on words of several tokens, and on words that touch punctuation.
TAGGER_TEXTS = (
    *TEXTS,
    "Marta, que vive en (Lugo), va a Soria!😂",
    "Los de EE.UU. y Castilla-La Mancha en Zugarramurdi.",
)


@dataclass(frozen=True)
class UsageTest:
    """The inputs on which a snippet is run, and how its outputs are compared with ours."""

    inputs: Sequence[Any]
    differences: Callable[[list[Any]], list[float]]  # takes a (printed, detail) pair for each input
    detail: str = "None"  # an expression for the raw numbers behind what is printed


def check_usage(source: Path, staged: Path, role: Role, repo_id: str = "owner/model") -> float:
    """Return the largest difference between the snippet on `staged` and our code on `source`, or raise if too large."""
    test = usage_test_for(source, role)
    [outputs] = run_isolated({repo_id: (staged, usage_of(staged, role, repo_id), test)})
    differences = test.differences(outputs)
    # The negation makes NaN fail too.
    if wrong := [difference for difference in differences if not difference <= TOLERANCE]:
        raise UserError(
            f"Not published: without tuitbert, its outputs differ from ours by {wrong[0]:.2g}. "
            "Check the model's files with `tuitbert verify`."
        )
    return max(differences)


def usage_test_for(source: Path, role: Role) -> UsageTest:
    if role == "classifier" and task_name(config_of(source)) == TAGGING:
        return _tagger(source)
    if is_export(source):
        return _exported_classifier(source) if role == "classifier" else _exported_encoder(source)
    if is_seq2seq(source):
        return _seq2seq(source)
    return {"classifier": _classifier, "summarizer": _summarizer, "encoder": _encoder}[role](source)


def run_isolated(models: dict[str, tuple[Path, Usage, UsageTest]]) -> list[Any]:
    """Run the snippet of each repository in one offline process that cannot import tuitbert, and return the outputs."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as modules:
        requests = [_request(Path(home), repo_id, *model) for repo_id, model in models.items()]
        isolation = {"HF_HUB_OFFLINE": "1", "HF_MODULES_CACHE": modules, "HF_TOKEN": "", "ORT_DISABLE_TELEMETRY": "1"}
        environment = os.environ | isolation | {"CUDA_VISIBLE_DEVICES": ""}
        command = [sys.executable, "-P", Path(__file__).with_name("run_snippets.py")]
        done = subprocess.run(
            command, input=json.dumps(requests), capture_output=True, text=True, cwd=home, env=environment
        )
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"status {done.returncode}"]
        reason = next((line for line in reversed(lines) if "Error" in line.partition(":")[0]), lines[-1])
        raise UserError(f"Not published: this model cannot be used without tuitbert. {reason}")
    return json.loads(done.stdout)


def _request(home: Path, repo_id: str, staged: Path, usage: Usage, test: UsageTest) -> dict[str, Any]:
    # transformers prefers a local folder to a repository of the same name, so the snippet runs unchanged.
    (link := home / repo_id).parent.mkdir(exist_ok=True)
    link.symlink_to(staged.resolve())
    return {
        "folder": str(link if is_export(staged) else home),
        "without": ["torch", "transformers", "onnx"] if is_export(staged) else [],
        "code": str(usage),
        "repetitions": list(map(usage.applied_to, test.inputs)),
        "detail": test.detail,
    }


def _contexts(folder: Path, texts: Sequence[str]) -> list[str] | None:
    return ["el clima"] * len(texts) if config_of(folder).get("reads_context") else None


def _errors(theirs: ArrayLike, ours: ArrayLike) -> list[float]:
    """Return the absolute errors, or the relative ones for values above 1, since a regression may have any scale."""
    return (np.abs(np.subtract(theirs, ours)) / np.maximum(1, np.abs(ours))).ravel().tolist()


def _exported_classifier(folder: Path) -> UsageTest:
    """The snippet pads its batch and we do not, so this also tests that padding changes nothing."""
    classifier, contexts = ExportedClassifier(folder), _contexts(folder, TEXTS)

    def differences(outputs: list[Any]) -> list[float]:
        [(printed, logits)] = outputs
        # Their own logits are decoded, since rounding could break a tie the other way.
        answers = classifier.task.predictions(np.array(logits))
        return [*_errors(logits, classifier.logits(TEXTS, contexts)), float(printed != answers)]

    return UsageTest([list(zip(TEXTS, contexts, strict=True) if contexts else TEXTS)], differences, "output")


def _exported_encoder(folder: Path) -> UsageTest:
    return UsageTest(
        [list(TEXTS)], lambda outputs: _errors(outputs[0][1], ExportedEmbedder(folder).embed(TEXTS)), "output"
    )


def _classifier(folder: Path) -> UsageTest:
    classifier, contexts = load_classifier(folder, "cpu"), _contexts(folder, TEXTS)
    pairs = [{"text": text, "text_pair": context} for text, context in zip(TEXTS, contexts or [], strict=False)]

    def differences(outputs: list[Any]) -> list[float]:
        found, probabilities = [], classifier.task.probabilities(classifier.logits(TEXTS, contexts))
        for (printed, every), row in zip(outputs, probabilities, strict=True):
            shown = printed if isinstance(printed, list) else [printed]
            ours = dict(zip(classifier.labels, row, strict=True))
            for each in (*shown, *every):
                found += _errors(each["score"], ours.get(each["label"], np.nan))
            found += [*_errors(shown[0]["score"], row.max()), float(len(every) != len(ours))]
        return found

    return UsageTest(pairs or TEXTS, differences, "model(text, truncation=True, top_k=None)")


def _tagger(folder: Path) -> UsageTest:
    tagger = load_classifier(folder, "cpu")

    def differences(outputs: list[Any]) -> list[float]:
        found, expected = [], tagger.logits(TAGGER_TEXTS, _contexts(folder, TAGGER_TEXTS))
        for (printed, words), ours in zip(outputs, expected, strict=True):
            if [(start, end) for start, end, _ in words] != ours.offsets:
                return [1.0]
            # Their own logits are decoded, since rounding could break a tie the other way.
            theirs = ours._replace(logits=np.reshape([logits for *_, logits in words], ours.logits.shape))
            found += [*_errors(theirs.logits, ours.logits), float([printed] != tagger.task.predictions([theirs]))]
        return found

    return UsageTest(TAGGER_TEXTS, differences, "words_in(text)")


def _summarizer(folder: Path) -> UsageTest:
    documents = [DOCUMENT, " ".join(reversed(DOCUMENT.split(". "))), "\n".join([DOCUMENT, *AWKWARD_TWEETS] * 8), ""]

    def differences(outputs: list[Any]) -> list[float]:
        pairs = zip(outputs, load_summarizer(folder, "cpu").summarize(documents), strict=True)
        return [float(printed["sentences"] != ours) for (printed, _), ours in pairs]

    return UsageTest(documents, differences)


def _seq2seq(folder: Path) -> UsageTest:
    """The document is long enough to be truncated."""
    document = "\n".join([DOCUMENT, "un [SEP] escrito", *AWKWARD_TWEETS] * 8)

    def differences(outputs: list[Any]) -> list[float]:
        summarizer = Seq2SeqSummarizer.load(folder, "cpu", "es")
        [ids] = summarizer.generate(summarizer.tokens([document])).tolist()
        return [float(outputs != [[summarizer.tokenizer.decode(ids, skip_special_tokens=True), ids]])]

    return UsageTest([document], differences, "output")


def _encoder(folder: Path) -> UsageTest:
    tokenizer, config = load_tokenizer(folder), native_config(load_config(folder))
    if config is None:
        raise UserError(f"Not published: tuitbert does not pretrain '{config_of(folder)['model_type']}' encoders.")
    model = PretrainingModel(config).eval()
    try:
        load_stock(model, config, load_weights(folder / WEIGHTS))
    except KeyError as error:
        raise UserError(f"Not published: the encoder lacks the pretraining weight {error}.") from None
    # Only texts that fit the encoder's positions are used.
    masked = (f"{text} {tokenizer.mask_token}" for text in (*AWKWARD_TWEETS, "sí"))
    texts = [text for text in masked if len(tokenizer(text)["input_ids"]) <= config.positions]

    @torch.no_grad()
    def differences(outputs: list[Any]) -> list[float]:
        found = []
        for text, (theirs, _) in zip(texts, outputs, strict=True):
            ids = tokenizer.backend_tokenizer.encode(text).ids
            states = model.encoder(pack([Tokens(ids, [0] * len(ids))], torch.device("cpu")).with_all_outputs())
            ours = model.word_logits(states[ids.index(tokenizer.get_vocab()[str(tokenizer.mask_token)])]).softmax(dim=0)
            found += [abs(each["score"] - ours[each["token"]].item()) for each in theirs]
        return found

    return UsageTest(texts, differences)
