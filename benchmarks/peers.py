"""The baselines of `throughput.py`: stock transformers, set up as well as we know how.

They get their batches ready-made on the device, use fused AdamW, and pay for neither DeepSpeed nor logging.
"""

import importlib.util
from collections.abc import Callable

import numpy as np
import torch
from transformers import BertForPreTraining, ModernBertConfig, ModernBertForMaskedLM, PreTrainedModel

from tuitbert.core.distributed import Hardware
from tuitbert.modeling.config import EncoderConfig
from tuitbert.modeling.stock import pretraining_config
from tuitbert.pretrain.data.loader import IGNORE_INDEX, DataLoader, TokenBatch
from tuitbert.pretrain.model_settings import ModelSettings

# It takes the positions at which some steps start, prepares their data, and returns the function to be timed.
Contestant = Callable[[range], Callable[[], None]]


def peers(config: EncoderConfig, loader: DataLoader, hardware: Hardware, micro_batch: int) -> dict[str, Contestant]:
    sizes = {"layers": config.layers, "hidden": config.hidden, "heads": config.heads}
    as_bert = ModelSettings(**sizes).encoder_config(config.vocab_size, config.positions) if config.modern else config
    bert = BertForPreTraining(pretraining_config(as_bert))
    return {
        "(a) BertForPreTraining, dynamic padding": _trainer(bert, loader, hardware, micro_batch, grouped=False),
        "(b) BertForPreTraining, length-grouped": _trainer(bert, loader, hardware, micro_batch, grouped=True),
        "(c) ModernBERT, sparse, length-grouped": _trainer(
            _modern(as_bert, hardware), loader, hardware, micro_batch, grouped=True
        ),
    }


def _modern(config: EncoderConfig, hardware: Hardware) -> PreTrainedModel:
    has_flash = hardware.precision != "fp32" and importlib.util.find_spec("flash_attn") is not None
    modern = ModernBertConfig(
        vocab_size=config.vocab_size,
        hidden_size=config.hidden,
        num_hidden_layers=config.layers,
        num_attention_heads=config.heads,
        # Its gated feed-forward has three matrices to BERT's two. The size is rounded to a multiple of 32.
        intermediate_size=32 * round(2 * config.feed_forward / 3 / 32),
        global_attn_every_n_layers=1,  # a tweet is shorter than its local window
        sparse_prediction=True,
        attn_implementation="flash_attention_2" if has_flash else "sdpa",
        **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 0),
    )
    return ModernBertForMaskedLM(modern)


def _trainer(
    model: PreTrainedModel, loader: DataLoader, hardware: Hardware, micro_batch: int, grouped: bool
) -> Contestant:
    model.to(hardware.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def micro_batches(start: int, size: int) -> list[dict[str, torch.Tensor]]:
        sequences = loader.plan(np.arange(start, start + size))
        order = np.argsort(sequences.lengths) if grouped else np.arange(size)
        parts = np.split(order, range(micro_batch, size, micro_batch))
        has_pairs = isinstance(model, BertForPreTraining)
        return [_padded(loader.build(sequences.take(rows)), hardware.device, has_pairs) for rows in parts]

    def prepare(starts: range) -> Callable[[], None]:
        steps = [micro_batches(start, starts.step) for start in starts]

        def train() -> None:
            for step in steps:
                for inputs in step:
                    with hardware.autocast():
                        loss = model(**inputs).loss / len(step)
                    loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()

        return train

    return prepare


def _padded(batch: TokenBatch, device: torch.device, has_pairs: bool) -> dict[str, torch.Tensor]:
    mask = np.arange(batch.lengths.max()) < batch.lengths[:, None]
    labels = np.full(len(batch.ids), IGNORE_INDEX)
    labels[batch.prediction_rows] = batch.labels
    arrays = {"attention_mask": mask.astype(np.int64)}
    flat = {"input_ids": (batch.ids, 0), "labels": (labels, IGNORE_INDEX)}
    if has_pairs:
        # The stock loss is NaN for a batch without a pair, so single tweets count as true pairs here.
        arrays["next_sentence_label"], flat["token_type_ids"] = batch.pair_labels.clip(min=0), (batch.segments, 0)
    for name, (values, filler) in flat.items():
        arrays[name] = np.full(mask.shape, filler)
        arrays[name][mask] = values
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
