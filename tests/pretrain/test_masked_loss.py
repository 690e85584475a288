"""`score` on an encoder."""

import json

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer

import tuitbert
from support import DEMO
from tuitbert.core.arrow import ArrowShards
from tuitbert.pretrain.data.masking import Vocabulary
from tuitbert.pretrain.masked_loss import mask
from tuitbert.tokenizer.encoding import TextEncoder

TEXTS = [line.split("\t")[1] for line in (DEMO / "sentiment-dev.tsv").read_text().splitlines()[1:31]]


def written(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def test_the_loss_is_that_of_stock_transformers_in_any_order(built, tmp_path):
    folder = built.path("encoder")
    model, tokenizer = AutoModelForMaskedLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    total = count = 0
    for sequence in TextEncoder(tokenizer).sequences(TEXTS, 48)[0]:
        ids, rows, targets = mask([sequence], Vocabulary.of(tokenizer))
        labels = np.full_like(ids, -100)
        labels[rows] = targets
        total += len(rows) * model(torch.tensor(ids)[None], labels=torch.tensor(labels)[None]).loss.item()
        count += len(rows)
    scores = tuitbert.score("encoder", written(tmp_path / "new.jsonl", TEXTS[::-1]), store=built.store.root)
    assert (scores["masked_loss"], scores["masked_tokens"]) == (pytest.approx(total / count, abs=1e-3), count)
    assert scores["intervals"]["masked_loss"][0] < scores["masked_loss"] < scores["intervals"]["masked_loss"][1]

    AutoModel.from_pretrained(folder).save_pretrained(tmp_path / "headless")
    tokenizer.save_pretrained(tmp_path / "headless")
    with pytest.raises(tuitbert.UserError, match="has no masked-word head"):
        tuitbert.score(tmp_path / "headless", tmp_path / "new.jsonl")


def test_of_its_own_corpus_only_the_held_out_tweets_are_scored(built, tmp_path):
    texts = [text for batch in ArrowShards(built.path("tweets")).batches() for text in batch["text"].to_pylist()]
    scores = tuitbert.score("encoder", written(tmp_path / "own.jsonl", texts), store=built.store.root)
    assert scores["rows"] == built.metrics("tokens")["heldout"]["examples"]
