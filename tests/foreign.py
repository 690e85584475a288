"""Tiny models of other families, with their own tokenizers, to start a pretraining from."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from support import DEMO, trained

ROLES = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>", "mask_token": "<mask>"}
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 40}
OPTIONS = {
    "roberta": {"max_position_embeddings": 66, "type_vocab_size": 1},
    "xlm-roberta": {"max_position_embeddings": 66, "type_vocab_size": 1},
    "modernbert": {"max_position_embeddings": 64, "local_attention": 4, "cls_token_id": 0, "sep_token_id": 2},
}
NO_SIZES = dict.fromkeys(("layers", "hidden", "heads", "feed_forward"))


def foreign_model(folder, family, auto=transformers.AutoModelForMaskedLM):
    """Save a tiny model. XLM-R gets a SentencePiece vocabulary, and the others a byte-level one."""
    if family == "xlm-roberta":
        backend, trainer = Tokenizer(models.Unigram()), trainers.UnigramTrainer(vocab_size=500, unk_token="<unk>")
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    else:
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        backend, trainer = Tokenizer(models.BPE()), trainers.BpeTrainer(vocab_size=600, initial_alphabet=alphabet)
        backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer.special_tokens, trainer.show_progress = list(ROLES.values()), False
    backend.train_from_iterator((DEMO / "sentiment-train.tsv").read_text().lower().split("\t"), trainer)
    backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **ROLES)
    tokenizer.save_pretrained(folder)
    ids = {"vocab_size": len(tokenizer), "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    torch.manual_seed(0)
    model = auto.from_config(transformers.AutoConfig.for_model(family, **SIZES, **OPTIONS[family], **ids)).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model, tokenizer


def started_from(folder, built, **changes):
    return trained(folder / "run", built, "pretrain", init=str(folder / "theirs"), model=NO_SIZES, **changes)
