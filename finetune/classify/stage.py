"""The classify stage."""

from collections import Counter
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedConfig

from ...core.ranks import joined
from ...core.stage import Context, Metrics
from ...inference.classifier import Classifier
from ...inference.metrics import classification_scores
from ...inference.networks import load_stock_classifier, logits_of, longest_input, network_for
from ...modeling.packing import Integers
from ...tokenizer.loading import TextEncoder, load_config, load_tokenizer
from ..loop import fit
from ..splits import Columns, load_splits, rows_by_variant, scored_rows
from .settings import ClassifySettings


def run(settings: ClassifySettings, context: Context) -> Metrics:
    splits = load_splits(settings.data, "label")
    labels = sorted(set(splits["train"]["label"]))
    with joined(context, settings.resources) as hardware:
        torch.manual_seed(settings.seed)
        tokenizer = load_tokenizer(settings.encoder)
        stock = load_stock_classifier(settings.encoder, _config(settings.encoder, labels))
        max_length = min(settings.max_length, longest_input(stock))
        task = Classification(splits, labels, TextEncoder(tokenizer), max_length, settings.class_weights)
        network = network_for(stock, settings.dropout)
        metrics = fit(network, task, settings.peak_lr(stock.config.hidden_size), settings, context, hardware)
    if not context.leads:
        return {}
    stock.save_pretrained(context.output)
    # Saved with the tokenizer, so that stock transformers reads a text exactly as training did.
    tokenizer.model_max_length = max_length
    tokenizer.split_special_tokens = tokenizer.init_kwargs["split_special_tokens"] = True
    tokenizer.save_pretrained(context.output)

    # Scored from the saved files, so the figures are those of the model that ships.
    shipped = Classifier(context.output, hardware.device)
    for name in sorted(splits.keys() - {"train"}):
        if scores := _report(shipped, name, splits[name], context.output / "predictions"):
            metrics[name] = scores
    return metrics | {"labels": labels, "texts_cut": task.texts_cut + shipped.texts_cut}


def _config(folder: str, labels: list[str]) -> PreTrainedConfig:
    config = load_config(folder)
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}
    config.problem_type = "single_label_classification"
    for key in ("attention_probs_dropout_prob", "attention_dropout"):
        if hasattr(config, key):
            setattr(config, key, 0.0)
    return config


class Classification:
    def __init__(
        self,
        splits: dict[str, Columns],
        labels: list[str],
        encoder: TextEncoder,
        max_length: int,
        weighted: bool,
    ) -> None:
        train, dev = splits["train"], splits["dev"]
        self.sequences, self.texts_cut = encoder.sequences(train["text"], max_length)
        self.lengths = np.array([len(sequence) for sequence in self.sequences])
        self.targets = torch.tensor([labels.index(label) for label in train["label"]])
        counts = Counter(train["label"])
        self.weights = np.array([max(counts.values()) / counts[label] if weighted else 1.0 for label in train["label"]])
        self.labels, self.dev_labels = labels, dev["label"]
        self.dev_sequences, _ = encoder.sequences(dev["text"], max_length)

    def losses(self, network: nn.Module, rows: Integers, epoch: int) -> Tensor:
        logits = network([self.sequences[row] for row in rows], rows)
        return F.cross_entropy(logits.float(), self.targets[rows].to(logits.device), reduction="none")

    def dev_score(self, network: nn.Module) -> float:
        chosen = logits_of(network, self.dev_sequences).argmax(dim=1).tolist()
        return classification_scores([self.labels[index] for index in chosen], self.dev_labels)["macro_f1"]


def _report(classifier: Classifier, name: str, split: Columns, folder: Path) -> Metrics:
    """Write each variant's predictions as the shared tasks want them, and score those that have labels."""
    predictions, labels = classifier.predict(split["text"]), split["label"]
    folder.mkdir(exist_ok=True)
    for variant, rows in rows_by_variant(split).items():
        lines = (f"{split['id'][row] or number}\t{predictions[row]}\n" for number, row in enumerate(rows, 1))
        (folder / f"{name}.{variant}.tsv").write_text("".join(lines), encoding="utf-8")
    return {
        variant: classification_scores([predictions[row] for row in rows], [labels[row] for row in rows])
        for variant, rows in scored_rows(split, "label").items()
    }
