"""The checks that run a whole stage, on synthetic tweets whose label is given away by their first word."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from transformers import AutoModelForSequenceClassification

from ...core.distributed import Hardware, broadcast
from ...core.errors import Failure, Stopped
from ...core.files import write_json
from ...core.stage import Context
from ...finetune.classify import stage as classify
from ...finetune.classify.settings import ClassifySettings
from ...inference.folders import save_classifier
from ...inference.loading import load_classifier
from ...inference.networks import label_maps
from ...modeling.stock import pretraining_config
from ...pretrain import stage as pretrain
from ...pretrain.checkup import SMALL_VOCABULARY, made_once, small_settings, tokens
from ...pretrain.data.synthetic import synthetic_texts
from ...tokenizer.serialization import load_tokenizer

LABELS = ["first", "second"]
MIN_SCORE = 80


def pretraining(context: Context, hardware: Hardware) -> str:
    """Pretrain with every loss, a probe and the default resources, stop halfway, and resume."""
    teacher, probe = _classifier(context), _dataset(context)
    further = {"embeddings": "skip-gram", "sampled_softmax": 64, "teacher": str(teacher), "probes": [str(probe)]}
    settings, own = small_settings(context, steps=12, batch_size=32, **further), _own_folders(context, "pretraining")
    with suppress(Stopped):
        pretrain.train(settings, replace(own, pilot_steps=6), hardware)
    metrics = pretrain.train(settings, own, hardware)
    loss, chance = metrics["heldout_masked_loss"], math.log(SMALL_VOCABULARY)
    if not loss < chance - 0.5:
        raise Failure(f"The held-out loss is {loss:.2f}, and that of guessing {chance:.2f}.")
    [probed] = metrics["probes"].values()
    return (
        f"skip-gram start, sampled softmax, emoji and teacher losses, resumed; held-out loss {loss:.2f} against "
        f"{chance:.2f} by chance, probe {probed['macro_f1']:.0f}"
    )


def fine_tuning(context: Context, hardware: Hardware) -> str:
    inputs = {"data": str(_dataset(context)), "encoder": str(_classifier(context))}
    settings = ClassifySettings.model_validate(inputs | {"epochs": 2, "lr": 0.003, "batch_size": 16})
    metrics = broadcast(classify.run(settings, _own_folders(context, "fine-tuning")))
    if not (score := metrics["dev"]["all"]["macro_f1"]) >= MIN_SCORE:
        raise Failure(f"The macro-F1 is {score:.0f} on a task that one word decides.")
    return f"{hardware.precision}, with sliding windows; macro-F1 {score:.0f}"


def prediction(context: Context, hardware: Hardware) -> str:
    """Compare our logits on the device with those of stock `transformers` on the CPU."""
    folder, texts = _classifier(context), synthetic_texts(64, SMALL_VOCABULARY)
    inputs = load_tokenizer(folder)(texts, padding=True, return_token_type_ids=False, return_tensors="pt")
    expected = AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits.detach().numpy()
    found = load_classifier(folder, str(hardware.device)).logits(texts, None)
    if not (error := np.abs(found - expected).max() / np.abs(expected).max()) < 0.01:  # this allows for TF32
        raise Failure(f"The logits are off by {error:.0%}.")
    return f"logits within {error:.0e} of transformers on the CPU"


def _own_folders(context: Context, name: str) -> Context:
    own = replace(context, name=name, work=context.work / name, output=context.work / name / "output")
    own.output.mkdir(parents=True, exist_ok=True)
    return own


def _classifier(context: Context) -> Path:
    """Return an untrained ModernBERT classifier, which also serves as an encoder and as a teacher."""
    settings, tokenizer = small_settings(context), load_tokenizer(tokens(context, SMALL_VOCABULARY))

    def write(folder: Path) -> None:
        torch.manual_seed(0)
        config = replace(settings.encoder_config(SMALL_VOCABULARY, settings.max_length), local_layers=(1,), reach=4)
        (stored := pretraining_config(config)).update(label_maps(LABELS))
        model = AutoModelForSequenceClassification.from_config(stored)
        save_classifier(model, tokenizer, settings.max_length, False, folder)

    return made_once(context, "classifier", write)


def _dataset(context: Context) -> Path:
    """Return a dataset's folder. It is written with Arrow alone, which is all that training needs to read it."""

    def write(folder: Path) -> None:
        texts = [f"w{500 + row % 2} " * 3 + text for row, text in enumerate(synthetic_texts(320, SMALL_VOCABULARY))]
        columns = {"id": list(map(str, range(320))), "text": texts, "label": LABELS * 160, "variant": ["all"] * 320}
        splits = {"train": (table := pa.table(columns))[:256], "dev": table[256:]}
        (folder := folder / "v1").mkdir()  # a probe takes its name from the folder above
        write_json(folder / "dataset_dict.json", {"splits": list(splits)})
        for name, rows in splits.items():
            (folder / name).mkdir()
            with pa.ipc.new_stream(str(folder / name / "data-0.arrow"), rows.schema) as writer:
                writer.write_table(rows)

    return made_once(context, "labelled", write) / "v1"
