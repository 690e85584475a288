"""A reference pretraining, with stock transformers, padded batches and one process, and ways to run our own."""

import json
import os
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForMaskedLM, AutoModelForPreTraining

import warm
from support import ENCODER, merged
from tuitbert.core.distributed import Hardware
from tuitbert.core.stage import Context
from tuitbert.pretrain.data.examples import Examples
from tuitbert.pretrain.data.loader import DataLoader
from tuitbert.pretrain.data.masking import Vocabulary
from tuitbert.pretrain.objectives import ModelWithLoss
from tuitbert.pretrain.train import lr_factor
from tuitbert.tokenizer.serialization import load_tokenizer


def pretraining_values(built, **changes):
    """Return the settings of the tests' usual pretraining on `built`'s tokens, with changes."""
    values = merged(ENCODER, data=str(built.path("tokens")), **changes)
    return {key: value for key, value in values.items() if key != "kind"}


def cpu_module(model, settings, precision="fp32", device="cpu"):
    """Return the model with its loss terms, without DeepSpeed."""
    return ModelWithLoss(
        model, settings, Context("test", Path(), Path()), Hardware(torch.device(device), precision, 64)
    )


def train_on_ranks(folder, ranks, cases):
    """Train each case on real processes, in `folder / name`, and return the weights of each."""
    (folder / "cases.json").write_text(json.dumps(cases))
    arguments = [Path(__file__).parent / "pretrain/train_cases.py", folder, str(ranks)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    process = warm.Process(warm.interpreter(None), [*warm.MODULE, *arguments], env=environment)
    assert process.wait(timeout=900) == 0
    return {name: load_file(folder / name / "output/model.safetensors") for name in cases}


def loader_of(data, settings):
    return DataLoader(Examples(data / "train"), Vocabulary.of(load_tokenizer(data)), settings, settings.seed)


def padded(flat, lengths, filler=0):
    rows = torch.from_numpy(flat).split(lengths.tolist())
    return torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True, padding_value=filler)


def stock_logits(model, batch):
    inputs = {
        "input_ids": batch.ids,
        "token_type_ids": batch.segments,
        "attention_mask": np.ones_like(batch.ids),
    }
    if model.config.model_type == "modernbert":
        del inputs["token_type_ids"]
    words, *pairs = model(**{name: padded(flat, batch.lengths) for name, flat in inputs.items()}).to_tuple()
    real = padded(np.ones_like(batch.ids), batch.lengths).bool()
    return words[real][batch.prediction_rows], *pairs


def stock_model(folder, **options):
    is_modern = AutoConfig.from_pretrained(folder).model_type == "modernbert"
    return (AutoModelForMaskedLM if is_modern else AutoModelForPreTraining).from_pretrained(folder, **options)


class Lamb:
    def __init__(self, parameters, settings):
        self.parameters, self.settings, self.steps = list(parameters), settings, 0
        self.moments = dict.fromkeys(self.parameters, (0, 0))

    def step(self, lr):
        self.steps += 1
        beta1, beta2 = self.settings.betas
        for parameter in self.parameters:
            first, second = self.moments[parameter]
            first = beta1 * first + (1 - beta1) * parameter.grad
            second = beta2 * second + (1 - beta2) * parameter.grad**2
            self.moments[parameter] = first, second
            update = first / (1 - beta1**self.steps) / ((second / (1 - beta2**self.steps)).sqrt() + self.settings.eps)
            if parameter.ndim == 1:
                ratio = 0.1
            else:
                update = update + self.settings.weight_decay * parameter.data
                ratio = parameter.data.norm() / update.norm()
            parameter.data -= lr * ratio * update


class AdamW:
    def __init__(self, parameters, settings):
        groups = [{"params": [each], "weight_decay": settings.weight_decay * (each.ndim > 1)} for each in parameters]
        self.optimizer = torch.optim.AdamW(groups, betas=settings.betas, eps=settings.eps)

    def step(self, lr):
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self.optimizer.step()


def newton_schulz(matrix):
    """Apply the iteration to the singular values, which is equivalent to applying it to the matrix."""
    left, values, right = torch.linalg.svd(matrix.double() / matrix.norm().clamp(min=1e-7), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return (left * values @ right).float()


class Muon:
    def __init__(self, model, settings):
        tied = model.get_input_embeddings().weight
        linear = [each.weight for each in model.modules() if isinstance(each, torch.nn.Linear)]
        self.momenta = {each: 0 for each in linear if each is not tied and min(each.shape) > 2}
        self.adam = AdamW([each for each in model.parameters() if each not in self.momenta], settings)
        self.decay = settings.weight_decay

    def step(self, lr):
        self.adam.step(lr)
        for matrix in self.momenta:
            self.momenta[matrix] = 0.95 * self.momenta[matrix] + matrix.grad
            update = newton_schulz(matrix.grad + 0.95 * self.momenta[matrix]) * 0.2 * max(matrix.shape) ** 0.5
            matrix.data -= lr * (update + self.decay * matrix.data)


def train(start, data, settings):
    """Train from the weights in the folder `start`, and return the final weights and each step's metrics."""
    model, loader, log = stock_model(start).eval(), loader_of(data, settings), []
    rule = {"lamb": Lamb, "adamw": AdamW, "muon": Muon}[settings.optimizer.name]
    optimizer = rule(model if rule is Muon else model.parameters(), settings.optimizer)
    for step in range(1, settings.steps + 1):
        batch = loader.build(loader.plan(np.arange(settings.batch_size) + (step - 1) * settings.batch_size))
        words, *pairs = stock_logits(model, batch)
        pair_labels = torch.from_numpy(batch.pair_labels)
        loss = torch.nn.functional.cross_entropy(words, torch.from_numpy(batch.labels))
        for each in pairs:
            total = torch.nn.functional.cross_entropy(each, pair_labels, reduction="sum")
            loss += total / max(1, (pair_labels >= 0).sum())
        model.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), settings.optimizer.clip)
        optimizer.step(settings.optimizer.lr * lr_factor(settings.schedule, step, settings.steps))
        log.append({"loss": loss.item(), "grad_norm": norm.item()})
    return model.state_dict(), log
